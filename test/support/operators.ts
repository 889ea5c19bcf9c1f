/** The engine and the operator's services on one database, with any number of processes. */
import { Engine, Operations, Reader, Store, Worker, type Workflow } from "docflow"
import { Context, Effect } from "effect"
import type { Database } from "./backends.js"
import { makeLink } from "./link.js"
import { shutDown } from "./time.js"

export const makeOperators = Effect.fnUntraced(function* (database: Database, knownQueues?: Array<string>) {
  const open = Effect.gen(function* () {
    const connection = yield* database.connect
    const link = makeLink(connection.store)
    const counts = { commits: 0, reads: 0 }
    const counted = <A, E>(name: keyof typeof counts, call: Effect.Effect<A, E>) =>
      Effect.tap(call, () => void counts[name]++)
    const reader: Reader.Service = {
      ...connection.reader,
      now: counted("reads", connection.reader.now),
      records: (filter) => counted("reads", connection.reader.records(filter))
    }
    const store: Store.Service = { ...link.store, commit: (changes) => counted("commits", link.store.commit(changes)) }
    const stores = Context.add(Context.make(Store.Store, store), Reader.Reader, reader)
    const engine = yield* Effect.provide(Engine.make, stores)
    const context = Context.add(stores, Engine.Engine, engine)
    const work = (workflows: ReadonlyArray<Workflow.Runnable<never>>, options?: Worker.Options) =>
      Effect.acquireRelease(Effect.forkDaemon(Effect.provide(Worker.run(workflows, options), context)), (fiber) =>
        Effect.zipRight(Effect.sync(link.mend), shutDown(fiber))
      )
    const { cron: schedules, ...operations } = yield* Effect.provide(Operations.make({ knownQueues }), context)
    return { ...operations, schedules, context, counts, engine, link, reader, work }
  })
  return { ...(yield* open), open }
})
