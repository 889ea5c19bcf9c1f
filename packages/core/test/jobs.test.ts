import { describe, expect, it } from "@effect/vitest"
import { Cancel, Discard, Job, Retry, Snooze, Workflow } from "docflow"
import { Effect, Schema, TestClock } from "effect"
import { numbered, onMemory as test } from "../../../test/support/jobs.js"
import { until } from "../../../test/support/time.js"
import { range } from "./support.js"

const ONE_AT_A_TIME = { queues: { default: 1 } }

/** A job that lists its arguments in the order in which they ran. */
const recording = (options = {}) => {
  const ran: Array<number> = []
  return { ran, job: numbered((n) => Effect.sync(() => void ran.push(n)), options) }
}

describe("a job", () => {
  test("gets its decoded arguments and context, and its caller the decoded output", function* ({ engine, work }) {
    const job = Job.make("describe", {
      args: Schema.Struct({ at: Schema.Date }),
      output: Schema.Tuple(Schema.BigInt, Schema.String),
      run: ({ at }, { attempt, run, tenant }) => Effect.succeed([BigInt(at.getTime()), `${run} ${tenant} ${attempt}`])
    })
    const { created, run } = yield* engine.start(job, { at: new Date(7) }, { tenant: "acme" })
    yield* work([job])
    expect([created, yield* engine.result(job, run)]).toEqual([true, [7n, `${run} acme 1`]])
  })

  test("that does not complete gives its caller the state and the reason", function* ({ engine, start, work }) {
    const outcomes = [
      new Discard({ fault: "input", reason: "no_such_user", message: "User 7 is unknown." }),
      new Retry({ reason: "smtp_down" }),
      new Cancel({ reason: "unsubscribed" })
    ]
    const job = numbered((n) => outcomes[n], { retry: { maxAttempts: 1 } })
    yield* work([job])
    const errorOf = (n: number) => Effect.flatMap(start(job, n), (run) => Effect.flip(engine.result(job, run)))
    expect(yield* Effect.forEach(range(3), errorOf)).toMatchObject([
      {
        _tag: "NotCompleted",
        state: "rejected",
        reason: "no_such_user",
        message: expect.stringContaining("User 7 is unknown")
      },
      { _tag: "NotCompleted", state: "failed", reason: "smtp_down" },
      { _tag: "NotCompleted", state: "cancelled", reason: "unsubscribed" }
    ])
  })

  test("has no result under another's definition, or one that its output does not fit", function* (given) {
    const { engine, start, work } = given
    const job = numbered(Effect.succeed, { output: Schema.Number })
    const run = yield* start(job, 1)
    const other = Job.make("other", { args: Schema.Number, run: () => Effect.void })
    expect((yield* Effect.flip(engine.result(other, run)))._tag).toBe("NotFound")
    yield* work([job])
    const changed = numbered(() => Effect.succeed("a"), { output: Schema.String })
    expect((yield* Effect.flip(engine.result(changed, run)))._tag).toBe("InvalidInput")
  })

  test("whose arguments no longer decode fails once, with the reason, and can be retried", function* (given) {
    const { attempts, engine, start, work } = given
    const send = (to) => Job.make("send", { args: Schema.Struct({ to }), run: () => Effect.void })
    const run = yield* start(send(Schema.String), { to: "a secret" })
    yield* work([send(Schema.Number)])
    expect((yield* engine.wait(run)).run).toMatchObject({ state: "failed", reason: "undecodable_input" })
    expect(yield* attempts(run)).toMatchObject([{ message: "The input does not fit its schema at to." }])
    yield* given.stopAll
    yield* work([send(Schema.Union(Schema.Number, Schema.String))])
    yield* engine.retry(run)
    expect((yield* engine.wait(run)).run.state).toBe("completed")
  })

  test("shows its last progress report while it runs, at no cost in jobs or history", function* (given) {
    const { engine, ids, reader, start, work } = given
    const report = ({ progress }) =>
      Effect.forEach(range(1000), (done) => progress({ done, total: 1000, message: "a\0" }))
    const job = numbered((_, context) => Effect.zipRight(report(context), Effect.sleep("3 seconds")))
    const run = yield* start(job)
    yield* work([job])
    yield* TestClock.adjust("2 seconds")
    expect((yield* engine.get(run)).jobs).toMatchObject([
      { progress: { done: 999, total: 1000, message: expect.not.stringContaining("\0") } }
    ])
    yield* TestClock.adjust("1 second")
    yield* engine.wait(run)
    expect([yield* ids(), (yield* reader.ledger([run])).length]).toEqual([[run], 3])
  })

  test("that is cancelled is interrupted within two seconds, even if no hint arrives", function* (given) {
    const { engine, outcomes, start, store, work } = given
    store.subscribe = () => Effect.void
    const job = numbered(() => Effect.never)
    const run = yield* start(job)
    yield* work([job])
    yield* TestClock.adjust(1)
    yield* engine.cancel(run)
    yield* TestClock.adjust(1)
    expect(yield* outcomes(run)).toEqual([])
    yield* TestClock.adjust(1999)
    expect(yield* outcomes(run)).toEqual(["cancelled cancelled_by_operator"])
  })

  it("is refused at definition for a bad name, queue, policy or retention", () => {
    expect(() => Job.make("a b", { args: Schema.Number, run: () => Effect.void })).toThrow("name")
    expect(() => numbered(undefined, { queue: "a b" })).toThrow("queue")
    expect(() => numbered(undefined, { retry: { maxAttempts: 0 } })).toThrow("maxAttempts")
    expect(() => numbered(undefined, { retain: "59 seconds" })).toThrow("at least a minute")
  })
})

