import * as Effect from "effect/Effect"

/** Wakes one looping fiber from synchronous code. Raises are not counted, but none is missed. */
export interface Signal {
  readonly raise: () => void
  readonly next: Effect.Effect<void>
}

export const makeSignal = (): Signal => {
  const latch = Effect.unsafeMakeLatch(false)
  return { raise: () => latch.unsafeOpen(), next: Effect.zipRight(latch.await, latch.close) }
}

/** Not `Effect.timeout`, which a failing sibling in `Effect.all` cannot interrupt. */
export const nextWithin = (signal: Signal, ms: number): Effect.Effect<void> =>
  Effect.raceFirst(signal.next, Effect.sleep(ms))
