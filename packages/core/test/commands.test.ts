import { expect } from "@effect/vitest"
import { Discard, Engine, Model, Reader, Workflow } from "docflow"
import { Chunk, Effect, Fiber, Schema, Stream, TestClock } from "effect"
import { numbered, onMemory as test } from "../../../test/support/jobs.js"

const broken = new Discard({ fault: "environment", reason: "broken", message: "It broke." })
const run = () => Effect.void
const settle = TestClock.adjust("1 second")
const eventsOf = (engine, options?) =>
  Effect.map(Stream.runCollect(engine.events(options)), (all) => Chunk.toArray(all).map(({ entry }) => entry.event))
const begin = (engine, workflow, seed) =>
  Effect.gen(function* () {
    const id = engine.newId()
    const { guard, run } = yield* engine.begin(workflow, 0, { id, ...seed })
    return yield* engine.transact(() => Effect.succeed({ change: { guard, runs: [run] }, value: id }))
  })

test("a run whose two branches fail is one dead letter, and another after a retry", function* ({
  engine,
  start,
  work
}) {
  const letters = []
  const flow = Workflow.make("flow", {
    input: Schema.Number,
    onDeadLetter: { run: (letter) => Effect.sync(() => letters.push(letter)) }
  })
    .stage("a", { run: () => broken })
    .stage("b", { run: () => Effect.delay(broken, 100) })
  const id = yield* start(flow, 7)
  yield* work([flow])
  yield* settle
  expect(letters).toEqual([{ run: id, stage: "a", reason: "broken", message: "It broke.", input: 7 }])
  expect((yield* engine.get(id)).run.stages).toMatchObject([{ outcome: "discarded" }, { outcome: "discarded" }])
  yield* engine.retry(id)
  yield* settle
  expect(letters).toHaveLength(2)
})

test("a dismissed run can be retried, comes back if it fails, and is pruned if left", function* (given) {
  const { engine, ids, reader, start, work } = given
  const job = numbered(() => broken, { retain: "1 minute" })
  const id = yield* start(job)
  expect((yield* Effect.flip(engine.command(id, { _tag: "Dismiss" }))).message).toBe("it is not a dead letter")
  yield* work([job], { lease: "1 day", pollInterval: "1 minute" })
  yield* settle
  yield* engine.command(id, { _tag: "Dismiss", actor: "ops", message: "known" })
  expect(yield* ids({ dismissed: true, states: ["failed"] })).toEqual([id])
  expect((yield* reader.ledger([id])).at(-1).entry).toEqual({ event: "dismissed", actor: "ops", message: "known" })
  yield* engine.retry(id)
  yield* settle
  expect(yield* ids({ dismissed: false, states: ["failed"] })).toEqual([id])
  yield* engine.command(id, { _tag: "Dismiss" })
  yield* TestClock.adjust("3 minutes")
  expect(yield* ids()).toEqual([])
})

test("only a run that has lost its jobs is mended", function* ({ engine, start, stateOf, store, work }) {
  const job = numbered()
  const id = yield* start(job)
  expect((yield* Effect.flip(engine.command(id, { _tag: "Mend" }))).message).toBe("it has a job")
  const { run: stored } = yield* engine.get(id)
  const nothing = { settlements: [], hurry: [], jobs: [], results: [], ledger: [] }
  yield* store.commit([{ runs: [{ ...nothing, expected: 1, run: { ...stored, revision: 2 }, stop: true }] }])
  yield* work([job])
  yield* settle
  expect(yield* stateOf(id)).toBe("active")
  yield* engine.command(id, { _tag: "Mend" })
  yield* settle
  expect(yield* stateOf(id)).toBe("completed")
})

test("removing a run stops it, tells nobody, and waits for its worker", function* ({ engine, ids, start, work }) {
  const onStop = Workflow.make("alarm", { input: Model.Stopped }).stage("ring", { run })
  const flow = Workflow.make("flow", { input: Schema.Number, onStop }).stage("a", {
    run: () => Effect.onInterrupt(Effect.never, () => Effect.sleep(100))
  })
  const id = yield* start(flow)
  yield* work([flow])
  yield* settle
  expect(yield* engine.remove(id)).toBe(false)
  yield* settle
  expect(yield* eventsOf(engine)).toEqual([])
  expect([yield* engine.remove(id), yield* engine.remove(id), yield* ids()]).toEqual([true, true, []])
})

