/** The kit's clock: the TestClock, except that a drain can take its sleepers over and wake them itself. */
import * as Clock from "effect/Clock"
import * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import type * as Fiber from "effect/Fiber"
import type * as Scope from "effect/Scope"
import type * as TestClock from "effect/TestClock"

export type AnyFiber = Fiber.RuntimeFiber<unknown, unknown>

export interface Sleeper {
  readonly at: number
  readonly fiber: AnyFiber
  readonly resume: (next: Effect.Effect<void>) => void
}

export interface Time {
  readonly clock: Clock.Clock
  readonly now: () => number
  /** Until the scope closes, only `move` wakes those who sleep on `clock`. One holder at a time. */
  readonly takeOver: Effect.Effect<void, never, Scope.Scope>
  readonly sleepers: ReadonlySet<Sleeper>
  /** When the fibers that sleep on the TestClock itself wake. */
  readonly otherSleeps: Effect.Effect<Iterable<number>>
  /**
   * Goes straight to `to`, and wakes the sleepers that are due. Each move of the TestClock takes milliseconds of real
   * time, so a `quiet` move, which is for heartbeats, leaves it to catch up with the next.
   */
  readonly move: (to: number, quiet: boolean) => Effect.Effect<void>
}

/** The TestClock, unless the program runs in real time. */
export const testClock: Effect.Effect<TestClock.TestClock | undefined> = Effect.map(Effect.clock, (clock) =>
  "adjust" in clock ? (clock as TestClock.TestClock) : undefined
)

/** Runs an effect on the real clock, whatever clock the test has. */
export const inRealTime: <A, E, R>(effect: Effect.Effect<A, E, R>) => Effect.Effect<A, E, R> = Effect.withClock(
  Clock.make()
)

/** The least of `times` that is after `now`, or infinity. */
export const firstAfter = (now: number, times: Iterable<number>): number => {
  let first = Number.POSITIVE_INFINITY
  for (const time of times) if (time > now && time < first) first = time
  return first
}

export const makeTime = (base: TestClock.TestClock): Time => {
  const sleepers = new Set<Sleeper>()
  const turn = Effect.unsafeMakeSemaphore(1)
  let reached: number | undefined
  const now = (): number => Math.max(base.unsafeCurrentTimeMillis(), reached ?? Number.NEGATIVE_INFINITY)
  const nanos = (): bigint => BigInt(Math.round(now() * 1000)) * 1000n
  const catchUp = Effect.suspend(() => (now() > base.unsafeCurrentTimeMillis() ? base.setTime(now()) : Effect.void))

  const sleep = (duration: Duration.Duration): Effect.Effect<void> =>
    Effect.withFiberRuntime((fiber) => {
      if (reached === undefined || Duration.isZero(duration)) return base.sleep(duration)
      return Effect.async((resume) => {
        const sleeper = { at: now() + Math.ceil(Duration.toMillis(duration)), fiber, resume }
        sleepers.add(sleeper)
        return Effect.sync(() => sleepers.delete(sleeper))
      })
    })

  const handBack = Effect.map(catchUp, () => {
    reached = undefined
    for (const { at, resume } of sleepers) resume(base.sleep(Duration.millis(at - now())))
    sleepers.clear()
  })

  return {
    now,
    sleepers,
    clock: {
      [Clock.ClockTypeId]: Clock.ClockTypeId,
      unsafeCurrentTimeMillis: now,
      unsafeCurrentTimeNanos: nanos,
      currentTimeMillis: Effect.sync(now),
      currentTimeNanos: Effect.sync(nanos),
      sleep
    },
    takeOver: Effect.acquireRelease(
      Effect.map(turn.take(1), () => {
        reached = now()
      }),
      () => Effect.zipRight(Effect.interruptible(handBack).pipe(Effect.forkDaemon, Effect.flatten), turn.release(1))
    ),
    otherSleeps: base.sleeps,
    move: Effect.fnUntraced(function* (to, quiet) {
      reached = to
      if (!quiet) yield* catchUp
      for (const sleeper of [...sleepers]) if (sleeper.at <= to && sleepers.delete(sleeper)) sleeper.resume(Effect.void)
    })
  }
}