describe("starting", () => {
  test("runs higher priorities first, a start's own before the job's", function* ({ engine, start, work }) {
    const { job, ran } = recording({ priority: 2 })
    for (const [n, priority] of [0, -10, undefined, 10, 1, undefined].entries()) yield* start(job, n, { priority })
    yield* work([job], ONE_AT_A_TIME)
    yield* engine.idle({})
    expect(ran).toEqual([3, 2, 5, 4, 0, 1])
  })

  test("waits for runAt or delay, and no longer than a poll", function* ({ attempts, start, work }) {
    const job = numbered()
    yield* TestClock.setTime(1000)
    const options = [{ runAt: new Date(-5) }, { delay: "1500 millis" }, { runAt: new Date(5000), priority: 10 }]
    const runs = yield* Effect.forEach(options, (option) => start(job, 0, option))
    yield* work([job])
    yield* TestClock.adjust("5 seconds")
    expect((yield* attempts(...runs)).map(({ run, startedAt }) => [run, startedAt])).toEqual([
      [runs[0], 1000],
      [runs[1], 3000],
      [runs[2], 5000]
    ])
  })

  test("adds a start's tags to the job's", function* ({ engine, ids, start }) {
    const job = numbered(undefined, { tags: ["mail"] })
    const [plain, urgent] = [yield* start(job), yield* start(job, 0, { tags: ["urgent", "mail"] })]
    expect([yield* ids({ tag: "mail" }), yield* ids({ tag: "urgent" })]).toEqual([[plain, urgent], [urgent]])
    expect((yield* engine.get(urgent)).run.options.tags).toEqual(["mail", "urgent"])
  })

  test("names what is wrong with an option, and stores nothing", function* ({ engine, ids }) {
    const faults = [
      [{ priority: 11 }, "priority"],
      [{ priority: 0.5 }, "priority"],
      [{ tags: range(21).map(String) }, "20"],
      [{ tags: ["a\0"] }, "tag"],
      [{ tags: [undefined] }, "tags"],
      [{ tags: Array(1) }, "tags"],
      [{ tags: "mail" }, "tags"],
      [{ unique: { key: undefined } }, "unique"],
      [{ unique: { key: "k", period: "1 dya" } }, "period"],
      [{ delay: "5 mins" }, "delay"],
      [{ delay: Number.NaN }, "delay"],
      [{ runAt: "2030-01-01" }, "runAt"],
      [{ tenant: "" }, "tenant"],
      [{ runAt: new Date(Number.NaN) }, "runAt"],
      [{ runAt: new Date(0), delay: 1 }, "not both"],
      [{ delay: Number.POSITIVE_INFINITY }, "delay"],
      [{ key: "k".repeat(513) }, "key"],
      [{ unique: { key: "k", states: ["active"] } }, "queued"]
    ]
    for (const [options, words] of faults) {
      const { _tag, message } = yield* Effect.flip(engine.start(numbered(), 0, options))
      expect([_tag, message]).toEqual(["InvalidInput", expect.stringContaining(words)])
    }
    expect(yield* ids()).toEqual([])
  })

  test("many checks them all first, and answers for each in order", function* ({ engine, ids, reader }) {
    const starts = range(5002).map((input) => ({ input, priority: input % 2 }))
    const error = yield* Effect.flip(engine.startMany(numbered(), [...starts, { input: "last" }]))
    expect([error.message, yield* ids()]).toEqual([expect.stringContaining("At index 5002"), []])
    expect(yield* engine.startMany(numbered(), [])).toEqual([])
    const started = yield* engine.startMany(numbered(), starts.values())
    const views = yield* reader.runs({ ids: [0, 4999, 5001].map((n) => started[n].run) })
    expect([new Set(started.map(({ run }) => run)).size, views.map(({ run }) => [run.input, run.options])]).toEqual([
      5002,
      [
        [5001, { priority: 1 }],
        [4999, { priority: 1 }],
        [0, undefined]
      ]
    ])
  })
})

