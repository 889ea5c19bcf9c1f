import { AssertionError } from "node:assert"
import { expect, it } from "@effect/vitest"
import { Job, Retry, Workflow } from "docflow"
import { Enqueued, TestHandler, TestWorker } from "docflow/testing"
import { Cause, Effect, Schema } from "effect"
import { start, test } from "./support.js"

const mail = Job.make("mail", {
  args: Schema.Struct({ to: Schema.Struct({ name: Schema.String, ids: Schema.Array(Schema.Int) }), on: Schema.Date }),
  output: Schema.NonEmptyString,
  run: ({ to }, { attempt, note }) =>
    attempt > 1 ? new Retry({ reason: "late" }) : Effect.as(note({ sent: true }), to.name)
})
const ann = { to: { name: "ann", ids: [1, 2] }, on: new Date(5) }
const bob = { to: { name: "bob", ids: [] }, on: new Date(6) }
const both = Effect.all([
  start(mail, ann, { tenant: "t", tags: ["x", "y"], priority: 3, delay: "1 hour" }),
  start(mail, bob)
])
const defectOf = (effect) => Effect.map(Effect.flip(Effect.sandbox(effect)), Cause.squash)

test("matches on each field", function* () {
  yield* both
  const cases = [
    [{}, "ann bob"],
    [{ args: { to: { name: "bob" } } }, "bob"],
    [{ args: { on: new Date(5) } }, "ann"],
    [{ args: { to: { ids: [1, 2] } } }, "ann"],
    [{ args: { to: { ids: [1] } } }, ""],
    [{ tenant: "t" }, "ann"],
    [{ tag: "y" }, "ann"],
    [{ priority: 0 }, "bob"],
    [{ delay: "1 hour" }, "ann"],
    [{ runAt: new Date(3_600_000) }, "ann"],
    [{ tenant: "t", priority: 0 }, ""],
    [{ states: ["completed"] }, ""]
  ]
  for (const [match, names] of cases) {
    expect([match, (yield* Enqueued.list(mail, match)).map(({ args }) => args.to.name).join(" ")]).toEqual([
      match,
      names
    ])
  }
})

test("lists what is there when an assertion fails", function* () {
  expect((yield* defectOf(Enqueued.assert(mail))).message).toContain("There is no run of mail.")
  yield* Effect.zipRight(both, TestWorker.drain([mail], { within: 0 }))
  expect(yield* Enqueued.assert(mail, { count: 1 })).toMatchObject([{ args: ann }])
  yield* Enqueued.refute(mail, { args: bob })
  const error = yield* defectOf(Enqueued.assert(mail, { tag: "z" }))
  expect(error).toBeInstanceOf(AssertionError)
  expect(error.message.split("\n")).toEqual([
    "Expected at least 1 queued or running mail to match { tag: 'z' }, and found 0. The runs of mail are:",
    "  queued { to: { name: 'ann', ids: [ 1, 2 ] }, on: 1970-01-01T00:00:00.005Z }, tenant 't', tags [ 'x', 'y' ], priority 3, due 1970-01-01T01:00:00.000Z",
    "  completed { to: { name: 'bob', ids: [] }, on: 1970-01-01T00:00:00.006Z }"
  ])
  expect((yield* defectOf(Enqueued.refute(mail))).message).toMatch(/^Expected 0 .* found 1\./)
  expect((yield* defectOf(Enqueued.assert(mail, { count: 2 }))).message).toMatch(/^Expected 2 .* found 1\./)
})

it.effect("runs a job's handler with no Layer, and checks both its schemas", () =>
  Effect.gen(function* () {
    const notes = []
    expect(yield* TestHandler.job(mail, ann, { note: (note) => Effect.sync(() => notes.push(note)) })).toBe("ann")
    expect(notes).toEqual([{ sent: true }])
    expect((yield* Effect.flip(TestHandler.job(mail, ann, { attempt: 2 }))).reason).toBe("late")
    const refusal = (to) => Effect.map(defectOf(TestHandler.job(mail, { ...ann, to })), ({ message }) => message)
    expect(yield* refusal({ name: "a", ids: [0.5] })).toContain("Expected an integer")
    expect(yield* refusal({ name: "", ids: [] })).toContain("Expected a non empty string")
  })
)

it.effect("runs one stage, or all the items of a fan-out", () =>
  Effect.gen(function* () {
    const flow = Workflow.make("flow", { input: Schema.Number })
      .fanOut("each", {
        item: Schema.Number,
        output: Schema.Number,
        items: ({ input }) => Effect.succeed([input, input * 2]),
        run: ({ index, item }) => Effect.succeed(item + index)
      })
      .stage("count", {
        after: ["each"],
        output: Schema.Number,
        run: ({ results }) => Effect.succeed(results.each.length)
      })
    expect(yield* TestHandler.stage(flow, "each", { input: 10 })).toEqual([10, 21])
    expect(yield* TestHandler.stage(flow, "count", { input: 0, results: { each: [1, 1, 1] } })).toBe(3)
    expect((yield* defectOf(TestHandler.stage(flow, "count", { input: 0 }))).message).toContain("result of each")
  })
)

it.effect("a stage is called without the result of an optional stage, as in a run that lacks it", () =>
  Effect.gen(function* () {
    const flow = Workflow.make("flow", { input: Schema.Number })
      .stage("extra", { optional: true, output: Schema.Number, run: () => Effect.succeed(1) })
      .stage("last", { after: ["extra"], output: Schema.Number, run: (a) => Effect.succeed(a.results.extra ?? -1) })
    expect(yield* TestHandler.stage(flow, "last", { input: 0 })).toBe(-1)
  })
)
