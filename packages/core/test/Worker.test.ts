import { describe, expect } from "@effect/vitest"
import { Engine, Job, Retry, Snooze, Store, Worker, Workflow } from "docflow"
import { Effect, Fiber, Schema, TestClock } from "effect"
import { eventually, until } from "../../../test/support/time.js"
import { range, single, test } from "./support.js"

const ONCE = { retry: { maxAttempts: 1 } }

describe("running", () => {
  test("gives a stage its decoded input and its predecessors' outputs", function* ({ engine, work }) {
    const seen: Array<unknown> = []
    const workflow = Workflow.make("flow", { input: Schema.Date })
      .stage("big", { output: Schema.BigInt, run: ({ input }) => Effect.succeed(BigInt(input.getTime())) })
      .stage("none", { output: Schema.UndefinedOr(Schema.String), run: () => Effect.succeed(undefined) })
      .stage("other", { output: Schema.String, run: () => Effect.succeed("unasked") })
      .stage("join", { after: ["big", "none"], run: (attempt) => Effect.sync(() => void seen.push(attempt)) })
    const { run } = yield* engine.start(workflow, new Date(5), { tenant: "acme" })
    yield* work(workflow)
    expect((yield* engine.wait(run)).results).toMatchObject({ big: "5", join: null })
    expect(seen).toMatchObject([{ input: new Date(5), run, tenant: "acme", attempt: 1 }])
    expect(seen[0].results).toEqual({ big: 5n, none: undefined })
  })

  test("fills each queue to its own limit, and no further", function* ({ engine, start, work }) {
    const [now, most] = [
      { p: 0, q: 0, r: 0 },
      { p: 0, q: 0, r: 0 }
    ]
    const busy = (queue: string) => ({
      queue,
      run: ({ input }) =>
        Effect.acquireUseRelease(
          Effect.sync(() => Object.assign(most, { [queue]: Math.max(most[queue], ++now[queue]) })),
          () => Effect.sleep(10 * (1 + (input % 2))),
          () => Effect.sync(() => now[queue]--)
        )
    })
    const workflow = Workflow.make("flow", { input: Schema.Number, concurrency: { p: 2, q: 5 } })
      .stage("p", busy("p"))
      .stage("q", busy("q"))
      .stage("r", busy("r"))
    for (const n of range(12)) yield* start(workflow, n)
    yield* work(workflow)
    yield* TestClock.adjust(200)
    yield* engine.idle({})
    expect(most).toEqual({ p: 2, q: 5, r: 10 })
  })

  test("commits together what ends while a commit is in flight", function* ({ engine, link, start, work }) {
    const workflow = single(({ input }) => Effect.sleep(1 + input))
    for (const n of range(10)) yield* start(workflow, n)
    yield* work(workflow)
    yield* eventually(() => link.exchanges.length > 0)
    link.freeze()
    yield* TestClock.adjust(10)
    link.mend()
    yield* engine.idle({})
    expect(link.exchanges.map(({ changes }) => changes.length).filter(Boolean)).toEqual([1, 9])
  })

  for (const [until, concurrency, batches, endsAt] of [
    ["its time is up, or nothing else runs", 10, [3, 2], 140],
    ["half of a full queue is idle", 4, [2, 1, 2], 160]
  ] as const) {
    test(`with gather, holds a commit until ${until}`, function* ({ attempts, engine, link, start, work }) {
      const workflow = single(({ input }) => Effect.sleep(input), { queue: "q" })
      const runs = yield* Effect.forEach([10, 20, 30, 135, 140], (ms) => start(workflow, ms))
      yield* work(workflow, { gather: 100, queues: { q: concurrency } })
      yield* eventually(() => link.exchanges.length > 0)
      yield* TestClock.adjust(300)
      yield* engine.idle({})
      expect(link.exchanges.map(({ changes }) => changes.length).filter(Boolean)).toEqual(batches)
      expect(yield* attempts(runs[4])).toMatchObject([{ at: endsAt }])
    })
  }

  test("finds work by polling when no hint comes", function* ({ open, outcomes, start }) {
    const workflow = single(() => Effect.void)
    yield* (yield* open((store) => ({ ...store, subscribe: () => Effect.void }))).work(workflow)
    yield* TestClock.adjust(1)
    const id = yield* start(workflow)
    yield* TestClock.adjust(998)
    expect(yield* outcomes(id)).toEqual([])
    yield* TestClock.adjust(1)
    expect(yield* outcomes(id)).toEqual(["succeeded"])
  })

  test("takes the lowest concurrency that a queue is given, in any order", function* ({ engine }) {
    const jobs = [1, 50, undefined].map((concurrency, n) =>
      Job.make(`job${n}`, { args: Schema.Number, concurrency, run: () => Effect.void })
    )
    for (const order of [jobs, jobs.toReversed()]) {
      expect(yield* Effect.provideService(Worker.queuesOf(order), Engine.Engine, engine)).toEqual({ default: 1 })
    }
  })

  test("refuses two definitions of one name, but takes one twice", function* ({ engine }) {
    const run = () => Effect.void
    const job = (name: string) => Job.make(name, { args: Schema.Number, run, onFailure: run })
    const serve = (...workflows) => Effect.provideService(Worker.queuesOf(workflows), Engine.Engine, engine)
    const [mail, flow] = [job("mail"), single(run)]
    yield* serve(mail, mail, flow, flow.stage("b", { run }))
    for (const name of ["mail", "mail-failure", "flow"]) {
      expect((yield* Effect.flip(serve(mail, flow, job(name)))).message).toContain(`are named ${name}.`)
    }
  })

  test("refuses options that make no sense, naming the cause", function* ({ run }) {
    const faults = [
      [{ queues: { defualt: 1 } }, "Use: default"],
      [{ queues: { default: 0 } }, "concurrency of default"],
      [{ queues: { default: 1.5 } }, "concurrency of default"],
      [{ lease: 0 }, "lease"],
      [{ pollInterval: Number.POSITIVE_INFINITY }, "pollInterval"]
    ]
    for (const [options, cause] of faults) {
      const error = yield* Effect.flip(
        run(
          single(() => Effect.void),
          options
        )
      )
      expect(error).toMatchObject({ _tag: "InvalidInput", message: expect.stringContaining(cause) })
    }
  })
})

