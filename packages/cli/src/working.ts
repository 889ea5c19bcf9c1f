import * as Effect from "effect/Effect"
import * as Fiber from "effect/Fiber"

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
