/** Tests hours of backoff in a moment: the drain moves the TestClock from one attempt to the next. */
import { expect, it } from "@effect/vitest"
import { Engine, Job, Retry } from "docflow"
import { Enqueued, TestDocflow, TestWorker } from "docflow/testing"
import { Effect, Schema, TestClock } from "effect"

const MINUTE = 60_000

const charge = Job.make("charge", {
  args: Schema.Struct({ invoice: Schema.Number }),
  retry: { maxAttempts: 5, delay: "10 minutes", maxDelay: "1 hour", jitter: 0 },
  run: () => new Retry({ reason: "bank_unavailable" })
})

it.effect("doubles the wait up to an hour, then gives up", () =>
  Effect.gen(function* () {
    const engine = yield* Engine.Engine
    const { run } = yield* engine.start(charge, { invoice: 41 })

    const { attempts, elapsedMs } = yield* TestWorker.drain([charge])

    expect(attempts).toEqual({ temporary_failure: 4, exhausted: 1 })
    expect(elapsedMs).toBe((10 + 20 + 40 + 60) * MINUTE)
    expect((yield* engine.get(run)).run).toMatchObject({ state: "failed", reason: "bank_unavailable" })
  }).pipe(Effect.provide(TestDocflow.layer()))
)

it.effect("does not try again before the wait is over", () =>
  Effect.gen(function* () {
    const engine = yield* Engine.Engine
    const runWhatIsDue = Effect.map(TestWorker.drain([charge], { within: 0 }), ({ attempts }) => attempts)
    yield* engine.start(charge, { invoice: 41 })

    expect(yield* runWhatIsDue).toEqual({ temporary_failure: 1 })
    yield* Enqueued.assert(charge, { args: { invoice: 41 }, runAt: new Date(10 * MINUTE) })

    yield* TestClock.adjust(10 * MINUTE - 1)
    expect(yield* runWhatIsDue).toEqual({})

    yield* TestClock.adjust(1)
    expect(yield* runWhatIsDue).toEqual({ temporary_failure: 1 })
  }).pipe(Effect.provide(TestDocflow.layer()))
)