test("a run has an optional stage only if it asks, and keeps the order around it", function* ({ engine, start, work }) {
  const seen = []
  const flow = Workflow.make("flow", { input: Schema.Number })
    .stage("a", {
      output: Schema.Number,
      run: () =>
        Effect.delay(
          Effect.sync(() => seen.push("a")),
          10
        )
    })
    .fanOut("b", {
      optional: true,
      after: ["a"],
      item: Schema.Number,
      output: Schema.Number,
      items: ({ results }) => Effect.succeed([results.a]),
      run: ({ item }) => Effect.succeed(item)
    })
    .stage("c", { after: ["b"], run: ({ results }) => Effect.sync(() => void seen.push(results.b)) })
  yield* work([flow])
  const plain = yield* start(flow)
  yield* settle
  expect(seen.splice(0)).toEqual(["a", undefined])
  expect((yield* engine.get(plain)).run.stages.map(({ name }) => name)).toEqual(["a", "c"])
  yield* begin(engine, flow, { include: ["b"] })
  yield* settle
  expect(seen.splice(0)).toEqual(["a", [1]])
  yield* begin(engine, flow, { only: ["b", "c"], results: { a: 5 } })
  yield* begin(engine, flow, { only: ["c"], results: { b: [6] } })
  yield* settle
  expect(seen).toEqual([[6], [5]])
})

test("events are the ends of workflows, and not of jobs, hooks or quiet runs", function* ({ engine, start, work }) {
  const onStop = Workflow.make("alarm", { input: Model.Stopped }).stage("ring", { run })
  const flow = Workflow.make("flow", { input: Schema.Number, onStop }).stage("a", {
    run: ({ attempt }) => (attempt === 1 ? broken : Effect.void)
  })
  const job = numbered()
  const id = yield* start(flow, 0, { tenant: "t" })
  yield* start(job)
  yield* begin(engine, flow, { options: { quiet: true } })
  yield* work([flow, job])
  yield* settle
  const after = yield* engine.lastEvent
  const next = yield* Effect.fork(Stream.runHead(engine.events({ after, follow: true })))
  yield* settle
  yield* engine.retry(id)
  expect((yield* Fiber.join(next)).value).toMatchObject({ position: 2, run: id, entry: { event: "completed" } })
  expect(yield* eventsOf(engine)).toEqual(["failed", "completed"])
  expect(yield* eventsOf(engine, { tenant: "other" })).toEqual([])
  expect((yield* Effect.flip(eventsOf(engine, { after: -1 })))._tag).toBe("InvalidInput")
})

test("a worker says what it serves, and what it has done up to its shutdown", function* (given) {
  const { reader, start, stopAll, work } = given
  const job = numbered((n) => (n === 0 ? broken : Effect.void))
  yield* Effect.forEach([0, 1, 2], (n) => start(job, n))
  yield* TestClock.adjust(100)
  yield* work([job])
  yield* settle
  expect(yield* reader.workers).toMatchObject([{ queues: [{ queue: "default", kinds: ["count/run"], limit: 10 }] }])
  yield* stopAll
  expect(yield* reader.workers).toEqual([])
  expect(yield* reader.activity({ sinceMs: 3_600_000, stepMs: 60_000 })).toMatchObject([
    { queue: "default", attempts: 3, succeeded: 2, failed: 1, delayMs: 300 }
  ])
})

test("a wait for a run that is removed ends, though the waiter never saw it stop", function* ({
  engine,
  reader,
  start,
  store
}) {
  const id = yield* start(Workflow.make("flow", { input: Schema.Number }).stage("a", { run }), 0)
  const withoutHints = Reader.withStore({ reader, store: { ...store, subscribe: () => Effect.void } })
  const waiter = yield* Effect.provide(Engine.make, withoutHints)
  const waiting = yield* Effect.fork(Effect.either(waiter.wait(id)))
  yield* settle
  yield* engine.remove(id)
  yield* TestClock.adjust("6 seconds")
  expect(yield* Fiber.poll(waiting)).toMatchObject({ value: { value: { left: { _tag: "NotFound" } } } })
})
