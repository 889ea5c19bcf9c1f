// docflow through its public API. The engine keeps the upload keys and the stage results itself, so the
// checks read its tables. Build the package first.
import { Effect, Fiber, Layer, ManagedRuntime, Schema } from "effect"
import { Engine, Job, Worker, Workflow } from "../../dist/core/src/index.js"
import { PgStore } from "../../dist/store-pg/src/index.js"
import { count } from "../database.mjs"

// Queue concurrency is the only setting that differs from the defaults.
export const presets = {
  default: { concurrency: 1000 },
  tuned: { concurrency: 1000 },
  tunedFor: { jobs: { concurrency: 2000 } }
}

const CHECKED_TABLES = `
  drop table stage_results, documents;
  create view documents as select id from docflow.runs;
  create view stage_results as select run as document_id, stage, created_at from docflow.results;`

export function defineWorkflow(onStage, workflow = "document") {
  const stage = (name, queue, after) => [name, { queue, after, run: () => Effect.sync(() => onStage(name)) }]
  return Workflow.make(workflow, { input: Schema.Struct({ uploadKey: Schema.String }) })
    .stage(...stage("validate", "validation", []))
    .stage(...stage("preview", "conversion", ["validate"]))
    .stage(...stage("metadata", "metadata", ["validate"]))
    .stage(...stage("finalize", "notification", ["preview", "metadata"]))
    .stage(...stage("notify", "notification", ["finalize"]))
}

export async function open(url, { concurrency }, db) {
  const runtime = ManagedRuntime.make(Layer.provideMerge(Engine.layer, PgStore.layer({ url, migrate: true })))
  const engine = await runtime.runPromise(Engine.Engine)
  await db?.query(CHECKED_TABLES)
  // Definitions come before their listeners, since submitters need them too.
  let listener
  let worker
  const noop = Job.make("noop", {
    args: Schema.Struct({ id: Schema.Number }),
    run: ({ id }) => Effect.sync(() => listener(id))
  })
  const workflow = defineWorkflow((stage) => listener(stage))
  const work = (definition) => (onWork) => {
    listener = onWork
    const queues = Object.fromEntries(definition.plan.stages.map(({ queue }) => [queue, concurrency]))
    worker = runtime.runFork(Worker.run([definition], { queues }))
  }

  return {
    pollMs: 0,
    enqueue: (id) => runtime.runPromise(engine.start(noop, { id })),
    enqueueMany: (ids) =>
      runtime.runPromise(
        engine.startMany(
          noop,
          ids.map((id) => ({ input: { id } }))
        )
      ),
    workJobs: work(noop),
    submit: (uploadKey) => runtime.runPromise(engine.start(workflow, { uploadKey }, { key: uploadKey })),
    workDocuments: work(workflow),
    unfinished: () => count(db, `docflow.runs where state <> 'completed'`),
    async close() {
      if (worker) await runtime.runPromise(Fiber.interrupt(worker))
      await runtime.dispose()
    }
  }
}
