/** How callers' changes reach the store: in the caller's transaction, in a shared batch, or as a batch of their own. */
import * as Effect from "effect/Effect"
import * as Schedule from "effect/Schedule"
import type * as Scope from "effect/Scope"
import { type Change, onlyStarts } from "../Change.js"
import * as Store from "../Store.js"
import { makeBatcher, WHILE_BUSY } from "./batcher.js"

/** About three seconds: enough for a dropped connection, and short enough to tell a caller of a real outage. */
const RESEND = Schedule.intersect(Schedule.exponential(50), Schedule.recurs(6))

/** An idle worker that offers to commit a start in its own next call, and so claim the job in the same round trip. */
export interface Courier {
  readonly takes: (change: Change) => boolean
  /** `done` gets undefined if the change is to be sent the usual way after all. */
  readonly carry: (change: Change, done: (applied: boolean | undefined) => void) => void
}

/** The key under which an engine takes couriers. The package does not export it: only the worker may use it. */
export const AddCourier: unique symbol = Symbol.for("docflow/Engine/AddCourier")

export interface Commits {
  readonly addCourier: (courier: Courier) => Effect.Effect<void, never, Scope.Scope>
  /** Like `all`, but a single start goes by a courier if one will take it. */
  readonly starts: Commits["all"]
  /** Never joins the caller's transaction. */
  readonly apart: (change: Change) => Effect.Effect<boolean, Store.StoreError>
  /** Changes that only start runs join the caller's transaction, if any. Any other is refused there, and must come alone. */
  readonly all: (changes: ReadonlyArray<Change>) => Effect.Effect<ReadonlyArray<boolean>, Store.StoreError>
}

const isReason =
  (wanted: Store.StoreError["reason"]) =>
  ({ reason }: Store.StoreError): boolean =>
    reason === wanted

/** The first try stands outside the schedule, which costs more than the rest of a submit. */
const persist = <A>(commit: Effect.Effect<A, Store.StoreError>): Effect.Effect<A, Store.StoreError> =>
  Effect.catchIf(commit, isReason("unavailable"), () =>
    Effect.retry(commit, { schedule: RESEND, while: isReason("unavailable") })
  )

/** It would be read inside the transaction and written outside, or else hold locks that workers need. */
const cannotJoin = (): Store.StoreError =>
  new Store.StoreError({
    reason: "refused",
    message: "Only a submit or a start can join a transaction. Cancel, retry, replace and the like after it has ended."
  })

export const makeCommits = (store: Store.Service): Effect.Effect<Commits, never, Scope.Scope> =>
  Effect.map(makeBatcher(store), (batched) => {
    const apart: Commits["apart"] = (change) => persist(batched(change))
    const couriers = new Set<Courier>()
    const byCourier = (change: Change): Effect.Effect<boolean, Store.StoreError> => {
      const courier = [...couriers].find(({ takes }) => takes(change))
      if (courier === undefined) return apart(change)
      const carried = Effect.async<boolean | undefined>((resume) => {
        const done = (applied: boolean | undefined): void => resume(Effect.succeed(applied))
        if (courier.takes(change)) courier.carry(change, done)
        else done(undefined)
      })
      return Effect.flatMap(carried, (applied) => (applied === undefined ? apart(change) : Effect.succeed(applied)))
    }
    const sendWith =
      (single: Commits["apart"]): Commits["all"] =>
      (changes) =>
        Effect.flatMap(store.inTransaction, (joins) => {
          // An error aborts the caller's transaction, so nothing is sent again inside it.
          if (joins) return changes.every(onlyStarts) ? store.commit(changes) : cannotJoin()
          const [only] = changes
          return only && changes.length === 1
            ? Effect.map(single(only), Array.of<boolean>)
            : persist(Effect.retry(store.commit(changes), { schedule: WHILE_BUSY, while: isReason("busy") }))
        })
    const addCourier: Commits["addCourier"] = (courier) =>
      Effect.acquireRelease(
        Effect.sync(() => void couriers.add(courier)),
        () => Effect.sync(() => couriers.delete(courier))
      )
    return { apart, all: sendWith(apart), starts: sendWith(byCourier), addCourier }
  })
