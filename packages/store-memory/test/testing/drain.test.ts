import { readFile } from "node:fs"
import { expect, it } from "@effect/vitest"
import { Cron, Discard, Engine, Operations, Reader, Retry, Snooze, Workflow } from "docflow"
import { Faults, TestDocflow, TestWorker } from "docflow/testing"
import { Clock, Deferred, Effect, Fiber, Random, Schema, TestClock } from "effect"
import { job, realPause, start, test } from "./support.js"

const { drain } = TestWorker
const [MINUTE, HOUR, DAY] = [60_000, 3_600_000, 86_400_000]
const again = new Retry({ reason: "again" })
const stamp = (times: Array<number>) => Effect.map(Clock.currentTimeMillis, (now) => void times.push(now))
const queues = Effect.map(Operations.make({ knownQueues: ["default", "mail"] }), ({ queues }) => queues)

test("counts by outcome, and moves the TestClock exactly through each backoff", function* () {
  const times = []
  const task = job(
    (n, { attempt }) =>
      n === 1
        ? new Discard({ fault: "input", reason: "bad" })
        : Effect.zipRight(stamp(times), attempt < 4 ? again : Effect.void),
    { retry: { delay: "7 seconds", jitter: 0 } }
  )
  yield* Effect.all([start(task, 0), start(task, 1)])
  expect(yield* drain([task])).toEqual({
    attempts: { temporary_failure: 3, succeeded: 1, discarded: 1 },
    runs: { completed: 1, rejected: 1 },
    elapsedMs: 49_000,
    left: 0
  })
  expect([times, yield* TestClock.currentTimeMillis]).toEqual([[0, 7000, 21_000, 49_000], 49_000])
  expect(yield* drain([task])).toEqual({ attempts: {}, runs: {}, elapsedMs: 0, left: 0 })
})

test("reaches a job that is a year ahead without a year of heartbeats or of a waiter's polls", function* () {
  const times = []
  const task = job(() => stamp(times))
  const waiter = yield* Effect.fork((yield* Engine.Engine).wait(yield* start(task, 0, { delay: "365 days" })))
  const { fail } = yield* Faults.Faults
  const beats = yield* fail("Store.renewLease", { nth: 10 })
  yield* drain([task])
  expect([times, beats.hits(), (yield* Fiber.join(waiter)).run.state]).toEqual([[365 * DAY], 0, "completed"])
})

const outside = {
  "a promise": realPause(30),
  "a promise under a timeout": Effect.orDie(Effect.timeout(realPause(30), "1 second")),
  "a promise that outlasts any guess": Effect.orDie(Effect.timeout(realPause(1200), "1 second")),
  "a promise beside a fiber that ticks": Effect.zipRight(Effect.fork(Effect.forever(Effect.sleep(10))), realPause(30)),
  "a callback": Effect.async((resume) => readFile(import.meta.filename, () => resume(Effect.void))),
  "a Deferred that something real completes": Effect.flatMap(Deferred.make(), (done) =>
    Effect.zipRight(
      Effect.forkDaemon(Effect.promise(async () => void setTimeout(() => Deferred.unsafeDone(done, Effect.void), 30))),
      Effect.zipRight(Effect.yieldNow(), Deferred.await(done))
    )
  )
}
for (const [name, wait] of Object.entries(outside)) {
  test(`holds the clock under a handler that awaits ${name}`, function* () {
    const times = []
    const patient = job(() => Effect.zipRight(wait, stamp(times)), { retry: { deadline: "2 seconds" } })
    const sleeper = job(() => Effect.sleep("1 minute"), {}, "sleeper")
    yield* Effect.all([start(patient), start(sleeper)])
    expect(yield* drain([patient, sleeper])).toMatchObject({ attempts: { succeeded: 2 }, elapsedMs: MINUTE })
    expect(times).toEqual([0])
  })
}

test("wakes handlers that sleep, in child fibers too, and keeps their lease", function* () {
  const times = []
  const nap = (minutes) => Effect.zipRight(Effect.sleep(minutes * MINUTE), stamp(times))
  const task = job(() => Effect.all([nap(1), realPause(5), Effect.forEach([3, 2], nap, { concurrency: 2 })]))
  yield* start(task)
  expect((yield* drain([task])).attempts).toEqual({ succeeded: 1 })
  expect(times).toEqual([MINUTE, 3 * MINUTE, 4 * MINUTE])
})

test("wakes a sleeper that holds a semaphore for which others wait", function* () {
  const lock = yield* Effect.makeSemaphore(1)
  const task = job(() => lock.withPermits(1)(Effect.sleep("1 minute")))
  yield* Effect.forEach([1, 2], (n) => start(task, n))
  expect(yield* drain([task])).toMatchObject({ attempts: { succeeded: 2 }, elapsedMs: 2 * MINUTE })
})

const hangs = {
  sleeps: Effect.sleep("1 day"),
  "never ends": Effect.never,
  "has children that never end": Effect.all([Effect.never, Effect.never], { concurrency: 2 })
}
for (const [name, hang] of Object.entries(hangs)) {
  test(`lets the deadline pass under a handler that ${name}`, function* () {
    const task = job(() => hang, { retry: { deadline: "61 seconds", maxAttempts: 1 } })
    const run = yield* start(task)
    expect(yield* drain([task])).toMatchObject({ attempts: { exhausted: 1 }, elapsedMs: 61_000 })
    expect((yield* (yield* Engine.Engine).get(run)).run.reason).toBe("deadline_exceeded")
    expect(yield* TestClock.currentTimeMillis).toBe(61_000)
  })
}

