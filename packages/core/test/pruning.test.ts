import { expect } from "@effect/vitest"
import { Discard, Retry, Snooze, Workflow } from "docflow"
import { Effect, Schema, TestClock } from "effect"
import { numbered, onMemory as test } from "../../../test/support/jobs.js"
import { range } from "./support.js"

const BRIEFLY = { retain: "1 minute" }
/** Few heartbeats and polls, so that moving the clock is quick. */
const PATIENT = { lease: "1 day", pollInterval: "1 minute" }

test("a worker prunes by itself, and never a live run or a failed one", function* ({ engine, ids, start, work }) {
  const endings = [
    Effect.never,
    new Retry({ reason: "later" }),
    new Discard({ fault: "environment", reason: "broken" }),
    new Discard({ fault: "input", reason: "bad" }),
    Effect.void
  ]
  const job = numbered((n) => endings[n], { ...BRIEFLY, retry: { delay: "1 hour" } })
  const [running, retrying, failed, rejected, completed] = yield* Effect.forEach(range(5), (n) => start(job, n))
  const [scheduled, cancelled] = yield* Effect.forEach(range(2), () => start(job, 4, { delay: "1 day" }))
  yield* engine.cancel(cancelled)
  yield* work([job], PATIENT)
  yield* TestClock.adjust("59 seconds")
  expect(yield* ids()).toEqual([running, retrying, failed, rejected, completed, scheduled, cancelled])
  yield* TestClock.adjust("5 minutes")
  expect(yield* ids()).toEqual([running, retrying, failed, scheduled])
  expect((yield* Effect.flip(engine.result(job, completed))).message).toContain("pruned")

  yield* engine.cancel(failed)
  yield* TestClock.adjust("90 seconds")
  expect(yield* ids()).toEqual([running, retrying, scheduled])
})

test("a run is kept for 7 days, or for as long as it holds its key, or for ever", function* (given) {
  const { engine, ids, reader, start, stopAll, store, work } = given
  const job = numbered()
  const kept = Workflow.make("kept", { input: Schema.Number, retain: "forever" }).stage("a", { run: () => Effect.void })
  const month = { key: "month", states: ["completed"], period: "30 days" }
  const options = [{}, { unique: { key: "default" } }, { unique: month }, { key: "once" }]
  const runs = [...(yield* Effect.forEach(options, (option) => start(job, 0, option))), yield* start(kept)]
  yield* work([job, kept])
  yield* engine.idle({})
  yield* stopAll
  const leftAt = (ms: number) => TestClock.setTime(ms).pipe(Effect.andThen(store.prune(100)), Effect.andThen(ids()))
  const DAY = 86_400_000
  expect(yield* leftAt(7 * DAY - 1)).toEqual(runs)
  expect(yield* leftAt(7 * DAY)).toEqual(runs.slice(2))
  expect(yield* leftAt(30 * DAY - 1)).toEqual(runs.slice(2))
  expect(yield* leftAt(4000 * DAY)).toEqual(runs.slice(3))
  expect((yield* reader.records({ kind: "key:count" })).map(({ key }) => key)).toEqual(["once"])
  expect(yield* engine.start(job, 0, { key: "once" })).toEqual({ run: runs[3], created: false })
})

test("pruning a key's former holder leaves the key with the present one", function* ({ engine, ids, start, store }) {
  const job = numbered(undefined, BRIEFLY)
  const options = { unique: { key: "k" } }
  yield* engine.cancel(yield* start(job, 0, options))
  const present = yield* start(job, 0, options)
  yield* TestClock.adjust("1 minute")
  expect([yield* store.prune(10), yield* start(job, 0, options), yield* ids()]).toEqual([1, present, [present]])
})

test("a backlog is pruned batch after batch, without waiting for the next round", function* ({ engine, ids, work }) {
  const empty = Workflow.make("empty", { input: Schema.Number, ...BRIEFLY })
  yield* engine.startMany(
    empty,
    range(1200).map((input) => ({ input }))
  )
  yield* work([numbered()], PATIENT)
  yield* TestClock.adjust("1 minute")
  expect(yield* ids()).toHaveLength(700)
  yield* TestClock.adjust("1 second")
  expect(yield* ids()).toEqual([])
})

test("a finished stage's result outlasts a sibling that snoozes past the retention", function* (given) {
  const { engine, ids, start, work } = given
  const workflow = Workflow.make("flow", { input: Schema.Number, ...BRIEFLY })
    .stage("preview", {
      run: ({ attempt }) => (attempt === 1 ? new Snooze({ reason: "busy", delay: "10 minutes" }) : Effect.void)
    })
    .stage("metadata", { output: Schema.String, run: () => Effect.succeed("a title") })
    .stage("finalize", {
      after: ["preview", "metadata"],
      output: Schema.String,
      run: ({ results }) => Effect.succeed(`with ${results.metadata}`)
    })
  const brief = numbered(undefined, BRIEFLY)
  const [run] = [yield* start(workflow), yield* start(brief)]
  yield* work([workflow, brief], PATIENT)
  yield* TestClock.adjust("10 minutes")
  expect([yield* ids(), (yield* engine.result(workflow, run)).finalize]).toEqual([[run], "with a title"])
})
