/** How often, and how soon, a stage is tried again. */
import type * as Duration from "effect/Duration"
import * as Schema from "effect/Schema"
import { checkFields } from "./internal/definitions.js"
import { millisOf } from "./internal/millis.js"

/** @internal Longer waits than this (about ten years) are mistakes, and would overflow a timestamp. */
export const MAX_DELAY_MS = 3650 * 86_400_000

const Millis = Schema.Number.pipe(
  Schema.between(0, MAX_DELAY_MS, {
    message: () => 'Expected a duration of up to ten years, such as 500 or "5 minutes"'
  })
)

/** `Options` as a plan stores them, with the defaults filled in. */
export const RetryPolicy = Schema.Struct({
  maxAttempts: Schema.Int.pipe(Schema.between(1, 1_000_000)),
  backoff: Schema.Literal("exponential", "linear", "constant"),
  delayMs: Millis,
  maxDelayMs: Millis,
  jitter: Schema.Number.pipe(Schema.between(0, 1)),
  deadlineMs: Millis.pipe(Schema.positive()),
  maxSnoozeMs: Millis
})
export type RetryPolicy = typeof RetryPolicy.Type

/** The `retry` of a job or a stage. */
export interface Options {
  /** Failed attempts after which the stage is exhausted. Default 5. */
  readonly maxAttempts?: number
  /** Default `exponential`, which doubles the delay each time. */
  readonly backoff?: RetryPolicy["backoff"]
  /** The wait after the first failure. Default 1 second. */
  readonly delay?: Duration.DurationInput
  /** No wait is longer. Default 1 hour. */
  readonly maxDelay?: Duration.DurationInput
  /** The share of each wait that chance may take off, from 0 to 1. Default 0.2. */
  readonly jitter?: number
  /** An attempt that takes longer is interrupted, and counts as failed. Default 15 minutes. */
  readonly deadline?: Duration.DurationInput
  /** The stage is exhausted once its snoozes would add up to more. Default 24 hours. */
  readonly maxSnooze?: Duration.DurationInput
}

/** @internal Throws if a value is out of range. */
export const make = (options: Options = {}): RetryPolicy =>
  checkFields("a retry policy", RetryPolicy, {
    maxAttempts: options.maxAttempts ?? 5,
    backoff: options.backoff ?? "exponential",
    delayMs: millisOf(options.delay ?? "1 second"),
    maxDelayMs: millisOf(options.maxDelay ?? "1 hour"),
    jitter: options.jitter ?? 0.2,
    deadlineMs: millisOf(options.deadline ?? "15 minutes"),
    maxSnoozeMs: millisOf(options.maxSnooze ?? "24 hours")
  })

/** @internal The wait after failure number `failures`. `chance` is in [0, 1). Jitter follows the cap, so capped waits spread too. */
export const delayMs = (policy: RetryPolicy, failures: number, chance: number): number => {
  const factor = { exponential: 2 ** Math.min(failures - 1, 60), linear: failures, constant: 1 }[policy.backoff]
  return Math.round(Math.min(policy.delayMs * factor, policy.maxDelayMs) * (1 - policy.jitter * chance))
}
