/** Works through a stream with a bounded number of items in hand. */
import type * as Cause from "effect/Cause"
import * as Effect from "effect/Effect"
import * as FiberSet from "effect/FiberSet"
import type * as Scope from "effect/Scope"
import * as Stream from "effect/Stream"

/**
 * A full window waits for room for a quarter of its width, so that items start together and share their commits.
 * After a failure no more items start, and those in hand finish before it is returned.
 */
export const forEachInWindow = Effect.fnUntraced(function* <A, E, R>(
  items: Stream.Stream<A>,
  width: number,
  handle: (item: A) => Effect.Effect<void, E, R>
): Effect.fn.Return<void, E, R | Scope.Scope> {
  const slots = yield* Effect.makeSemaphore(width)
  const fibers = yield* FiberSet.make<void, never>()
  let failure: Cause.Cause<E> | undefined
  const inSlot = (item: A): Effect.Effect<void, never, R> =>
    handle(item).pipe(
      Effect.catchAllCause((cause) =>
        Effect.sync(() => {
          failure ??= cause
        })
      ),
      Effect.ensuring(slots.release(1))
    )
  const wave = Math.ceil(width / 4)
  let started = 0
  yield* Stream.runForEachWhile(items, (item) =>
    Effect.flatMap(started++ % wave === 0 ? slots.take(wave) : Effect.void, () =>
      failure ? Effect.succeed(false) : Effect.as(FiberSet.run(fibers, inSlot(item)), true)
    )
  )
  yield* FiberSet.awaitEmpty(fibers)
  if (failure) yield* Effect.failCause(failure)
}, Effect.scoped)
