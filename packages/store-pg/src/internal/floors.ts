/**
 * While an old transaction keeps vacuum from finished jobs, their entries pile up at the head of the claim index, and
 * every claim would wade through them, as it would through a backlog of kinds that the worker does not know. So a worker
 * looks now and then at where its queues really begin, and if that is slow, claims from there.
 * A job that commits with an older due time waits for the next look.
 */
import type { Store } from "docflow"
import * as Effect from "effect/Effect"
import type { Floors } from "./replies.js"

const CLAIMS_BETWEEN_LOOKS = 2000
/** So that a worker which claims little, but slowly, looks too. */
const CLAIMS_PER_CALL = 10
const SLOW_MS = 3
const MIN_REST_MS = 1000
/** The share of one connection's time that looking may take. */
const DUTY = 0.1

interface Known {
  floors: string | null
  claims: number
  restUntil: number
}

export interface Tracker {
  /** As JSON, by queue. */
  readonly floorsOf: (worker: string) => string | null
  readonly claimed: (request: Store.Exchange, reply: Store.Reply) => void
  readonly forget: (worker: string) => void
}

export const makeTracker = (
  look: (demands: Store.Exchange["demands"]) => Effect.Effect<Floors, Store.StoreError>,
  fork: (work: Effect.Effect<unknown>) => void
): Tracker => {
  const workers = new Map<string, Known>()
  return {
    floorsOf: (worker) => workers.get(worker)?.floors ?? null,
    forget: (worker) => void workers.delete(worker),
    claimed: ({ demands, worker }, { claims }) => {
      const known = workers.get(worker) ?? { floors: null, claims: 0, restUntil: 0 }
      workers.set(worker, known)
      known.claims += Math.max(claims.length, CLAIMS_PER_CALL)
      const isDue = known.floors !== null || known.claims >= CLAIMS_BETWEEN_LOOKS
      if (!isDue || demands.length === 0 || performance.now() < known.restUntil) return
      known.restUntil = Number.POSITIVE_INFINITY
      const looked = Effect.orElseSucceed(look(demands), (): Floors => ({ floors: {}, tookMs: 0 }))
      const remember = ({ floors, tookMs }: Floors): void => {
        known.floors = tookMs > SLOW_MS ? JSON.stringify(floors) : null
        known.claims = 0
        known.restUntil = performance.now() + Math.max(tookMs / DUTY, MIN_REST_MS)
      }
      fork(Effect.interruptible(Effect.map(looked, remember)))
    }
  }
}
