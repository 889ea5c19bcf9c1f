/** Watches what a store is told, to learn when jobs fall due and how attempts end. A Reader lists neither for items. */
import type { Change, Model, Store } from "docflow"
import * as Effect from "effect/Effect"
import type * as Scope from "effect/Scope"
import { firstAfter } from "./time.js"

export interface Observer {
  readonly store: Store.Service
  /** The next time for which a job was scheduled. That job may have been cancelled since. */
  readonly nextDue: () => number
  /** The next time at which a hold or a rate limit that a worker has met lets jobs through. */
  readonly nextReopening: () => number
  /** Tells workers that there may be jobs, as their next poll would. */
  readonly poke: () => void
  /** Collects what is written to the ledger until the scope closes. */
  readonly ledger: Effect.Effect<ReadonlyArray<Model.LedgerEntry>, never, Scope.Scope>
}

const member = <A>(set: Set<A>, value: A): Effect.Effect<A, never, Scope.Scope> =>
  Effect.acquireRelease(
    Effect.as(
      Effect.sync(() => set.add(value)),
      value
    ),
    () => Effect.sync(() => set.delete(value))
  )

export const observe = (store: Store.Service, now: () => number): Observer => {
  const dues = new Set<number>()
  const reopenings = new Set<number>()
  const listeners = new Set<(hint: Change.Hint) => void>()
  const ledgers = new Set<Array<Model.LedgerEntry>>()

  const record = (applied: ReadonlyArray<Change.Change>): void => {
    for (const { jobs, ledger, settlements } of applied.flatMap(({ runs }) => runs)) {
      for (const { due } of jobs) if (due) dues.add("atMs" in due ? due.atMs : now() + due.delayMs)
      for (const { again } of settlements) if (again) dues.add(now() + again.delayMs)
      for (const entries of ledgers) for (const entry of ledger) entries.push(entry)
    }
  }
  const next = (times: Set<number>): number => {
    for (const time of times) if (time <= now()) times.delete(time)
    return firstAfter(now(), times)
  }

  return {
    store: {
      ...store,
      commit: (changes) =>
        Effect.tap(store.commit(changes), (applied) => record(changes.filter((_, index) => applied[index]))),
      exchange: (request) =>
        Effect.tap(store.exchange(request), ({ conflicts, reopensInMs }) => {
          const refused = new Set(conflicts.map(({ index }) => index))
          record(request.changes.filter((_, index) => !refused.has(index)))
          if (reopensInMs !== undefined) reopenings.add(now() + reopensInMs)
        }),
      subscribe: (listener) => Effect.zipRight(member(listeners, listener), store.subscribe(listener))
    },
    nextDue: () => next(dues),
    nextReopening: () => next(reopenings),
    poke: () => {
      for (const listener of listeners) listener("queued")
    },
    ledger: Effect.suspend(() => member(ledgers, []))
  }
}
