import { describe, expect } from "@effect/vitest"
import { Cron, Discard, Job, Retry } from "docflow"
import { Effect, Schema, TestClock } from "effect"
import { numbered, onMemory as test } from "../../../test/support/jobs.js"
import { until } from "../../../test/support/time.js"

const Args = Schema.Struct({
  account: Schema.Number,
  filter: Schema.optional(Schema.Record({ key: Schema.String, value: Schema.Unknown })),
  note: Schema.optional(Schema.String)
})
const sync = (unique, name = "sync") => Job.make(name, { args: Args, unique, run: () => Effect.void })
const KEY = { unique: { key: "k" } }
const broken = new Discard({ fault: "environment", reason: "broken" })

describe("a unique key", () => {
  test("comes from the chosen arguments, in whatever order their keys are", function* ({ engine }) {
    const job = sync({ by: ["account", "filter"] })
    const inputs = [
      { account: 1, filter: { a: 1, b: { c: "\0", d: 2 } }, note: "first" },
      { account: 1, filter: { b: { d: 2, c: "\0" }, a: 1 }, note: "second" },
      { account: 1, filter: { a: "1", b: { c: "\0", d: 2 } } },
      { account: 1 },
      { account: 2 }
    ]
    const started = yield* Effect.forEach(inputs, (input) => engine.start(job, input))
    expect(started.map(({ created }) => created)).toEqual([true, false, true, true, true])
    expect((yield* engine.get(started[1].run)).run.input.note).toBe("first")
  })

  test("is not made from a field that neither the arguments nor their Schema has", function* ({ engine }) {
    const untyped = Job.make("untyped", { args: Schema.Unknown, unique: { by: ["acount"] }, run: () => Effect.void })
    const starts = [
      [sync({ by: ["account", "acount"] }), { account: 1 }],
      [untyped, { account: 1 }],
      [untyped, null]
    ]
    for (const [job, args] of starts) {
      const refusal = yield* Effect.flip(engine.start(job, args))
      expect(refusal).toMatchObject({ _tag: "InvalidInput", message: expect.stringContaining('unique by "acount"') })
      expect(() => Cron.make(job, { expression: "* * * * *", args })).toThrow(refusal.message)
    }
    expect((yield* engine.start(untyped, { acount: null })).created).toBe(true)
    expect((yield* engine.start(untyped, { acount: null })).created).toBe(false)
  })

  test("may be as long as the arguments", function* ({ engine }) {
    const job = sync({ by: ["note"] })
    const inputs = ["a", "b", "a"].map((end) => ({ input: { account: 1, note: "x".repeat(100_000) + end } }))
    expect((yield* engine.startMany(job, inputs)).map(({ created }) => created)).toEqual([true, true, false])
    expect((yield* engine.start(job, inputs[1].input)).created).toBe(false)
  })

  test("belongs to one job and one tenant, and a start may bring its own", function* ({ engine }) {
    const [job, other] = [sync({ by: [] }), sync({ by: [] }, "other")]
    const starts = [
      engine.start(job, { account: 1 }),
      engine.start(job, { account: 2 }),
      engine.start(other, { account: 1 }),
      engine.forTenant("acme").start(job, { account: 1 }),
      engine.start(job, { account: 1 }, { tenant: "acme" }),
      engine.start(job, { account: 1 }, KEY)
    ]
    expect((yield* Effect.all(starts)).map(({ created }) => created)).toEqual([true, false, true, true, false, true])
  })

  const PHASES = ["queued", "running", "completed", "failed", "rejected", "cancelled"]
  for (const states of [undefined, ["queued"], ["running", "completed"], ["failed", "rejected", "cancelled"]]) {
    test(`is held in the states ${states ?? "of the default"}, and in no others`, function* (given) {
      const { engine, start, work } = given
      const rejection = new Discard({ fault: "input", reason: "bad" })
      const endings = { running: Effect.never, completed: Effect.void, failed: broken, rejected: rejection }
      const job = numbered((n) => endings[PHASES[n]])
      const optionsOf = (key: string) => ({
        unique: { key, states },
        delay: key in endings ? 0 : "1 hour"
      })
      const runs = yield* Effect.forEach(PHASES, (phase, n) => start(job, n, optionsOf(phase)))
      yield* engine.cancel(runs[5])
      yield* work([job])
      yield* Effect.forEach(runs.slice(2), engine.wait)
      const again = yield* Effect.forEach(PHASES, (phase, n) => start(job, n, optionsOf(phase)))
      expect(PHASES.filter((_, n) => again[n] === runs[n])).toEqual(states ?? ["queued", "running"])
    })
  }

  test("is held by default while its job backs off", function* ({ outcomes, start, work }) {
    const job = numbered(() => new Retry({ reason: "later" }))
    const run = yield* start(job, 0, KEY)
    yield* work([job])
    yield* until(outcomes(run), ({ length }) => length === 1)
    expect(yield* start(job, 0, KEY)).toBe(run)
  })

  test("is held for its period from the holder's start, which a duplicate does not extend", function* ({ start }) {
    const job = sync({ by: ["account"], period: "1 minute" })
    const after = (ms: number) => Effect.zipRight(TestClock.adjust(ms), start(job, { account: 1 }))
    const runs = yield* Effect.forEach([0, 59_999, 1, 59_999, 1], after)
    expect(runs.map((run) => runs.indexOf(run))).toEqual([0, 0, 2, 2, 4])
  })

  test("in bulk, is taken by the first of each, and taken over where it has lapsed", function* ({
    engine,
    ids,
    start
  }) {
    const job = sync({ by: ["account"] })
    const [held, lapsed] = [yield* start(job, { account: 1 }), yield* start(job, { account: 2 })]
    yield* engine.cancel(lapsed)
    const started = yield* engine.startMany(
      job,
      [1, 2, 3, 3, 2, 1].map((account) => ({ input: { account } }))
    )
    const [, second, third] = started.map(({ run }) => run)
    expect(started.map(({ created }) => created)).toEqual([false, true, true, false, false, false])
    expect(started.map(({ run }) => run)).toEqual([held, second, third, third, second, held])
    expect(yield* ids({ states: ["active"] })).toEqual([held, second, third])
  })
})

describe("the retry of a failed job", () => {
  const failsOnce = numbered((n, { attempt }) => (n === 0 && attempt === 1 ? broken : Effect.sleep("1 second")))

  test("whose key a newer one holds is refused on the record, and nothing else is affected", function* (given) {
    const { engine, reader, start, stateOf, work } = given
    yield* work([failsOnce])
    const [failed, bystander] = [yield* start(failsOnce, 0, KEY), yield* start(failsOnce, 0, { unique: { key: "j" } })]
    yield* engine.idle({})
    const newer = yield* start(failsOnce, 1, KEY)
    const refusal = yield* Effect.flip(engine.retry(failed, { actor: "operator" }))
    expect([refusal._tag, refusal.message]).toEqual(["NotAllowed", expect.stringContaining(newer)])
    expect((yield* reader.ledger([failed])).at(-1).entry).toEqual({
      event: "retry_refused",
      reason: "unique_key_taken",
      actor: "operator",
      message: expect.stringContaining(newer)
    })
    yield* engine.retry(bystander)
    yield* TestClock.adjust("1 second")
    expect(yield* Effect.forEach([failed, newer, bystander], stateOf)).toEqual(["failed", "completed", "completed"])

    yield* engine.retry(failed)
    expect(yield* start(failsOnce, 1, KEY)).toBe(failed)
  })
})