describe("a tenant's client", () => {
  test("starts runs as that tenant, and finds no other's", function* ({ engine, ids, start, stateOf, work }) {
    const job = numbered()
    const acme = engine.forTenant("acme")
    const own = [
      yield* acme.start(job, 0, { tenant: "other" }),
      ...(yield* acme.startMany(job, [{ input: 0, tenant: "other" }]))
    ]
    expect(yield* ids({ tenant: "acme" })).toEqual(own.map(({ run }) => run))
    for (const run of [yield* start(job, 0, { tenant: "other" }), yield* start(job)]) {
      const calls = [acme.get(run), acme.wait(run), acme.result(job, run), acme.cancel(run), acme.retry(run)]
      expect((yield* Effect.forEach(calls, Effect.flip)).map(({ _tag }) => _tag)).toEqual(calls.map(() => "NotFound"))
      expect(yield* stateOf(run)).toBe("active")
    }
    yield* acme.cancel(own[0].run)
    yield* work([job])
    yield* acme.result(job, own[1].run)
    expect(yield* Effect.forEach(own, ({ run }) => stateOf(run))).toEqual(["cancelled", "completed"])
  })

  test("for a missing tenant starts and finds nothing", function* ({ engine, start }) {
    const run = yield* start(numbered())
    for (const nobody of [engine.forTenant(undefined), engine.forTenant("")]) {
      const calls = [nobody.start(numbered(), 0), nobody.startMany(numbered(), [{ input: 0 }]), nobody.get(run)]
      const errors = yield* Effect.forEach(calls, Effect.flip)
      expect(errors.map(({ _tag }) => _tag)).toEqual(["InvalidInput", "InvalidInput", "NotFound"])
    }
  })
})

