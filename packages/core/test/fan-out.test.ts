import { describe, expect } from "@effect/vitest"
import { Cancel, Discard, Retry, Workflow } from "docflow"
import { Effect, Schema, TestClock } from "effect"
import { onMemory as test } from "../../../test/support/jobs.js"
import { range } from "./support.js"

const broken = new Discard({ fault: "environment", reason: "broken" })

/** Squares each number below its input, and lists the squares. */
const squares = (before = (_attempt) => Effect.void, options = {}) =>
  Workflow.make("squares", { input: Schema.Number })
    .fanOut("square", {
      item: Schema.Number,
      output: Schema.Number,
      items: ({ input }) => Effect.succeed(range(input)),
      run: (attempt) => Effect.as(before(attempt), attempt.item ** 2),
      ...options
    })
    .stage("list", {
      after: ["square"],
      output: Schema.String,
      run: ({ results }) => Effect.succeed(`${results.square}`)
    })

describe("a fan-out", () => {
  test("lists its items from earlier results, and joins their outputs in the items' order", function* (given) {
    const { engine, start, work } = given
    const workflow = Workflow.make("flow", { input: Schema.String })
      .stage("count", { output: Schema.Number, run: () => Effect.succeed(3) })
      .fanOut("each", {
        after: ["count"],
        item: Schema.Date,
        output: Schema.Tuple(Schema.String, Schema.BigInt),
        items: ({ results }) => Effect.succeed(range(results.count).map((n) => new Date(30 - 10 * n))),
        run: ({ index, input, item }) => Effect.delay(Effect.succeed([input + index, BigInt(+item)]), +item)
      })
      .fanOut("again", {
        after: ["each"],
        item: Schema.NullOr(Schema.String),
        items: ({ results }) => Effect.succeed([null, results.each[0][0]]),
        run: () => Effect.void
      })
    const run = yield* start(workflow, "page ")
    yield* work([workflow])
    yield* TestClock.adjust(20)
    expect((yield* engine.get(run)).run.stages[1].items).toEqual({ total: 3, done: 2, failed: 0 })
    yield* TestClock.adjust(10)
    const each = [30n, 20n, 10n].map((ms, index) => [`page ${index}`, ms])
    expect(yield* engine.result(workflow, run)).toEqual({ count: 3, each, again: [undefined, undefined] })
  })

  test("gives each item its own attempts", function* ({ engine, start, work }) {
    const flaky = ({ attempt }) => (attempt === 1 ? new Retry({ reason: "once" }) : Effect.void)
    const workflow = squares(flaky, { retry: { maxAttempts: 2 } })
    const run = yield* start(workflow, 4)
    yield* work([workflow])
    yield* TestClock.adjust("1 second")
    expect((yield* engine.result(workflow, run)).list).toBe("0,1,4,9")
  })

  test("with failed items finishes the rest, and a retry redoes only those", function* (given) {
    const { attempts, engine, reader, start, work } = given
    const workflow = squares(({ attempt, item }) => (attempt <= item && item < 3 ? broken : Effect.sleep(10)))
    const run = yield* start(workflow, 15)
    yield* work([workflow])
    for (const failed of [2, 1]) {
      yield* TestClock.adjust("5 seconds")
      expect((yield* engine.get(run)).run).toMatchObject({
        state: "failed",
        reason: "broken",
        stages: [{ items: { total: 15, done: 15 - failed, failed } }, { state: "waiting" }]
      })
      yield* engine.retry(run)
    }
    yield* TestClock.adjust(10)
    expect((yield* engine.result(workflow, run)).square).toEqual(range(15).map((n) => n * n))
    const redone = (yield* attempts(run)).filter(({ attempt }) => attempt > 1)
    expect(redone.map(({ item }) => item).sort()).toEqual([2, 3, 3])
    expect((yield* reader.ledger([run])).filter(({ entry }) => entry.event === "failed")).toHaveLength(2)
  })

  const stops = {
    "an item's rejection": [new Discard({ fault: "input", reason: "bad" }), "rejected"],
    "an item's cancel": [new Cancel({ reason: "unwanted" }), "cancelled"],
    "an operator's cancel": [Effect.never, "cancelled"]
  }
  for (const [name, [ending, state]] of Object.entries(stops)) {
    test(`stops at ${name}: failed, running and waiting items alike`, function* (given) {
      const { attempts, engine, reader, start, stateOf, store, work } = given
      const workflow = squares(({ item }) => [broken, Effect.delay(ending, 10)][item] ?? Effect.never)
      const run = yield* start(workflow, 20)
      yield* work([workflow], { queues: { default: 3 } })
      yield* TestClock.adjust(10)
      if (ending === Effect.never) yield* engine.cancel(run)
      yield* TestClock.adjust("2 seconds")
      expect([yield* stateOf(run), yield* reader.queues]).toEqual([state, []])
      expect((yield* attempts(run)).map(({ item = 0 }) => item).sort()).toEqual([0, 1, 2, 3, 4])
      // A run that still had a job, even a parked one, would stay.
      yield* given.stopAll
      yield* TestClock.adjust("7 days")
      expect(yield* store.prune(1)).toBe(1)
    })
  }

  test("that was a plain stage when it ran, or the reverse, fails its successor", function* (given) {
    const { engine, start, stopAll, work } = given
    const base = Workflow.make("flow", { input: Schema.Number })
    const one = { output: Schema.Number, run: () => Effect.succeed(1) }
    const versions = [
      base.stage("a", one),
      base.fanOut("a", { ...one, item: Schema.Number, items: () => Effect.succeed([1]) })
    ].map((version) => version.stage("b", { after: ["a"], queue: "later", run: () => Effect.void }))
    for (const [before, after] of [versions, versions.toReversed()]) {
      const run = yield* start(before)
      yield* work([before], { queues: { default: 1 } })
      yield* work([after], { queues: { later: 1 } })
      expect((yield* engine.wait(run)).run).toMatchObject({ state: "failed", reason: "undecodable_input" })
      yield* stopAll
    }
  })

  test("tells a failure hook which item failed", function* ({ engine, start, work }) {
    const failures: Array<unknown> = []
    const onFailure = { run: (failure) => Effect.sync(() => failures.push(failure)) }
    const workflow = Workflow.make("flow", { input: Schema.Number, onFailure }).fanOut("each", {
      item: Schema.String,
      items: () => Effect.succeed(["fine", "bad"]),
      run: ({ item }) => (item === "bad" ? broken : Effect.void)
    })
    yield* start(workflow)
    yield* work([workflow])
    yield* engine.idle({})
    expect(failures).toMatchObject([{ stage: "each", item: 2, final: true }])
  })

  test("whose list is too long or does not fit fails with the reason, and starts no item", function* (given) {
    const { engine, reader, start, work } = given
    const lists = [range(100_001).map(String), Array(200).fill("x".repeat(200_000)), ["a", 1]]
    const workflow = squares(undefined, { item: Schema.String, items: ({ input }) => Effect.succeed(lists[input]) })
    yield* work([workflow])
    const ended = yield* Effect.forEach(range(3), (n) => Effect.flatMap(start(workflow, n), engine.wait))
    expect(ended.map(({ run }) => run.reason)).toEqual(["too_many_items", "too_many_items", "invalid_output"])
    expect(yield* reader.queues).toEqual([])
  })
})

test("items that yield let a later run's first item go ahead", function* ({ start, work }) {
  const order = []
  const flow = Workflow.make("flow", { input: Schema.String, concurrency: { default: 1 } }).fanOut("each", {
    yields: true,
    item: Schema.Number,
    items: ({ input }) => Effect.succeed(input === "long" ? [1, 2, 3] : [1]),
    run: ({ input, item }) => Effect.sync(() => void order.push(`${input} ${item}`))
  })
  yield* Effect.forEach(["long", "short"], (input) => start(flow, input))
  yield* work([flow])
  yield* TestClock.adjust("1 second")
  expect(order).toEqual(["long 1", "short 1", "long 2", "long 3"])
})