describe("time", () => {
  test("a retry runs when it falls due, without waiting for a poll", function* ({ attempts, start, work }) {
    const workflow = single(() => new Retry({ reason: "flaky" }), { retry: { maxAttempts: 3, delay: 30, jitter: 0 } })
    const id = yield* start(workflow)
    yield* work(workflow)
    yield* TestClock.adjust(500)
    expect((yield* attempts(id)).map(({ startedAt }) => startedAt)).toEqual([0, 30, 90])
  })

  test("jobs that fail together do not come back together", function* ({ reader, start, work }) {
    const workflow = single(() => new Retry({ reason: "flaky" }))
    for (const n of range(10)) yield* start(workflow, n)
    yield* work(workflow)
    const views = yield* until(reader.runs({ reason: "flaky" }), ({ length }) => length === 10)
    const times = views.map(({ jobs }) => jobs[0].at)
    expect([new Set(times).size, times.every((at) => at >= 800 && at <= 1000)]).toEqual([10, true])
  })

  test("each attempt is interrupted at its own deadline, and cleans up before its retry", function* (given) {
    const stuck = ({ note }) => Effect.ensuring(Effect.zipRight(note({ step: 1 }), Effect.never), Effect.sleep(50))
    const workflow = single(stuck, { retry: { deadline: 700, maxAttempts: 1 } }).stage("b", {
      retry: { deadline: 100, maxAttempts: 2, delay: 0 },
      run: stuck
    })
    const id = yield* given.start(workflow)
    yield* given.work(workflow)
    yield* TestClock.adjust(800)
    expect(yield* given.attempts(id)).toMatchObject([
      { stage: "b", startedAt: 0, durationMs: 150, outcome: "temporary_failure", reason: "deadline_exceeded" },
      { stage: "b", startedAt: 150, durationMs: 150, outcome: "exhausted" },
      { stage: "a", startedAt: 0, durationMs: 750, outcome: "exhausted", notes: { step: 1 } }
    ])
  })

  test("snoozes use no attempt, and end at their bound", function* ({ attempts, start, work }) {
    const retry = { maxAttempts: 1, maxSnooze: "5 seconds" }
    const workflow = single(() => new Snooze({ reason: "later", delay: "2 seconds" }), { retry })
    const id = yield* start(workflow)
    yield* work(workflow)
    yield* TestClock.adjust("7 seconds")
    const timeline = (yield* attempts(id)).map(({ at, outcome }) => `${at} ${outcome}`)
    expect(timeline).toEqual(["0 snoozed", "2000 snoozed", "4000 exhausted"])
  })

  test("a cancel interrupts its own run's attempt at once", function* ({ engine, outcomes, start, work }) {
    let begun = 0
    const workflow = single(() =>
      Effect.zipRight(
        Effect.sync(() => begun++),
        Effect.never
      )
    )
    const [cancelled, other] = [yield* start(workflow), yield* start(workflow)]
    yield* work(workflow)
    yield* eventually(() => begun === 2)
    yield* engine.cancel(cancelled)
    expect(yield* until(outcomes(cancelled), ({ length }) => length)).toEqual(["cancelled cancelled_by_operator"])
    expect(yield* outcomes(other)).toEqual([])
  })
})

