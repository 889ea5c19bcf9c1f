/** Holds a commit back while other attempts run, so that more of them share it. */
import * as Effect from "effect/Effect"
import type * as Store from "../../Store.js"
import type { Signal } from "../signal.js"
import type { Attempts } from "./attempts.js"
import type { Settings } from "./settings.js"

export interface Gathering {
  /** Notes what the last call asked for, and got. */
  readonly claimed: (demands: ReadonlyArray<Store.Demand>, claims: ReadonlyArray<Store.Claim>) => void
  /** Ends early once nothing is running, or half of the slots are idle in a queue that may have more jobs. */
  readonly wait: Effect.Effect<void>
}

/** `ended` is raised when an attempt ends. */
export const makeGathering = <R>(
  { gatherMs, queues }: Settings<R>,
  attempts: Attempts<R>,
  ended: Signal
): Gathering => {
  if (gatherMs === 0) return { claimed: () => {}, wait: Effect.void }
  let backlogged: ReadonlyArray<Store.Demand> = []
  const isDue = (): boolean =>
    attempts.count() === 0 || backlogged.some(({ limit, queue }) => attempts.inQueue(queue) <= limit / 2)
  const untilDue: Effect.Effect<void> = Effect.flatMap(ended.next, () => (isDue() ? Effect.void : untilDue))
  return {
    claimed: (demands, claims) => {
      const filled = demands.filter(
        ({ limit, queue }) => claims.filter((claim) => claim.queue === queue).length >= limit
      )
      backlogged = queues.filter(({ queue }) => filled.some((demand) => demand.queue === queue))
    },
    wait: Effect.suspend(() => (isDue() ? Effect.void : Effect.raceFirst(untilDue, Effect.sleep(gatherMs))))
  }
}
