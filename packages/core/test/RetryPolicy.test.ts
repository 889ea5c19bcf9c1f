import { RetryPolicy } from "docflow"
import { FastCheck as fc } from "effect"
import { expect, it } from "vitest"

const delays = (options: RetryPolicy.Options, chance = 0) =>
  [1, 2, 3, 4].map((failures) => RetryPolicy.delayMs(RetryPolicy.make(options), failures, chance))

it("has the documented defaults", () => {
  expect(RetryPolicy.make()).toEqual({
    ...{ maxAttempts: 5, backoff: "exponential", delayMs: 1000, maxDelayMs: 3_600_000, jitter: 0.2 },
    ...{ deadlineMs: 900_000, maxSnoozeMs: 86_400_000 }
  })
})

it("grows as its backoff says, up to the cap", () => {
  expect(delays({})).toEqual([1000, 2000, 4000, 8000])
  expect(delays({ backoff: "linear" })).toEqual([1000, 2000, 3000, 4000])
  expect(delays({ backoff: "constant", delay: 7 })).toEqual([7, 7, 7, 7])
  expect(delays({ maxDelay: "3 seconds" })).toEqual([1000, 2000, 3000, 3000])
})

it("spreads capped waits too", () => {
  expect(delays({ maxDelay: "3 seconds", jitter: 0.5 }, 0.5)).toEqual([750, 1500, 2250, 2250])
})

it("gives a whole number within the cap, after any number of failures", () => {
  const millis = fc.integer({ min: 0, max: 2 ** 31 - 1 })
  const share = fc.double({ min: 0, max: 1, maxExcluded: true, noNaN: true })
  const backoff = fc.constantFrom("exponential", "linear", "constant")
  const options = fc.record({ backoff, delay: millis, maxDelay: millis, jitter: share })
  const property = fc.property(options, fc.integer({ min: 1, max: 1_000_000 }), share, (given, failures, chance) => {
    const wait = RetryPolicy.delayMs(RetryPolicy.make(given), failures, chance)
    return Number.isInteger(wait) && wait >= 0 && wait <= given.maxDelay
  })
  fc.assert(property, { seed: 1, numRuns: 500 })
})

it.each([
  { maxAttempts: 0 },
  { maxAttempts: 1.5 },
  { jitter: 1.1 },
  { jitter: Number.NaN },
  { deadline: 0 },
  { delay: "5s" },
  { delay: Number.NaN },
  { maxDelay: Number.POSITIVE_INFINITY },
  { backoff: "fibonacci" }
])("refuses %o, naming the option", (options) => {
  expect(() => RetryPolicy.make(options)).toThrow(`The option ${Object.keys(options)[0]} of`)
})
