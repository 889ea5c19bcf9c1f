/** Spans that hold no error text, and the trace context that a run carries from its start to its attempts. */
import * as Cause from "effect/Cause"
import * as Context from "effect/Context"
import * as DefaultServices from "effect/DefaultServices"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import type * as Fiber from "effect/Fiber"
import * as FiberRef from "effect/FiberRef"
import * as Predicate from "effect/Predicate"
import * as Tracer from "effect/Tracer"
import type { Seed } from "../draft.js"

/** Effect's own tracer, which sends its spans nowhere. */
const UNHEARD = Context.get(DefaultServices.liveServices, Tracer.Tracer)
const TRACEPARENT = /^00-([\da-f]{32})-([\da-f]{16})-0([01])$/

export const isTracing = (fiber: Fiber.RuntimeFiber<unknown, unknown>): boolean =>
  fiber.currentTracer !== UNHEARD && fiber.getFiberRef(FiberRef.currentTracerEnabled)

export const parentOf = (traceparent: string | undefined): Tracer.ExternalSpan | undefined => {
  const [, traceId, spanId, sampled] = TRACEPARENT.exec(traceparent ?? "") ?? []
  return traceId && spanId ? Tracer.externalSpan({ traceId, spanId, sampled: sampled === "1" }) : undefined
}

/** A tracer exports the message and stack of the error that ends a span, so it is given one that has only a code. */
export const failureNamed = (code: string): Exit.Exit<never, Error> =>
  Exit.fail(Object.assign(new Error(code), { stack: "" }))

const withoutText = (exit: Exit.Exit<unknown, unknown>): Exit.Exit<unknown, unknown> => {
  if (Exit.isSuccess(exit)) return Exit.void
  if (Cause.isInterruptedOnly(exit.cause)) return exit
  const error = Cause.squash(exit.cause)
  return failureNamed(Predicate.hasProperty(error, "_tag") ? String(error._tag) : "defect")
}

export const span =
  (name: string, options?: Pick<Tracer.SpanOptions, "attributes" | "kind">) =>
  <A, E, R>(effect: Effect.Effect<A, E, R>): Effect.Effect<A, E, R> =>
    Effect.withFiberRuntime((fiber) =>
      isTracing(fiber)
        ? Effect.acquireUseRelease(
            Effect.makeSpan(name, { ...options, captureStackTrace: false }),
            (opened) => Effect.withParentSpan(effect, opened),
            (opened, exit) =>
              Effect.clockWith((clock) =>
                Effect.sync(() => opened.end(clock.unsafeCurrentTimeNanos(), withoutText(exit)))
              )
          )
        : effect
    )

/** Gives a seed the trace of its start. */
export type Stamp = (seed: Seed) => Seed

const unstamped: Stamp = (seed) => seed

/** Runs a start in a span of its own, which becomes the parent of the attempts of every seed that it stamps. */
export const starting = <A, E>(workflow: string, start: (stamp: Stamp) => Effect.Effect<A, E>): Effect.Effect<A, E> =>
  Effect.withFiberRuntime((fiber) => {
    if (!isTracing(fiber)) return start(unstamped)
    const stamping = Effect.flatMap(Effect.orDie(Effect.currentSpan), ({ sampled, spanId, traceId }) => {
      const trace = `00-${traceId}-${spanId}-0${Number(sampled)}`
      return start(TRACEPARENT.test(trace) ? (seed) => ({ ...seed, options: { ...seed.options, trace } }) : unstamped)
    })
    return span(`start ${workflow}`, { kind: "producer", attributes: { "docflow.workflow": workflow } })(stamping)
  })
