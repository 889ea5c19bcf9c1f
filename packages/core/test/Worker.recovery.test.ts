import { describe, expect } from "@effect/vitest"
import { Effect, Schema, TestClock } from "effect"
import { eventually, until } from "../../../test/support/time.js"
import { range, single, test } from "./support.js"

const ONCE = { retry: { maxAttempts: 1 } }
const SLOW_POLL = { pollInterval: "1 hour" } as const
const firstHangs = single(({ attempt }) => (attempt === 1 ? Effect.never : Effect.void), ONCE)

describe("leases", () => {
  test("a long job runs once while its worker lives", function* ({ open, outcomes, start, work }) {
    const workflow = single(() => Effect.sleep("45 seconds"))
    const id = yield* start(workflow)
    yield* work(workflow, SLOW_POLL)
    yield* (yield* open()).work(workflow, SLOW_POLL)
    yield* TestClock.adjust("45 seconds")
    expect(yield* outcomes(id)).toEqual(["succeeded"])
  })

  test("a dead worker's jobs run again within 15 seconds", function* ({ attempts, link, open, start, work }) {
    const id = yield* start(firstHangs)
    yield* work(firstHangs)
    yield* TestClock.adjust(1)
    // The worst case: it has only just renewed.
    link.freeze()
    yield* (yield* open()).work(firstHangs)
    yield* TestClock.adjust("15 seconds")
    const all = yield* attempts(id)
    expect(all).toMatchObject([
      { attempt: 1, outcome: "worker_lost" },
      { attempt: 2, outcome: "succeeded" }
    ])
    expect(all[1].startedAt).toBeGreaterThanOrEqual(10_000)
  })

  test("more lost jobs than a page are all rescued at once", function* ({ link, open, reader, start, work }) {
    const options = { queues: { default: 510 }, ...SLOW_POLL }
    yield* Effect.forEach(range(510), (n) => start(firstHangs, n), { concurrency: "unbounded" })
    yield* work(firstHangs, options)
    yield* eventually(() => link.exchanges.length > 0)
    link.freeze()
    yield* TestClock.adjust("11 seconds")
    yield* (yield* open()).work(firstHangs, options)
    yield* until(reader.runs({ states: ["active"], limit: 1 }), ({ length }) => length === 0)
    expect(yield* reader.runs({ states: ["completed"] })).toHaveLength(510)
  })

  test("a worker that cannot renew interrupts its jobs before anyone may take them, at no cost", function* (given) {
    const id = yield* given.start(firstHangs)
    yield* given.work(firstHangs)
    yield* TestClock.adjust(1)
    given.link.freeze()
    yield* TestClock.adjust("20 seconds")
    given.link.mend()
    yield* TestClock.adjust("2 seconds")
    expect(yield* given.attempts(id)).toMatchObject([
      { outcome: "interrupted", reason: "lease_lapsed", durationMs: 10_000 },
      { outcome: "succeeded" }
    ])
  })

  test("a worker that wakes after a rescue changes nothing, and starts afresh", function* ({ engine, ...given }) {
    const workflow = single(({ attempt }) => Effect.delay(Effect.succeed(attempt), 5), { output: Schema.Number })
    const id = yield* given.start(workflow)
    yield* given.work(workflow)
    yield* TestClock.adjust(1)
    given.link.freeze()
    yield* Effect.scoped(Effect.zipRight((yield* given.open()).work(workflow), TestClock.adjust("13 seconds")))
    const before = yield* engine.get(id)
    expect(before.results).toEqual({ a: 2 })

    given.link.mend()
    const later = yield* given.start(workflow)
    yield* TestClock.adjust(10)
    expect([yield* engine.get(id), yield* given.outcomes(later)]).toEqual([before, ["succeeded"]])
    expect(given.logs).toEqual([expect.stringContaining("starting afresh")])
  })

  test("a job that has lost two workers runs alone", function* ({ engine, open, outcomes, start, work }) {
    const log: Array<string> = []
    const say = (line: string) => Effect.sync(() => log.push(line))
    const workflow = single(({ attempt, input }) =>
      input === 0 && attempt < 3
        ? Effect.never
        : Effect.all([say(`${input} begins`), Effect.sleep(input === 1 ? 13_000 : 100), say(`${input} ends`)])
    )
    const suspect = yield* start(workflow, 0)
    for (const wait of [11_000, 0]) {
      const victim = yield* open()
      yield* victim.work(workflow, SLOW_POLL)
      yield* TestClock.adjust(1)
      victim.link.freeze()
      yield* TestClock.adjust(wait)
    }
    yield* start(workflow, 1)
    yield* work(workflow)
    yield* TestClock.adjust(12_500)
    yield* start(workflow, 2)
    yield* TestClock.adjust(550)
    yield* start(workflow, 3)
    yield* TestClock.adjust(1000)
    yield* engine.idle({})
    expect(log.slice(0, 6)).toEqual(["1 begins", "1 ends", "0 begins", "0 ends", "2 begins", "3 begins"])
    expect(yield* outcomes(suspect)).toEqual(["worker_lost worker_lost", "worker_lost worker_lost", "succeeded"])
  })
})

describe("an outage", () => {
  test("is ridden out with two lines of log, and what finished meanwhile is kept", function* ({ logs, ...given }) {
    const workflow = single(() => Effect.sleep(5), ONCE)
    const id = yield* given.start(workflow)
    yield* given.work(workflow, SLOW_POLL)
    yield* TestClock.adjust(1)
    given.link.cut()
    yield* TestClock.adjust("1 minute")
    given.link.mend()
    yield* TestClock.adjust("2 seconds")
    expect(yield* given.outcomes(id)).toEqual(["succeeded"])
    expect(logs).toEqual([expect.stringMatching(/^WARN .*connection reset/), "INFO The database is back."])
  })

  test("leaves the other workers one period in which to renew", function* ({ open, outcomes, start }) {
    const [holder, other] = [yield* open(), yield* open()]
    const id = yield* start(firstHangs)
    for (const { work } of [holder, other]) yield* Effect.zipRight(work(firstHangs, SLOW_POLL), TestClock.adjust(1))
    for (const { link } of [holder, other]) link.cut()
    yield* TestClock.adjust("12 seconds")
    for (const { link } of [other, holder])
      yield* Effect.zipRight(Effect.sync(link.mend), TestClock.adjust("5 seconds"))
    expect(yield* outcomes(id)).toEqual(["interrupted lease_lapsed", "succeeded"])
  })

  const losses = {
    claims: (_, reply) => reply.claims?.length > 0,
    "a result and its successor's claim": ({ changes }, reply) => changes.length > 0 && reply.claims?.length > 0,
    "the last result": ({ changes }) => changes[0]?.runs[0]?.run.state === "completed"
  }
  for (const [what, matches] of Object.entries(losses)) {
    test(`that loses the reply with ${what} makes nothing run twice, or never`, function* ({ link, ...given }) {
      const calls: Array<string> = []
      const call = (name: string) => () => Effect.sync(() => void calls.push(name))
      const workflow = single(call("a")).stage("b", { after: ["a"], run: call("b") })
      const id = yield* given.start(workflow)
      link.loseReply(matches)
      yield* given.work(workflow)
      yield* TestClock.adjust(100)
      expect([link.repliesLost(), calls, yield* given.outcomes(id)]).toEqual([
        1,
        ["a", "b"],
        ["succeeded", "succeeded"]
      ])
    })
  }
})
