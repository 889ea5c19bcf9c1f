// Stages chained by hand: each batch's results, successors and completion share one transaction.
import { PgBoss } from "pg-boss"
import { count, createPool, INSERT_DOCUMENT, STAGES, transaction } from "../database.mjs"

export const presets = {
  default: {},
  tuned: { batchSize: 200, burstWhenBatchFull: true, pollingIntervalSeconds: 0.5 },
  // NOTIFY removes the polling delay but costs throughput, so only the latency workloads use it.
  tunedFor: {
    jobs: { batchSize: 2500, localConcurrency: 2 },
    documents: { max: 8 },
    latency: { notify: true },
    "job-latency": { notify: true }
  }
}

const toJobs = (ids) => ids.map((id) => ({ data: { id } }))
const idsOf = ({ rows }) => rows.map((row) => row.id)

/** Records `stage` for a batch of jobs, and returns the documents that did not have it yet. */
export async function record(db, stage, jobs) {
  return idsOf(
    await db.executeSql(
      `insert into stage_results (document_id, stage) select unnest($1::bigint[]), $2
     on conflict do nothing returning document_id as id`,
      [jobs.map((job) => job.data.id), stage]
    )
  )
}

/** Returns the documents whose second branch this was. Locks in id order, to avoid deadlocks. */
async function joinBranches(db, ids) {
  return idsOf(
    await db.executeSql(
      `with locked as (select id from documents where id = any($1) order by id for no key update),
     joined as (
       update documents d set branches_done = d.branches_done + 1
       from locked where d.id = locked.id returning d.id, d.branches_done)
     select id from joined where branches_done = 2`,
      [ids]
    )
  )
}

/** Everything that the hand-chained and the flow variants have in common. */
export async function connect(url, settings) {
  const { max = 10, notify = false, flowIntervalSeconds = 5, ...workOptions } = settings
  const pool = createPool(url, max)
  const boss = new PgBoss({
    connectionString: url,
    max,
    flowIntervalSeconds,
    useListenNotify: notify,
    openTelemetry: { enabled: false }
  })
  boss.on("error", console.error)
  await boss.start()
  for (const queue of ["noop", ...STAGES]) await boss.createQueue(queue, { notify })

  return {
    boss,
    async workStages(options, handler) {
      for (const stage of STAGES) {
        await boss.work(stage, { ...workOptions, ...options }, (jobs, db) => handler(stage, jobs, db))
      }
    },
    submitWith: (uploadKey, enqueue) =>
      transaction(pool, async (client) => {
        const { rows } = await client.query({ name: "submit", text: INSERT_DOCUMENT, values: [uploadKey] })
        if (rows.length) await enqueue(rows[0], { executeSql: (text, values) => client.query(text, values) })
      }),
    peer: {
      pollMs: notify ? 0 : 1000 * (workOptions.pollingIntervalSeconds ?? 2),
      enqueue: (id) => boss.send("noop", { id }),
      enqueueMany: (ids) => boss.insert("noop", toJobs(ids)),
      workJobs: (onJob) =>
        boss.work("noop", { ...workOptions }, async (jobs) => {
          for (const job of jobs) onJob(job.data.id)
        }),
      unfinished: () => count(pool, `pgboss.job where state <> 'completed'`),
      async close() {
        await boss.stop()
        await pool.end()
      }
    }
  }
}

export async function open(url, settings) {
  const { boss, peer, submitWith, workStages } = await connect(url, settings)

  async function advance(db, stage, ids) {
    const enqueue = (queue, ready) => ready.length && boss.insert(queue, toJobs(ready), { db })
    if (stage === "validate") {
      await enqueue("preview", ids)
      await enqueue("metadata", ids)
    } else if (stage === "preview" || stage === "metadata") {
      await enqueue("finalize", await joinBranches(db, ids))
    } else if (stage === "finalize") {
      await enqueue("notify", ids)
    }
  }

  return {
    ...peer,
    submit: (uploadKey) => submitWith(uploadKey, (data, db) => boss.send("validate", data, { db })),
    workDocuments: (onStage) =>
      workStages({ transactional: true }, async (stage, jobs, db) => {
        jobs.forEach(() => onStage(stage))
        await advance(db, stage, await record(db, stage, jobs))
      })
  }
}
