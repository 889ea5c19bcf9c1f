// Workflows go through a DBOS queue, enqueued in the transaction that inserts the document.
import { DBOS, DBOSClient } from "@dbos-inc/dbos-sdk"
import { count, createPool, INSERT_DOCUMENT, transaction } from "../database.mjs"

export const presets = {
  default: {},
  tuned: { minPollingIntervalMs: 1 },
  tunedFor: {
    jobs: { minPollingIntervalMs: 10, workerConcurrency: 2000 },
    documents: { minPollingIntervalMs: 50, workerConcurrency: 500 }
  }
}

const APP = "bench"
const QUEUE = "work"
const RECORD = "insert into stage_results (document_id, stage) values ($1, $2) on conflict do nothing"

/** Everything that the queued and the direct variants have in common. */
export async function connect(url, { poolSize = 10, ...queueOptions }) {
  const pool = createPool(url, poolSize)
  // No Conductor key and no OTLP endpoint: DBOS connects to nothing but this database.
  DBOS.setConfig({
    name: APP,
    systemDatabaseUrl: url,
    systemDatabasePoolSize: poolSize,
    enableOTLP: false,
    tracingEnabled: false,
    logLevel: "error"
  })
  await DBOS.migrate(url)
  const client = await DBOSClient.create({
    systemDatabaseUrl: url,
    systemDatabasePoolSize: poolSize,
    applicationName: APP
  })
  await client.registerQueue(QUEUE, queueOptions)

  // A step's write and its checkpoint are separate commits, so the write is idempotent.
  async function runStages(id, onStage) {
    const step = (stage) =>
      DBOS.runStep(
        async () => {
          onStage(stage)
          await pool.query({ name: "record", text: RECORD, values: [id, stage] })
        },
        { name: stage }
      )
    await step("validate")
    const branches = await Promise.allSettled([step("preview"), step("metadata")])
    for (const branch of branches) if (branch.status === "rejected") throw branch.reason
    await step("finalize")
    await step("notify")
  }

  return {
    pool,
    client,
    runStages,
    peer: {
      unfinished: () => count(pool, `dbos.workflow_status where status <> 'SUCCESS'`),
      async close() {
        await DBOS.shutdown()
        await client.destroy()
        await pool.end()
      }
    }
  }
}

export async function open(url, settings) {
  const { pool, client, runStages, peer } = await connect(url, settings)
  const target = (workflowName) => ({ queueName: QUEUE, workflowName })
  const work = (name, workflow) => {
    DBOS.registerWorkflow(workflow, { name })
    return DBOS.launch()
  }

  return {
    ...peer,
    pollMs: settings.minPollingIntervalMs ?? 1000,
    enqueue: (id) => client.enqueue(target("noop"), id),
    // There is no bulk enqueue; the nearest thing is many enqueues in one transaction.
    enqueueMany: (ids) =>
      transaction(pool, async (tx) => {
        for (const id of ids) await client.enqueueInTransaction(tx, target("noop"), id)
      }),
    workJobs: (onJob) => work("noop", async (id) => onJob(id)),
    submit: (uploadKey) =>
      transaction(pool, async (tx) => {
        const { rows } = await tx.query({ name: "submit", text: INSERT_DOCUMENT, values: [uploadKey] })
        if (rows.length) await client.enqueueInTransaction(tx, target("document"), rows[0].id)
      }),
    workDocuments: (onStage) => work("document", (id) => runStages(id, onStage))
  }
}
