/** Waits for runs to end, with one query for all who are waiting. */
import * as Clock from "effect/Clock"
import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Scope from "effect/Scope"
import { Ended } from "../Model.js"
import type * as Reader from "../Reader.js"
import type * as Store from "../Store.js"
import { makeSignal } from "./signal.js"

export const POLL_MS = 1000
/** Only a reading of the active runs too tells that one has been removed. That costs more, so it is rarer. */
const CENSUS_MS = 5000

type End = Reader.RunView | undefined

export interface Watcher {
  /** Undefined if the run has been removed. */
  readonly ended: (run: string) => Effect.Effect<End, Store.StoreError>
  readonly idle: (filter: Reader.RunFilter) => Effect.Effect<void, Store.StoreError>
}

/** Waiting outlasts an outage, as the work that it waits for does. */
export const unlessDown = <A>(
  read: Effect.Effect<A, Store.StoreError>
): Effect.Effect<A | undefined, Store.StoreError> =>
  Effect.catchIf(
    read,
    ({ reason }) => reason !== "refused",
    () => Effect.as(Effect.sleep(POLL_MS), undefined)
  )

export const makeWatcher = Effect.fnUntraced(function* (
  store: Store.Service,
  reader: Reader.Service
): Effect.fn.Return<Watcher, never, Scope.Scope> {
  const scope = yield* Effect.scope
  const signal = makeSignal()
  const waiters = new Set<{ run: string; result: Deferred.Deferred<End, Store.StoreError> }>()
  const raiseOnEnd = (raise: () => void): Effect.Effect<void, never, Scope.Scope> =>
    store.subscribe((hint) => hint === "ended" && raise())
  // Listening may take a connection, so it starts with the first waiter.
  const listen = yield* Effect.once(Scope.extend(raiseOnEnd(signal.raise), scope))

  let censusAt = Number.NEGATIVE_INFINITY
  const pass = Effect.gen(function* () {
    yield* waiters.size === 0 ? signal.next : signal.nextWithin(POLL_MS)
    if (waiters.size === 0) return
    yield* listen
    const asked = [...waiters]
    const now = yield* Clock.currentTimeMillis
    const isCensus = Math.abs(now - censusAt) >= CENSUS_MS
    if (isCensus) censusAt = now
    const filter = { ids: asked.map(({ run }) => run), states: isCensus ? undefined : Ended.literals }
    const exit = yield* Effect.exit(unlessDown(reader.runs(filter)))
    const found = Exit.isSuccess(exit) ? exit.value : undefined
    const views = new Map(found?.map((view) => [view.run.id, view]))
    for (const { result, run } of asked) {
      const view = views.get(run)
      if (Exit.isFailure(exit)) yield* Deferred.failCause(result, exit.cause)
      else if (view ? view.run.state !== "active" : isCensus && found) yield* Deferred.succeed(result, view)
    }
  })
  yield* Effect.forkScoped(Effect.interruptible(Effect.forever(pass)))

  return {
    ended: (run) =>
      Effect.acquireUseRelease(
        Effect.map(Deferred.make<End, Store.StoreError>(), (result) => {
          const waiter = { run, result }
          waiters.add(waiter)
          signal.raise()
          return waiter
        }),
        ({ result }) => Deferred.await(result),
        (waiter) => Effect.sync(() => waiters.delete(waiter))
      ),
    idle: Effect.fnUntraced(function* (filter) {
      const changed = makeSignal()
      yield* raiseOnEnd(changed.raise)
      const active = unlessDown(reader.runs({ ...filter, states: ["active"], limit: 1 }))
      while ((yield* active)?.length !== 0) yield* changed.nextWithin(POLL_MS)
    }, Effect.scoped)
  }
})
