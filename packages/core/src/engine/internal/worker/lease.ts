/** A worker's one lease, as the worker sees it. */
import * as Effect from "effect/Effect"
import type { Progress } from "../../Model.js"
import type * as Store from "../../Store.js"
import type { Outage } from "./outage.js"

export interface Lease {
  readonly worker: string
  /** Counted from when the last renewal was sent, so it passes before the store's copy does. */
  readonly until: () => number
  readonly holds: () => boolean
  readonly renew: (
    progress: Readonly<Record<number, Progress>>,
    activity: ReadonlyArray<Store.Activity>
  ) => Effect.Effect<Store.Renewal, Store.LeaseClosed>
}

export const openLease = Effect.fnUntraced(function* (options: {
  readonly store: Store.Service
  readonly outage: Outage
  readonly newWorkerId: () => string
  readonly durationMs: number
  readonly offer: Store.Offer
  readonly now: () => number
}): Effect.fn.Return<Lease> {
  const { durationMs, newWorkerId, now, offer, outage, store } = options
  // Each try has an id of its own, so that one which arrives late cannot reopen a lease that has closed.
  const worker = yield* outage.outlast(
    Effect.tap(Effect.sync(newWorkerId), (id) => store.openLease(id, durationMs, offer))
  )
  // Not held until the first renewal.
  let until = Number.NEGATIVE_INFINITY
  const renew: Lease["renew"] = (progress, activity) =>
    outage.outlast(
      Effect.suspend(() => {
        const sentAt = now()
        return Effect.tap(store.renewLease(worker, progress, activity), () => {
          until = sentAt + durationMs
        })
      })
    )
  return { worker, until: () => until, holds: () => now() < until, renew }
})