describe("a failure hook", () => {
  const hooked = (run, retry) => {
    const failures: Array<Workflow.Failure<Date>> = []
    const onFailure = (failure) => Effect.sync(() => void failures.push(failure))
    return { failures, job: Job.make("hooked", { args: Schema.Date, retry, run, onFailure }) }
  }

  test("hears of each failed attempt, and of no snooze", function* ({ engine, start, work }) {
    const endings = [
      new Retry({ reason: "busy", message: "Later." }),
      new Snooze({ reason: "s", delay: 1 }),
      Effect.die("x")
    ]
    const { failures, job } = hooked((_, { attempt }) => endings[attempt - 1], { maxAttempts: 2, delay: 1 })
    const run = yield* start(job, new Date(3))
    yield* work([job])
    yield* TestClock.adjust("1 second")
    yield* engine.idle({})
    expect(failures).toMatchObject([
      { run, attempt: 1, reason: "busy", message: "Later.", final: false, input: new Date(3) },
      { run, attempt: 3, reason: "defect", final: true }
    ])
  })

  test("hears of a discard, but not of a success or a cancel", function* ({ engine, start, work }) {
    const endings = [Effect.void, new Cancel({ reason: "c" }), new Discard({ fault: "input", reason: "bad" })]
    const { failures, job } = hooked((at) => endings[at.getTime()])
    for (const n of range(3)) yield* start(job, new Date(n))
    yield* work([job])
    yield* engine.idle({})
    expect(failures).toMatchObject([{ reason: "bad", final: true, input: new Date(2) }])
  })

  test("runs once for a job that kills its last worker", function* ({ claimAndDie, engine, start, work }) {
    const { failures, job } = hooked(() => Effect.void, { maxAttempts: 1 })
    const run = yield* start(job, new Date(0))
    for (const alone of [false, false, true]) yield* claimAndDie(job, { alone })
    yield* work([job])
    yield* engine.idle({})
    expect(failures).toMatchObject([{ run, attempt: 3, reason: "worker_lost", final: true }])
  })

  test("that fails is retried by itself, and changes nothing for its job", function* (given) {
    const { engine, reader, start, work } = given
    const run = (_, { attempt }) => (attempt === 1 ? new Retry({ reason: "once" }) : Effect.void)
    const job = numbered(run, { onFailure: () => new Retry({ reason: "pager_down" }) })
    yield* start(job, 0, { tenant: "acme" })
    yield* work([job])
    yield* TestClock.adjust("20 seconds")
    yield* engine.idle({})
    expect((yield* reader.runs({})).map((view) => view.run)).toMatchObject([
      { workflow: "count-failure", tenant: "acme", state: "failed", stages: [{ attempts: 5, reason: "pager_down" }] },
      { workflow: "count", state: "completed" }
    ])
  })
})

describe("a worker on older code", () => {
  test("neither claims nor discards a stage or a job that it does not know", function* (given) {
    const { claimAndDie, engine, outcomes, reader, start, work } = given
    const older = Workflow.make("flow", { input: Schema.Number }).stage("a", { run: () => Effect.void })
    const newer = older.stage("scan", { after: ["a"], run: () => Effect.void })
    const job = numbered()
    yield* engine.register(newer)
    const [run, unknown] = [yield* start(older), yield* start(job)]
    // The old worker is the one that rescues this.
    yield* claimAndDie(job, { rescue: false })
    yield* work([older], { lease: "1 hour", pollInterval: "1 hour" })
    yield* TestClock.adjust("2 hours")
    expect(yield* reader.queues).toMatchObject([{ due: 2, running: 0 }])
    expect([yield* outcomes(run), yield* outcomes(unknown)]).toEqual([["succeeded"], ["worker_lost worker_lost"]])
    yield* work([newer, job])
    yield* until(reader.runs({ states: ["completed"] }), ({ length }) => length === 2)
  })
})

test("a run on an old plan skips a new stage, and fails where its output is needed", function* (given) {
  const { engine, start, stopAll, work } = given
  const base = Workflow.make("flow", { input: Schema.Number })
  const store = { output: Schema.Unknown, run: ({ results }) => Effect.succeed(results) }
  const newer = (output) =>
    base
      .stage("scan", { output, run: () => Effect.succeed("clean") })
      .fanOut("each", { item: Schema.Number, items: () => Effect.succeed([1]), run: () => Effect.void })
      .stage("store", { ...store, after: ["scan", "each"] })
  const run = yield* start(base.stage("store", store))
  yield* work([newer(Schema.String)])
  expect((yield* engine.wait(run)).run.reason).toBe("undecodable_input")
  yield* stopAll
  yield* work([newer(Schema.UndefinedOr(Schema.String))])
  yield* engine.retry(run)
  expect((yield* engine.wait(run)).results).toEqual({ store: { each: [] } })
})
