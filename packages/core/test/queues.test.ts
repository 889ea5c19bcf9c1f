import { describe, expect } from "@effect/vitest"
import { Job, Retry, Snooze } from "docflow"
import { Effect, Schema, TestClock } from "effect"
import { memoryDatabase } from "../../../test/support/backends.js"
import { makeEngines, numbered, onMemory as test } from "../../../test/support/jobs.js"
import { scenarios } from "../../../test/support/scenario.js"
import { range } from "./support.js"

/** So that only a hint or the worker's own timer can explain a start. */
const NO_POLLS = { pollInterval: "1 day" }

/** A job that takes `ms`, and the times at which its attempts began: all of them, or one tenant's. */
const timed = (ms: number, ending = (_n: number, _context) => Effect.void) => {
  const starts: Array<{ at: number; tenant?: string }> = []
  const job = numbered((n, context) =>
    Effect.flatMap(TestClock.currentTimeMillis, (at) => {
      starts.push({ at, tenant: context.tenant })
      return Effect.zipRight(Effect.sleep(ms), ending(n, context))
    })
  )
  const times = (only?: string) => starts.filter(({ tenant }) => !only || tenant === only).map(({ at }) => at)
  return { job, starts, times }
}
const many = (count: number, tenant?: string) => range(count).map((input) => ({ input, tenant }))

describe("a queue's settings reach every worker", () => {
  test("a pause lets running jobs finish, binds a later worker, and ends at once", function* (given) {
    const { engine, ids, open, steer, work } = given
    const { job, times } = timed(100)
    yield* engine.startMany(job, many(4))
    yield* work([job], { ...NO_POLLS, queues: { default: 2 } })
    yield* TestClock.adjust(50)
    yield* steer("default", { paused: true })
    yield* (yield* open).work([job], NO_POLLS)
    yield* TestClock.adjust(4950)
    expect(yield* ids({ states: ["completed"] })).toHaveLength(2)
    yield* steer("default", {})
    yield* TestClock.adjust(100)
    expect(times()).toEqual([0, 0, 5000, 5000])
  })

  test("a scale raises or lowers each worker's concurrency until it is removed", function* (given) {
    const { engine, open, steer } = given
    const { job, times } = timed(100)
    yield* engine.startMany(job, many(40))
    for (const _ of range(2)) yield* (yield* open).work([job], { ...NO_POLLS, queues: { default: 2 } })
    yield* TestClock.adjust(50)
    for (const settings of [{ scale: 5 }, { scale: 1 }, {}]) {
      yield* steer("default", settings)
      yield* TestClock.adjust(10)
      if (settings.scale === 1) yield* TestClock.adjust(100)
    }
    const counts = [0, 50, 100, 150, 170].map((at) => times().filter((time) => time === at).length)
    expect([counts, times().length]).toEqual([[4, 6, 0, 2, 2], 14])
  })

  test("a shared concurrency is used in full, and never exceeded", function* ({ engine, open, steer }) {
    const { job, times } = timed(100)
    yield* steer("default", { concurrency: 3 })
    yield* engine.startMany(job, many(8))
    for (const _ of range(3)) yield* (yield* open).work([job], { ...NO_POLLS, queues: { default: 2 } })
    yield* TestClock.adjust(1000)
    expect(times()).toEqual([0, 0, 0, 100, 100, 100, 200, 200])
  })

  test("a rate counts retries, and lets jobs through as its window moves", function* ({ engine, open, steer }) {
    const { job, times } = timed(0, (n, { attempt }) => (n + attempt === 1 ? new Retry({ reason: "r" }) : Effect.void))
    yield* steer("default", { rate: { count: 2, perMs: 1500 } })
    yield* engine.startMany(job, many(5))
    for (const _ of range(2)) yield* (yield* open).work([job], NO_POLLS)
    yield* TestClock.adjust(5000)
    expect(times()).toEqual([0, 0, 1500, 1500, 3000, 3000])
  })

  for (const settings of [{ concurrency: 2 }, { rate: { count: 2, perMs: 1000 } }, { tenantConcurrency: 1 }]) {
    test(`a full ${Object.keys(settings)} does not starve a job that must run alone`, function* (given) {
      const { claimAndDie, engine, start, stateOf, steer, work } = given
      const { job } = timed(1000)
      const suspect = yield* start(job)
      for (const _ of range(2)) yield* claimAndDie(job)
      yield* steer("default", settings)
      yield* engine.startMany(job, many(50))
      yield* work([job])
      yield* TestClock.adjust("3 seconds")
      expect(yield* stateOf(suspect)).toBe("completed")
    })
  }

  test("a tenant at its limit holds up no other", function* ({ engine, steer, work }) {
    const { job, times } = timed(100)
    yield* steer("default", { tenantConcurrency: 1, tenantRate: { count: 2, perMs: 1000 } })
    yield* engine.startMany(job, many(50, "a"))
    yield* work([job], NO_POLLS)
    yield* TestClock.adjust(250)
    yield* engine.startMany(job, many(3, "b"))
    yield* TestClock.adjust(1250)
    expect([times("a"), times("b")]).toEqual([
      [0, 100, 1000, 1100],
      [250, 350, 1250]
    ])
  })

  test("in a fair queue tenants take turns, however late they come", function* ({ engine, steer, work }) {
    const { job, starts } = timed(10)
    yield* steer("default", { fair: true })
    yield* engine.startMany(job, [...many(6, "a"), ...many(3, "b"), ...many(1, "c"), ...many(2)])
    yield* work([job], { ...NO_POLLS, queues: { default: 1 } })
    yield* TestClock.adjust(200)
    expect(starts.map(({ tenant = "-" }) => tenant).join("")).toBe("abc-ab-abaaa")
  })
})

