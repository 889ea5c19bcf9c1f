import * as Effect from "effect/Effect"

/** Wakes one looping fiber from synchronous code. Raises are not counted, but none is missed. */
export interface Signal {
  readonly raise: () => void
  readonly next: Effect.Effect<void>
  /** Like `next`, but gives up after `ms`. */
  readonly nextWithin: (ms: number) => Effect.Effect<void>
}

export const makeSignal = (): Signal => {
  const latch = Effect.unsafeMakeLatch(false)
  return {
    raise: () => latch.unsafeOpen(),
    next: Effect.zipRight(latch.await, latch.close),
    // Not `Effect.timeout`, which a failing sibling in `Effect.all` cannot interrupt. The latch closes outside
    // the race, so that a loser which has not yet been interrupted cannot swallow a raise.
    nextWithin: (ms) => Effect.zipRight(Effect.raceFirst(latch.await, Effect.sleep(ms)), latch.close)
  }
}

/** `Effect.forever` would yield between passes, and so add a hop to each round trip. */
export const repeat = <E>(pass: Effect.Effect<unknown, E>): Effect.Effect<never, E> =>
  Effect.flatMap(pass, () => repeat(pass))
