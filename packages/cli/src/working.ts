import { Store } from "docflow"
import * as Effect from "effect/Effect"
import * as Fiber from "effect/Fiber"
import * as Schedule from "effect/Schedule"

const PAUSES = Schedule.union(Schedule.exponential(50), Schedule.spaced("2 seconds"))

const isOutage = (error: unknown): error is Store.StoreError =>
  error instanceof Store.StoreError && error.reason !== "refused"

/** Repeats a step of a worker's start for as long as the database is away, and says so once. */
export const outlast = <A, E, R>(step: Effect.Effect<A, E, R>): Effect.Effect<A, E, R> =>
  Effect.catchAll(step, (error) =>
    isOutage(error)
      ? Effect.zipRight(
          Effect.logWarning(`The worker cannot use the database, and will keep trying: ${error.message}`),
          Effect.retry(step, { schedule: PAUSES, while: isOutage })
        )
      : Effect.fail(error)
  )

/**
 * Runs `worker` until `task` ends, and returns only once both have stopped. A plain race that is interrupted does not
 * wait for its sides, so the database would close while the worker was handing its jobs back.
 */
export const beside = <A, E, R, E2, R2>(
  worker: Effect.Effect<never, E2, R2>,
  task: Effect.Effect<A, E, R>
): Effect.Effect<A, E | E2, R | R2> =>
  Effect.scopedWith((scope) =>
    Effect.gen(function* () {
      const working = yield* Effect.forkIn(worker, scope)
      const running = yield* Effect.forkIn(task, scope)
      return yield* Effect.raceFirst(Fiber.join(working), Fiber.join(running))
    })
  )