describe("a snooze", () => {
  const expectations = [
    ["with no hold delays only its own job", undefined, "a", { a: [0, 100, 3000], b: [100] }],
    ["that holds the tenant delays that tenant's jobs", "tenant", "a", { a: [0, 3000, 3000], b: [100] }],
    ["that holds the queue delays all its jobs", "queue", "a", { a: [0, 3000, 3000], b: [3000] }],
    ["that holds the tenant of a job with none holds the queue", "tenant", undefined, { a: [3000], b: [3000] }]
  ] as const
  for (const [name, hold, tenant, expected] of expectations) {
    test(`${name}, which resume by themselves`, function* ({ engine, open, start, work }) {
      const snooze = new Snooze({ reason: "rate_limited", delay: "3 seconds", hold })
      const { job, times } = timed(0, (n, { attempt }) => (n === 1 && attempt === 1 ? snooze : Effect.void))
      yield* start(job, 1, { tenant })
      yield* work([job], NO_POLLS)
      yield* TestClock.adjust(100)
      yield* (yield* open).work([job], NO_POLLS)
      yield* engine.startMany(job, [...many(1, "a"), ...many(1, "b")])
      yield* TestClock.adjust("5 seconds")
      expect({ a: times("a"), b: times("b") }).toEqual(expected)
    })
  }

  test("past the job's bound fails it, and holds nothing", function* ({ engine, reader, start, work }) {
    const job = numbered(() => new Snooze({ reason: "rate_limited", delay: "25 hours", hold: "queue" }))
    yield* work([job])
    expect([(yield* engine.wait(yield* start(job))).run.state, yield* reader.queues]).toEqual(["failed", []])
  })
})

describe("while jobs flood into one queue", () => {
  /** A claim takes 10 ms, so that a worker's two calls overlap. */
  const distant = Effect.map(memoryDatabase, (database) => ({
    ...database,
    connect: Effect.map(database.connect, ({ reader, store }) => ({
      reader,
      store: { ...store, exchange: (request) => Effect.delay(store.exchange(request), 10) }
    }))
  }))
  const test = scenarios(Effect.flatMap(distant, makeEngines))

  for (const [concurrency, settings] of [
    [1, { fair: true }],
    [10, { scale: 2 }]
  ] as const) {
    test(`another that has the setting ${Object.keys(settings)} is still served`, function* (given) {
      const { engine, ids, start, stateOf, steer, work } = given
      const bulk = numbered(undefined, { concurrency: 200 })
      const mail = Job.make("mail", { args: Schema.Number, queue: "mail", concurrency, run: () => Effect.void })
      yield* steer("mail", settings)
      yield* engine.startMany(bulk, many(1400))
      yield* work([bulk, mail], NO_POLLS)
      yield* TestClock.adjust(25)
      const run = yield* start(mail)
      yield* TestClock.adjust(40)
      expect([yield* stateOf(run), (yield* ids({ states: ["active"] })).length > 0]).toEqual(["completed", true])
    })
  }
})
