import { Logger, makeWorkerUtils, run } from "graphile-worker"
import { count, createPool, INSERT_DOCUMENT, STAGES } from "../database.mjs"

export const presets = {
  default: {},
  // The settings on graphile-worker's performance page, and plans that Postgres does not make again for each add_job.
  tuned: {
    genericPlans: true,
    concurrentJobs: 24,
    maxPoolSize: 25,
    localQueue: { size: 500 },
    completeJobBatchDelay: 0,
    failJobBatchDelay: 0
  },
  tunedFor: {
    jobs: { localQueue: { size: 2000 }, completeJobBatchDelay: 10 },
    documents: {
      concurrentJobs: 8,
      maxPoolSize: 9,
      localQueue: { size: 500, refetchDelay: { durationMs: 10 } },
      completeJobBatchDelay: 50
    }
  }
}

// Each step is one prepared statement, so its result row and its successors commit together.
// A redelivered job inserts no result row, and so enqueues nothing.
const addJob = (task) => `graphile_worker.add_job('${task}', json_build_object('id', id))`
const RECORD = `
  insert into stage_results (document_id, stage) values ($1, $2)
  on conflict do nothing returning document_id as id`
// The row lock on the document orders the two branches: only the second one sees a count of 2.
const JOIN_BRANCHES = `
  with recorded as (${RECORD}), joined as (
    update documents set branches_done = branches_done + 1
    where id = (select id from recorded) returning id, branches_done)
  select (${addJob("finalize")}).id from joined where branches_done = 2`
const SQL = {
  submit: `with added as (${INSERT_DOCUMENT}) select (${addJob("validate")}).id from added`,
  validate: `
    with recorded as (${RECORD})
    select (${addJob("preview")}).id, (${addJob("metadata")}).id from recorded`,
  preview: JOIN_BRANCHES,
  metadata: JOIN_BRANCHES,
  finalize: `with recorded as (${RECORD}) select (${addJob("notify")}).id from recorded`,
  notify: RECORD
}

// The default logger prints a line for every job.
const logger = new Logger(() => (level, message) => {
  if (level === "error" || level === "warning") console.error(message)
})

export async function open(url, settings) {
  const connection = new URL(url)
  if (settings.genericPlans) connection.searchParams.set("options", "-c plan_cache_mode=force_generic_plan")
  const producerPool = createPool(connection.href, settings.maxPoolSize)
  const workerPool = createPool(connection.href, settings.maxPoolSize)
  const utils = await makeWorkerUtils({ pgPool: producerPool, logger })
  await utils.migrate()

  let runner
  const work = async (taskList) => {
    runner = await run({
      pgPool: workerPool,
      logger,
      taskList,
      crontab: "",
      noHandleSignals: true,
      preset: { worker: settings }
    })
  }
  const execute = (pool, name, values) => pool.query({ name, text: SQL[name], values })

  return {
    pollMs: 0,
    enqueue: (id) => utils.addJob("noop", { id }),
    enqueueMany: (ids) => utils.addJobs(ids.map((id) => ({ identifier: "noop", payload: { id } }))),
    workJobs: (onJob) => work({ noop: ({ id }) => onJob(id) }),
    submit: (uploadKey) => execute(producerPool, "submit", [uploadKey]),
    workDocuments: (onStage) =>
      work(
        Object.fromEntries(
          STAGES.map((stage) => [
            stage,
            async ({ id }) => {
              onStage(stage)
              await execute(workerPool, stage, [id, stage])
            }
          ])
        )
      ),
    unfinished: () => count(producerPool, "graphile_worker.jobs"),
    async close() {
      await runner?.stop()
      await utils.release()
      await Promise.all([producerPool.end(), workerPool.end()])
    }
  }
}
