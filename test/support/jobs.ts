/** The engine alone on any database, with any number of processes. */
import * as Reactivity from "@effect/experimental/Reactivity"
import { PgClient } from "@effect/sql-pg"
import { Engine, Job, QueueSettings, Reader, Rules, Store, Worker, type Workflow } from "docflow"
import { Context, Effect, type Fiber, Schema } from "effect"
import pg from "pg"
import { type Database, memoryDatabase, type SqlDatabase } from "./backends.js"
import { scenarios } from "./scenario.js"
import { shutDown } from "./time.js"

/** A job whose argument is a number. */
export const numbered = (run = (_n: number, _context) => Effect.void, options = {}) =>
  Job.make("count", { args: Schema.Number, run, ...options })

export const makeEngines = Effect.fnUntraced(function* <D extends Database>(database: D) {
  const workers: Array<Fiber.RuntimeFiber<unknown, unknown>> = []
  const open = Effect.gen(function* () {
    const { reader, store } = yield* database.connect
    const stores = Context.add(Context.make(Store.Store, store), Reader.Reader, reader)
    const engine = yield* Effect.provide(Engine.make, stores)
    /** Starts a worker, which stops when the test ends. */
    const work = (workflows: ReadonlyArray<Workflow.Runnable<never>>, options?: Worker.Options) => {
      const worker = Worker.run(workflows, { grace: 0, ...options })
      const provided = Effect.provide(worker, Context.add(stores, Engine.Engine, engine))
      return Effect.tap(Effect.acquireRelease(Effect.forkDaemon(provided), shutDown), (fiber) => workers.push(fiber))
    }
    const start = (workflow, input: unknown = 0, options?: Engine.StartOptions) =>
      Effect.map(engine.start(workflow, input, options), ({ run }) => run)
    return { engine, reader, start, store, work }
  })
  const own = yield* open
  const { engine, reader, store } = own

  /** A worker claims one job and dies. Its loss is then recorded, unless that is left to a real worker's rescue. */
  const claimAndDie = Effect.fnUntraced(function* (
    workflow: Workflow.Runnable<never>,
    { alone = false, rescue = true } = {}
  ) {
    const worker = `doomed-${engine.newId()}`
    const demands = [{ queue: "default", kinds: [workflow.handlers[0].kind], limit: 1 }]
    yield* store.openLease(worker, 1000)
    const { claims } = yield* store.exchange({ worker, sequence: 1, changes: [], demands, bars: [], alone })
    yield* store.closeLease(worker)
    const [{ job, run }] = claims
    const lost = { _tag: "AttemptEnded", job, chance: 0, ending: { _tag: "Lost" } } as const
    if (rescue) yield* store.commit([{ runs: Rules.decide(workflow.plan, run, lost) }])
  })

  const attempts = (...runs: ReadonlyArray<string>) =>
    Effect.map(reader.ledger(runs), (rows) =>
      rows.flatMap(({ at, entry, run }) => (entry.event === "attempt" ? [{ ...entry, at, run }] : []))
    )
  return {
    ...own,
    database,
    open,
    attempts,
    claimAndDie,
    stopAll: Effect.suspend(() => Effect.forEach(workers.splice(0), shutDown)),
    outcomes: (run: string) =>
      Effect.map(attempts(run), (all) => all.map(({ outcome, reason }) => (reason ? `${outcome} ${reason}` : outcome))),
    stateOf: (run: string) => Effect.map(engine.get(run), (view) => view.run.state),
    ids: (filter: Reader.RunFilter = {}) =>
      Effect.map(reader.runs(filter), (views) => views.map(({ run }) => run.id).sort()),
    /** Replaces a queue's settings. */
    steer: (id: string, body: QueueSettings.QueueSettings) =>
      engine.transact(() =>
        Effect.map(reader.records({ kind: QueueSettings.QUEUE, id }), ([old]) => ({
          change: { record: { kind: QueueSettings.QUEUE, id, revision: (old?.revision ?? 0) + 1, body }, runs: [] },
          value: undefined
        }))
      )
  }
})

export const onMemory = scenarios(Effect.flatMap(memoryDatabase, makeEngines))

/** An application's own client of the same database. */
export const clientOf = ({ options: { socket, url } }: SqlDatabase) => {
  const acquire = Effect.acquireRelease(
    Effect.sync(() => new pg.Pool({ connectionString: url, stream: socket, max: 20 }).on("error", () => {})),
    (pool) => Effect.promise(() => pool.end())
  )
  return Effect.provide(PgClient.fromPool({ acquire }), Reactivity.layer)
}
