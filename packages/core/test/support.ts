/** The engine on a memory store, with any number of processes. */
import { Engine, Reader, Store, Worker, Workflow } from "docflow"
import { MemoryStore } from "docflow/store-memory"
import { Context, Effect, Schema } from "effect"
import { makeLink } from "../../../test/support/link.js"
import { scenarios } from "../../../test/support/scenario.js"
import { shutDown } from "../../../test/support/time.js"

/** A workflow of one stage, whose input is a number. */
export const single = (run, options = {}) =>
  Workflow.make("flow", { input: Schema.Number }).stage("a", { ...options, run })

export const range = (length: number) => Array.from({ length }, (_, n) => n)

const setUp = Effect.gen(function* () {
  const { reader, store } = yield* MemoryStore.make()

  /** `wrap` puts something between the process and its store. */
  const open = Effect.fnUntraced(function* (wrap = (inner: Store.Service) => inner) {
    const link = makeLink(wrap(store))
    const stores = Context.add(Context.make(Store.Store, link.store), Reader.Reader, reader)
    const engine = yield* Effect.provide(Engine.make, stores)
    const run = (workflow: Workflow.Runnable<never>, options?: Worker.Options) =>
      Effect.provide(Worker.run([workflow], options), Context.add(stores, Engine.Engine, engine))
    const work = (workflow: Workflow.Runnable<never>, options?: Worker.Options) =>
      Effect.acquireRelease(Effect.forkDaemon(run(workflow, options)), (fiber) =>
        Effect.zipRight(Effect.sync(link.mend), shutDown(fiber))
      )
    const start = (workflow, input: unknown = 0) => Effect.map(engine.start(workflow, input), (started) => started.run)
    return { engine, link, run, start, work }
  })

  const attempts = (run: string) =>
    Effect.map(reader.ledger([run]), (rows) =>
      rows.flatMap(({ at, entry }) => (entry.event === "attempt" ? [{ ...entry, at }] : []))
    )
  return {
    ...(yield* open()),
    open,
    reader,
    attempts,
    outcomes: (run: string) =>
      Effect.map(attempts(run), (all) => all.map(({ outcome, reason }) => (reason ? `${outcome} ${reason}` : outcome)))
  }
})

export const test = scenarios(setUp)