describe("a handler's faults", () => {
  const raise = (value: unknown) => () => {
    throw value
  }
  const hostile = new Proxy({}, { get: raise(new Error("get")), getPrototypeOf: raise(new Error("prototype")) })
  const circular = Object.create(null)
  circular.self = circular
  const defects = {
    "a throw": raise(new Error("boom")),
    "a throw of undefined": raise(undefined),
    "a circular value": () => Effect.die(circular),
    "a value that cannot be printed": () => Effect.die({ toString: raise(new Error("no")), toJSON: raise(1) }),
    "a value that cannot be touched": () => Effect.die(hostile),
    "a huge message with NUL": () => Effect.dieMessage("\0\ud800".repeat(100_000)),
    "an error that is no outcome": () => Effect.fail(Object.assign(new Error("no"), { _tag: "Cancel", reason: "r" })),
    "a snooze of no known length": () => new Snooze({ reason: "r", delay: "soon" }),
    "interrupting itself": () => Effect.interrupt,
    "returning no effect": () => undefined
  }
  for (const [name, fault] of Object.entries(defects)) {
    test(`${name} is recorded as a defect, and retried`, function* ({ attempts, start, work }) {
      const workflow = single(({ attempt }) => (attempt === 1 ? fault() : Effect.void), { retry: { delay: 0 } })
      const id = yield* start(workflow)
      yield* work(workflow)
      const all = yield* until(attempts(id), ({ length }) => length === 2)
      expect(all).toMatchObject([{ outcome: "temporary_failure", reason: "defect" }, { outcome: "succeeded" }])
      expect(all[0].message).toMatch(/^[^\0\p{Surrogate}]{1,2000}$/u)
    })
  }

  test("a defect's first line names its causes", function* ({ attempts, start, work }) {
    const refused = Object.assign(new Error("no route"), { code: "EHOSTUNREACH" })
    const thrown = new TypeError("fetch failed", { cause: new Error("cannot connect", { cause: refused }) })
    const workflow = single(() => Effect.die(thrown))
    const id = yield* start(workflow)
    yield* work(workflow)
    const [{ message }] = yield* until(attempts(id), ({ length }) => length === 1)
    expect(message).toMatch(
      /^TypeError: fetch failed, caused by cannot connect, caused by no route \(EHOSTUNREACH\)\n +at /
    )
  })

  const outputs = {
    "does not fit its schema at pages": { pages: "secret" },
    "is over the limit of 256 KiB": { pages: 1, rest: "secret".repeat(50_000) },
    "does not encode to JSON": { pages: 1, rest: circular }
  }
  for (const [cause, value] of Object.entries(outputs)) {
    test(`output that ${cause} fails the run at once, unquoted`, function* ({ attempts, engine, start, work }) {
      const output = Schema.Struct({ pages: Schema.Number, rest: Schema.Unknown })
      const workflow = single(() => Effect.succeed(value), { output })
      const id = yield* start(workflow)
      yield* work(workflow)
      const { results, run } = yield* engine.wait(id)
      expect([run.state, run.reason, results]).toEqual(["failed", "invalid_output", {}])
      expect(yield* attempts(id)).toMatchObject([{ outcome: "discarded", message: expect.stringContaining(cause) }])
      expect(JSON.stringify(run)).not.toContain("secret")
    })
  }

  test("stored input that the code no longer accepts fails the run, and does not reject it", function* (given) {
    const id = yield* given.start(single(() => Effect.void))
    yield* given.work(Workflow.make("flow", { input: Schema.String }).stage("a", { run: () => Effect.void }))
    expect((yield* given.engine.wait(id)).run).toMatchObject({ state: "failed", reason: "undecodable_input" })
  })

  test("notes are bounded", function* ({ attempts, engine, start, work }) {
    const many = Object.fromEntries(range(100).map((n) => [`n${n}`, n]))
    const workflow = single(({ note }) => note({ text: "x\0".repeat(1000), nan: Number.NaN, object: {}, ...many }))
    const id = yield* start(workflow)
    yield* work(workflow)
    yield* engine.wait(id)
    const [{ notes }] = yield* attempts(id)
    expect(Object.keys(notes)).toEqual(["text", ...Object.keys(many).slice(0, 31)])
    expect(notes.text).toMatch(/^x{1,499}…$/)
  })
})

