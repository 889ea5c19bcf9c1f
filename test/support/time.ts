/** Waiting for conditions, in tests that run on either clock. */
import { TestDocflow } from "docflow/testing"
import { Effect, Fiber, Option } from "effect"

export const { inRealTime, testClock } = TestDocflow

/** Reads until `accept` holds, and gives that value. The TestClock stands still meanwhile. */
export const until = Effect.fnUntraced(function* <A, E, R>(
  read: Effect.Effect<A, E, R>,
  accept: (value: A) => unknown = Boolean
) {
  const giveUpAt = performance.now() + 60_000
  while (true) {
    const value = yield* read
    if (accept(value)) return value
    if (performance.now() > giveUpAt) return yield* Effect.dieMessage(`Never ${accept}: ${JSON.stringify(value)}`)
    yield* inRealTime(Effect.sleep(5))
  }
})

export const eventually = (check: () => unknown) => until(Effect.sync(check))

/** Interrupts a fiber whose finalizers may be waiting for the TestClock. */
export const shutDown = Effect.fnUntraced(function* (fiber: Fiber.RuntimeFiber<unknown, unknown>) {
  const clock = yield* testClock
  yield* Fiber.interruptFork(fiber)
  while (Option.isNone(yield* inRealTime(Effect.timeoutOption(Effect.interruptible(Fiber.await(fiber)), 20)))) {
    if (clock) yield* clock.adjust("5 seconds")
  }
})
