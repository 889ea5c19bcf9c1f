import { describe, expect } from "@effect/vitest"
import { Store } from "docflow"
import { Effect, TestClock } from "effect"
import { single, test } from "./support.js"

const flow = single(() => Effect.void)
const isStart = ({ changes }) => changes.some(({ runs }) => runs.some(({ expected }) => expected === 0))
const idle = TestClock.adjust(10)

describe("a start beside an idle worker", () => {
  test("goes in the worker's call, and a repeated key is still known", function* ({ engine, link, outcomes, work }) {
    yield* work(flow)
    yield* idle
    const { run } = yield* engine.start(flow, 1, { key: "k" })
    yield* idle
    expect([link.exchanges.filter(isStart).length, yield* outcomes(run)]).toEqual([1, ["succeeded"]])
    expect(yield* engine.start(flow, 1, { key: "k" })).toEqual({ run, created: false })
  })

  test("runs once though that call's reply is lost", function* ({ engine, link, outcomes, reader, work }) {
    yield* work(flow)
    yield* idle
    link.loseReply(isStart)
    const { created, run } = yield* engine.start(flow, 1)
    yield* TestClock.adjust(1000)
    expect([link.repliesLost(), created, yield* outcomes(run)]).toEqual([1, true, ["succeeded"]])
    expect(yield* reader.runs({})).toHaveLength(1)
  })

  test("goes the usual way if that call is blocked", function* ({ logs, open, outcomes }) {
    const busy = new Store.StoreError({ reason: "busy", message: "lock timeout" })
    const { start, work } = yield* open((inner) => ({
      ...inner,
      exchange: (request) => (isStart(request) ? Effect.fail(busy) : inner.exchange(request))
    }))
    yield* work(flow)
    yield* idle
    const run = yield* start(flow)
    yield* idle
    expect([yield* outcomes(run), logs]).toEqual([["succeeded"], []])
  })
})
