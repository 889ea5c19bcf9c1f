/** The Store and Reader in memory, on Effect's Clock. Each call is atomic, and uses no promise or timer. */
import { Change, Reader, Store } from "docflow"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import { apply, prune, publish } from "./internal/apply.js"
import * as Leases from "./internal/leases.js"
import * as Queries from "./internal/queries.js"
import { copy, makeDatabase } from "./internal/tables.js"

/** For `make` and `layer`. */
export interface Options {
  /** Called before each row is written. If it throws, the whole call is undone and refused, as by a trigger. */
  readonly beforeWrite?: (table: string) => void
}

/** The two ports over one database. */
export interface MemoryStore {
  readonly store: Store.Service
  readonly reader: Reader.Service
}

const whileOpen = <A>(
  call: Effect.Effect<A | undefined, Store.StoreError>
): Effect.Effect<A, Store.StoreError | Store.LeaseClosed> =>
  Effect.flatMap(call, (value) => (value === undefined ? new Store.LeaseClosed() : Effect.succeed(value)))

/** A new, empty database. */
export const make = (options: Options = {}): Effect.Effect<MemoryStore> =>
  Effect.map(Effect.clock, (clock) => {
    const db = makeDatabase(options.beforeWrite ?? (() => {}))
    const listeners = new Set<{ listener: (hint: Change.Hint, worker?: string) => void }>()

    const call = <A>(body: (now: number) => A): Effect.Effect<A, Store.StoreError> =>
      Effect.try({
        try: () => {
          const value = db.transaction(() => body(clock.unsafeCurrentTimeMillis()))
          return value === undefined ? value : copy(value)
        },
        catch: (cause) => new Store.StoreError({ reason: "refused", message: String(cause), cause })
      })
    const announce = (changes: ReadonlyArray<Change.Change>, worker?: string): void => {
      for (const hint of Change.hintsOf(changes)) for (const { listener } of listeners) listener(hint, worker)
    }

    const store: Store.Service = {
      commit: (changes) =>
        Effect.tap(
          call((now) => apply(db, copy(changes), now)),
          () => announce(changes)
        ),
      inTransaction: Effect.succeed(false),
      nextNumber: call(() => db.next.number++),
      openLease: (worker, durationMs, offer = { queues: [], bars: [] }) =>
        call((now) => Leases.open(db, worker, durationMs, copy(offer), now)),
      renewLease: (worker, progress = {}, activity = []) =>
        whileOpen(call((now) => Leases.renew(db, worker, copy(progress), copy(activity), now))),
      closeLease: (worker) => call(() => Leases.close(db, worker)),
      exchange: (request) =>
        Effect.tap(whileOpen(call((now) => Leases.exchange(db, copy(request), now))), () =>
          announce(request.changes, request.worker)
        ),
      rescue: (page) => call((now) => Leases.rescue(db, page, now)),
      prune: (limit, only) => call((now) => prune(db, limit, only, now)),
      publish: (limit) => call(() => publish(db, limit)),
      subscribe: (listener) => {
        const entry = { listener }
        return Effect.asVoid(
          Effect.acquireRelease(
            Effect.sync(() => listeners.add(entry)),
            () => Effect.sync(() => listeners.delete(entry))
          )
        )
      }
    }
    const reader: Reader.Service = {
      now: call((now) => now),
      queues: call((now) => Queries.queues(db, now)),
      items: (run, stage) => call(() => Queries.items(db, run, stage)),
      runs: (filter) => call((now) => Queries.runs(db, filter, now)),
      records: (filter) => call(() => Queries.records(db, filter)),
      ledger: (runs) => call(() => Queries.ledger(db, runs)),
      tally: (filter) => call((now) => Queries.tally(db, filter, now)),
      outbox: (filter) => call((now) => Queries.outbox(db, filter, now)),
      workers: call((now) => Queries.workers(db, now)),
      activity: ({ sinceMs, stepMs }) => call((now) => Queries.activity(db, now - sinceMs, stepMs)),
      health: Effect.sync(() => ({ hints: listeners.size > 0 ? "live" : "unused" }))
    }
    return { store, reader }
  })

/** A new, empty database for each use. */
export const layer = (options: Options = {}): Layer.Layer<Store.Store | Reader.Reader> =>
  Layer.effectContext(Effect.map(make(options), Reader.withStore))
