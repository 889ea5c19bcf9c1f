/** Crossings between promises and effects, in both directions. */
import { Readable } from "node:stream"
import { Cancel, Discard, NotAllowed, type Outcome, Retry, Snooze } from "docflow"
import * as Cause from "effect/Cause"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Fiber from "effect/Fiber"
import * as FiberId from "effect/FiberId"
import * as Runtime from "effect/Runtime"
import * as Stream from "effect/Stream"

export interface Abortable {
  /** Ends the wait, and nothing else. The promise then rejects with the signal's reason. */
  readonly signal?: AbortSignal | undefined
}

/** Never throws, and rejects with the effect's own error. */
export type Run = <A>(make: () => Effect.Effect<A, unknown>, options?: Abortable) => Promise<A>

export interface Runner {
  readonly run: Run
  /** Interrupts what is running and waits for it. Those calls, and any later ones, reject with `NotAllowed`. */
  readonly close: Effect.Effect<void>
}

export const unwrap = <A>(exit: Exit.Exit<A, unknown>): A => {
  if (Exit.isSuccess(exit)) return exit.value
  throw Cause.originalError(Cause.squash(exit.cause))
}

export const makeRunner = (runtime: Runtime.Runtime<never>, whenClosed: string): Runner => {
  const fibers = new Set<Fiber.RuntimeFiber<unknown, unknown>>()
  let closed = false
  return {
    run: async <A>(make: () => Effect.Effect<A, unknown>, { signal }: Abortable = {}): Promise<A> => {
      signal?.throwIfAborted()
      if (closed) throw new NotAllowed({ message: whenClosed })
      const fiber = Runtime.runFork(runtime, Effect.suspend(make))
      const abort = (): void => fiber.unsafeInterruptAsFork(FiberId.none)
      fibers.add(fiber)
      signal?.addEventListener("abort", abort)
      const exit = await new Promise<Exit.Exit<A, unknown>>((resolve) => fiber.addObserver(resolve))
      fibers.delete(fiber)
      signal?.removeEventListener("abort", abort)
      if (!Exit.isInterrupted(exit)) return unwrap(exit)
      throw signal?.aborted ? signal.reason : new NotAllowed({ message: whenClosed })
    },
    close: Effect.suspend(() => {
      closed = true
      return Fiber.interruptAll([...fibers])
    })
  }
}

export type Promised<Method> = Method extends (...args: infer Args) => Effect.Effect<infer A, unknown>
  ? (...args: Args) => Promise<A>
  : never

/** These methods of a service, as functions that return promises. */
export const promised = <
  Name extends string,
  Service extends Record<Name, (...args: never) => Effect.Effect<unknown, unknown>>
>(
  run: Run,
  service: Service,
  names: ReadonlyArray<Name>
): { readonly [K in Name]: Promised<Service[K]> } =>
  Object.fromEntries(names.map((name) => [name, (...args: never) => run(() => service[name](...args))])) as {
    readonly [K in Name]: Promised<Service[K]>
  }

/** It fails as a call would, once the signal is aborted or the client is closed. */
export const iterableOf = <A>(
  run: Run,
  items: Stream.Stream<A, unknown>,
  { signal }: Abortable = {}
): AsyncIterable<A> => {
  const ended = Effect.tryPromise({
    try: (own) => run(() => Effect.never, { signal: signal ? AbortSignal.any([own, signal]) : own }),
    catch: (error) => error
  })
  return Stream.toAsyncIterable(Stream.interruptWhen(items, ended))
}

/** It opens nothing until it is read. */
export const readableOf = (content: Stream.Stream<Uint8Array, unknown>): Readable =>
  Readable.from(Stream.toAsyncIterable(content), { objectMode: false })

const isOutcome = (error: unknown): error is Outcome =>
  [Retry, Snooze, Discard, Cancel].some((outcome) => error instanceof outcome)

/**
 * An interruption aborts the signal and then waits for the promise, so that an attempt cannot overlap its retry.
 * Anything thrown other than an outcome is a defect.
 */
export const fromAsync = <A>(handler: (signal: AbortSignal) => A | PromiseLike<A>): Effect.Effect<A, Outcome> =>
  Effect.async<A, Outcome>((resume) => {
    const controller = new AbortController()
    const settled = new Promise<A>((resolve) => resolve(handler(controller.signal))).then(
      (value) => resume(Effect.succeed(value)),
      (error) => resume(isOutcome(error) ? Effect.fail(error) : Effect.die(error))
    )
    return Effect.promise(() => {
      controller.abort()
      return settled
    })
  })
