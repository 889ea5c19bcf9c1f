/** How callers' changes reach the store: in the caller's transaction, in a shared batch, or as a batch of their own. */
import * as Effect from "effect/Effect"
import * as Schedule from "effect/Schedule"
import type * as Scope from "effect/Scope"
import { type Change, onlyStarts } from "../Change.js"
import type * as Store from "../Store.js"
import { makeBatcher } from "./batcher.js"

/** About three seconds: enough for a dropped connection, and short enough to tell a caller of a real outage. */
const RESEND = Schedule.intersect(Schedule.exponential(50), Schedule.recurs(6))

export interface Commits {
  /** Never joins the caller's transaction. */
  readonly apart: (change: Change) => Effect.Effect<boolean, Store.StoreError>
  /** Changes that only start runs join the caller's transaction, if any. Any other must come alone. */
  readonly all: (changes: ReadonlyArray<Change>) => Effect.Effect<ReadonlyArray<boolean>, Store.StoreError>
}

/** Waits out another transaction for as long as it lasts, as a plain statement would. */
const persist = <A>(commit: Effect.Effect<A, Store.StoreError>): Effect.Effect<A, Store.StoreError> =>
  // The first try stands outside the schedules, which cost more than the rest of a submit.
  Effect.catchIf(
    commit,
    ({ reason }) => reason !== "refused",
    () =>
      commit.pipe(
        Effect.retry({ schedule: Schedule.spaced(100), while: ({ reason }) => reason === "busy" }),
        Effect.retry({ schedule: RESEND, while: ({ reason }) => reason === "unavailable" })
      )
  )

export const makeCommits = (store: Store.Service): Effect.Effect<Commits, never, Scope.Scope> =>
  Effect.map(makeBatcher(store), (batched) => {
    const apart: Commits["apart"] = (change) => persist(batched(change))
    const all: Commits["all"] = (changes) =>
      Effect.flatMap(store.inTransaction, (joins) => {
        // An error aborts the caller's transaction, so nothing is sent again inside it.
        if (joins && changes.every(onlyStarts)) return store.commit(changes)
        const [only] = changes
        return only && changes.length === 1
          ? Effect.map(apart(only), Array.of<boolean>)
          : persist(store.commit(changes))
      })
    return { apart, all }
  })