test("finds the retries of a fan-out's items", function* () {
  const flow = Workflow.make("flow", { input: Schema.Number }).fanOut("each", {
    item: Schema.Number,
    retry: { delay: "1 hour", jitter: 0 },
    items: () => Effect.succeed([1, 2, 3]),
    run: ({ attempt, item }) => (item === 2 && attempt === 1 ? again : Effect.void)
  })
  yield* start(flow)
  expect(yield* drain([flow])).toMatchObject({ runs: { completed: 1 }, elapsedMs: HOUR })
})

test("waits out rate limits and holds", function* () {
  const times = []
  const hold = new Snooze({ reason: "busy", delay: "1 day", hold: "queue" })
  const task = job((n, { attempt }) => Effect.zipRight(stamp(times), n === 2 && attempt === 1 ? hold : Effect.void))
  yield* (yield* queues).limit("default", { rate: { count: 1, per: "1 hour" } })
  yield* Effect.forEach([1, 2, 3], (n) => start(task, n))
  yield* drain([task])
  expect(times).toEqual([0, HOUR, DAY + HOUR, DAY + 2 * HOUR])
})

test("stops at a limit, or at what is due now", function* () {
  const task = job(() => Effect.void)
  yield* Effect.forEach([0, MINUTE, HOUR], (delay) => start(task, 0, { delay }))
  const step = (within) => Effect.map(drain([task], { within }), (d) => [d.runs.completed, d.elapsedMs, d.left])
  expect(yield* step(0)).toEqual([1, 0, 2])
  expect(yield* step(MINUTE - 1)).toEqual([undefined, MINUTE - 1, 2])
  expect(yield* step(1)).toEqual([1, 1, 1])
  expect(yield* step("1 day")).toEqual([1, HOUR - MINUTE, 0])
})

test("hands back an attempt that is asleep at the limit", function* () {
  const task = job(() => Effect.sleep("1 minute"))
  yield* start(task)
  expect(yield* drain([task], { within: "5 seconds" })).toMatchObject({ attempts: { interrupted: 1 }, left: 1 })
  expect(yield* drain([task])).toMatchObject({ attempts: { succeeded: 1 }, elapsedMs: MINUTE })
})

test("runs every slot of a schedule up to the limit", function* () {
  const times = []
  const task = job(() => stamp(times))
  yield* drain([task], { cron: [Cron.make(task, { expression: "0 6 * * *", args: 0 })], within: "3 days" })
  expect(times).toEqual([6 * HOUR, DAY + 6 * HOUR, 2 * DAY + 6 * HOUR])
})

test("does what it can, then names the work that it cannot serve", function* () {
  const known = job(() => Effect.void)
  const paused = job(() => Effect.void, { queue: "mail" }, "mail")
  const unknown = job(() => Effect.void, {}, "stranger")
  yield* (yield* queues).pause("mail")
  yield* Effect.all([start(known, 0, { delay: "1 hour" }), start(paused), start(unknown)])
  const { message, reason } = yield* Effect.flip(drain([known, paused]))
  expect([reason, yield* TestClock.currentTimeMillis]).toEqual(["unservable", HOUR])
  expect(message).toContain("queue mail (paused): 1 due")
  expect(message).toContain("stages: mail/run, stranger/run")
})

test("gives up in real time on a handler that is never answered, with the clock unmoved", function* () {
  const task = job(() => Effect.promise(() => new Promise(() => {})))
  yield* start(task)
  const { message, reason } = yield* Effect.flip(drain([task], { timeout: 100 }))
  expect([reason, yield* TestClock.currentTimeMillis]).toEqual(["timeout", 0])
  expect(message).toContain("1 running")
})

test("gives up on work that has no end", function* () {
  const task = job(() => start(task))
  yield* start(task)
  expect((yield* Effect.flip(drain([task], { timeout: 100 }))).reason).toBe("timeout")
})

test("passes on a worker's refusal of its options", function* () {
  const { message } = yield* Effect.flip(drain([job(() => Effect.void)], { queues: { nope: 1 } }))
  expect(message).toContain('No stage uses the queue "nope"')
})

it("replays exactly from a seed, and brings its own TestClock", async () => {
  const task = job((_, { attempt, note }) =>
    Effect.flatMap(Random.next, (drawn) => Effect.zipRight(note({ drawn }), attempt < 3 ? again : Effect.void))
  )
  const play = (seed: number) =>
    Effect.gen(function* () {
      const runs = yield* Effect.forEach([1, 2, 3], (n) => start(task, n))
      const { elapsedMs } = yield* drain([task])
      return { runs, elapsedMs, ledger: yield* (yield* Reader.Reader).ledger(runs) }
    }).pipe(Effect.provide(TestDocflow.layer({ seed })), Effect.runPromise)
  const [first, second, other] = await Promise.all([play(7), play(7), play(8)])
  expect(second).toEqual(first)
  expect(other.runs).not.toEqual(first.runs)
  expect(other.elapsedMs).not.toBe(first.elapsedMs)
})