test("a result that the store refuses holds up no other, and ends in plain sight", function* ({ logs, ...given }) {
  const workflow = single(({ input }) => Effect.succeed(input), { ...ONCE, output: Schema.Number })
  const isRefused = ({ runs }) => runs[0].results[0]?.output === 5
  const { link, work } = yield* given.open((store) => ({
    ...store,
    exchange: (request) =>
      request.changes.some(isRefused)
        ? new Store.StoreError({ reason: "refused", message: "unlucky" })
        : store.exchange(request)
  }))
  const ids = yield* Effect.forEach(range(10), (n) => given.start(workflow, n))
  yield* work(workflow)
  yield* until(given.reader.runs({ states: ["completed"] }), ({ length }) => length === 9)
  expect(link.exchanges.find(({ changes }) => changes.some(isRefused)).changes.length).toBeGreaterThan(1)

  yield* TestClock.adjust("2 seconds")
  expect(yield* given.attempts(ids[5])).toMatchObject([{ reason: "result_not_stored", message: "unlucky" }])
  expect(logs).toEqual([expect.stringContaining(ids[5])])
})

test("a shutdown claims no more, lets jobs finish in its grace, and hands the rest back for free", function* (given) {
  const { attempts, engine, outcomes, start, work } = given
  const workflow = single(({ attempt, input }) => Effect.sleep(attempt === 1 ? input : 0), ONCE)
  const [quick, slow, waiting] = yield* Effect.forEach([9000, 60_000, 0], (ms) => start(workflow, ms))
  const worker = yield* work(workflow, { queues: { default: 2 } })
  yield* TestClock.adjust(1)
  yield* Fiber.interruptFork(worker)
  yield* TestClock.adjust("10 seconds")
  yield* Fiber.await(worker)
  expect([yield* outcomes(quick), yield* outcomes(waiting)]).toEqual([["succeeded"], []])
  expect(yield* attempts(slow)).toMatchObject([{ outcome: "interrupted", reason: "worker_shutdown", at: 10_001 }])
  expect((yield* engine.get(slow)).jobs).toMatchObject([{ failures: 0, losses: 0 }])

  yield* work(workflow)
  expect((yield* engine.wait(slow)).run.state).toBe("completed")
  expect(given.logs).toEqual([])
})

test("a shutdown during an outage ends, and says that jobs were not handed back", function* ({ logs, ...given }) {
  const workflow = single(() => Effect.never)
  yield* given.start(workflow)
  const worker = yield* given.work(workflow, { grace: 0 })
  yield* TestClock.adjust(1)
  given.link.freeze()
  yield* Fiber.interruptFork(worker)
  yield* TestClock.adjust("5 seconds")
  yield* eventually(() => worker.unsafePoll())
  expect(logs).toEqual([expect.stringContaining("could not hand its jobs back")])
})
