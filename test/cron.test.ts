import { randomBytes } from "node:crypto"
import { describe, expect } from "@effect/vitest"
import { Cron, Engine, Job, Schedules, Store } from "docflow"
import { Array as Arr, Clock, Context, Effect, Fiber, Schema, TestClock } from "effect"
import { MEMORY_AND_SQL, use } from "./support/backends.js"
import { makeOperators } from "./support/operators.js"
import { scenarios } from "./support/scenario.js"
import { eventually, until } from "./support/time.js"

const MINUTE = 60_000
/** Few wake-ups, so that the clock is quick to move. */
const QUIET = { lease: "1 hour", pollInterval: "1 minute" } as const

const report = (options = {}) =>
  Job.make("report", {
    args: Schema.String,
    output: Schema.NullOr(Schema.Date),
    run: (_, context) => Effect.succeed(Cron.slotOf(context) ?? null),
    ...options
  })
const every = (expression: string, args = "a", job = report()) => Cron.make(job, { expression, args })

/** A machine whose time of day is wrong by `offsetMs`. */
const skewed = (clock: Clock.Clock, offsetMs: number): Clock.Clock => ({
  [Clock.ClockTypeId]: Clock.ClockTypeId,
  unsafeCurrentTimeMillis: () => clock.unsafeCurrentTimeMillis() + offsetMs,
  currentTimeMillis: Effect.map(clock.currentTimeMillis, (ms) => ms + offsetMs),
  unsafeCurrentTimeNanos: () => clock.unsafeCurrentTimeNanos(),
  currentTimeNanos: clock.currentTimeNanos,
  sleep: (duration) => clock.sleep(duration)
})

const setUp = (database) =>
  Effect.map(Effect.flatMap(database, makeOperators), (given) => {
    /** Each run's slot, oldest first. */
    const slots = Effect.map(given.jobs.list({ name: "report" }), ({ jobs }) =>
      jobs.map(({ id }) => Number(Cron.slotOf({ run: id }))).reverse()
    )
    return {
      ...given,
      minutes: Effect.map(slots, (all) => all.map((slot) => slot / MINUTE)),
      catchUp: (...schedules) => Effect.provide(Cron.catchUp(schedules), given.context),
      at: (minute: number) => TestClock.setTime(minute * MINUTE),
      installed: (expression: string) =>
        until(given.schedules.list, ([schedule]) => schedule?.expression === expression),
      /** Moves the clock on to `minute`, and waits until that slot has passed. */
      through: (minute: number) =>
        Effect.zipRight(
          TestClock.setTime(minute * MINUTE),
          until(given.schedules.list, ([{ lastSlot }]) => Date.parse(lastSlot) === minute * MINUTE)
        )
    }
  })

describe.each(MEMORY_AND_SQL)("cron on %s", (backend) => {
  const test = scenarios(setUp(use[backend]()))

  test("runs no slot from before it was installed, and of missed ones the latest", function* (given) {
    const { at, catchUp, minutes, schedules } = given
    yield* at(25)
    yield* catchUp(every("*/10 * * * *"))
    expect(yield* minutes).toEqual([])
    yield* at(75)
    expect(yield* schedules.list).toMatchObject([{ state: "overdue", nextSlot: "1970-01-01T01:10:00.000Z" }])
    yield* catchUp(every("*/10 * * * *"))
    yield* catchUp(every("*/10 * * * *"))
    expect(yield* minutes).toEqual([70])
    const listed = yield* schedules.list
    expect(listed).toMatchObject([
      { name: "report", state: "active", timeZone: "UTC", lastSlot: "1970-01-01T01:10:00.000Z" }
    ])
    expect(listed.every(Schema.is(Schedules.View))).toBe(true)
  })

  test("takes a new expression from then on, and still runs the slot that had come", function* (given) {
    const { at, catchUp, minutes } = given
    yield* catchUp(every("*/10 * * * *"))
    yield* at(18)
    yield* catchUp(every("*/15 * * * *"))
    yield* at(29)
    yield* catchUp(every("*/15 * * * *"))
    expect(yield* minutes).toEqual([10])
    yield* at(30)
    yield* catchUp(every("*/15 * * * *"))
    expect(yield* minutes).toEqual([10, 30])
  })

  test("gives a run its job's priority, tags and uniqueness, and tells it its slot", function* (given) {
    const { at, catchUp, engine, jobs, minutes, schedules, work } = given
    const job = report({ priority: 3, tags: ["nightly"], unique: { by: [] } })
    for (const minute of [0, 10, 20]) yield* Effect.zipRight(at(minute), catchUp(every("*/10 * * * *", "a", job)))
    const [first, ...rest] = (yield* jobs.list()).jobs
    expect([first, rest]).toMatchObject([{ input: "a", priority: 3, tags: ["nightly", "cron:report"] }, []])
    expect(yield* schedules.list).toMatchObject([{ lastSlot: "1970-01-01T00:20:00.000Z", lastRun: first.id }])
    expect(yield* schedules.run("report")).toEqual({ run: first.id, created: false })
    expect(yield* engine.start(job, "b")).toEqual({ run: first.id, created: false })

    const worker = yield* work([job])
    expect(yield* until(jobs.show(first.id), ({ output }) => output)).toMatchObject({
      output: "1970-01-01T00:10:00.000Z"
    })
    yield* Fiber.interrupt(worker)
    yield* Effect.zipRight(at(30), catchUp(every("*/10 * * * *", "a", job)))
    expect(yield* minutes).toEqual([10, 30])
  })

  test("shares a long unique key with the job's other starts", function* ({ at, catchUp, engine, jobs }) {
    const job = report({ unique: { by: ["text"] }, args: Schema.Struct({ text: Schema.String }) })
    const args = { text: randomBytes(4000).toString("hex") }
    for (const minute of [0, 10]) yield* Effect.zipRight(at(minute), catchUp(every("*/10 * * * *", args, job)))
    const [{ id }] = (yield* jobs.list()).jobs
    expect(yield* engine.start(job, args)).toEqual({ run: id, created: false })
  })

  test("fails a catch-up that could not start its slot", function* ({ at, catchUp, context, engine, minutes }) {
    const schedule = every("*/10 * * * *")
    yield* Effect.zipRight(catchUp(schedule), at(10))
    const refusal = new Store.StoreError({ reason: "refused", message: "no runs today" })
    const refusing = Context.add(context, Engine.Engine, { ...engine, currentPlans: Effect.fail(refusal) })
    expect(yield* Effect.flip(Effect.provide(Cron.catchUp([schedule]), refusing))).toBe(refusal)
    yield* catchUp(schedule)
    expect(yield* minutes).toEqual([10])
  })

  test("stays paused through a deploy, runs on demand, and resumes without the slots between", function* (given) {
    const { at, catchUp, minutes, schedules } = given
    yield* catchUp(every("*/10 * * * *"))
    expect(yield* schedules.pause("report")).toMatchObject({ state: "paused", nextSlot: undefined })
    yield* Effect.zipRight(at(25), catchUp(every("*/10 * * * *", "b")))
    expect(yield* schedules.run("report")).toMatchObject({ created: true })
    yield* at(35)
    expect(yield* schedules.resume("report")).toMatchObject({ args: "b", nextSlot: "1970-01-01T00:40:00.000Z" })
    yield* catchUp(every("*/10 * * * *", "b"))
    expect(yield* minutes).toEqual([25])
    expect((yield* Effect.flip(schedules.pause("repot"))).message).toBe('There is no schedule "repot". Use: report.')
    yield* schedules.remove("report")
    expect(yield* schedules.list).toEqual([])
  })

  test("refuses two schedules of one name", function* ({ catchUp }) {
    const refusal = yield* Effect.flip(catchUp(every("@daily"), every("@hourly")))
    expect(refusal).toMatchObject({ _tag: "InvalidInput", message: expect.stringContaining("named report") })
  })

  for (const unique of [undefined, { by: [] }]) {
    const kind = unique ? "unique" : "plain"
    test(`starts one ${kind} job a slot on three skewed nodes, though one dies on a slot`, function* (given) {
      const { at, engine, installed, jobs, minutes, open, through } = given
      const clock = yield* Effect.clock
      const job = report({ unique })
      const slow = Job.make("slow", { args: Schema.Null, retry: { deadline: "1 day" }, run: () => Effect.never })
      const options = { ...QUIET, cron: [every("* * * * *", "a", job)], lease: "4 minutes", grace: 0 } as const
      const start = (node, offset: number, served) =>
        Effect.withClock(node.work(served, options), skewed(clock, offset * MINUTE))
      const [ahead, right, behind] = yield* Effect.all([open, open, open])
      yield* at(100)

      // Its commit is applied, and it hears no more.
      ahead.link.loseReply(({ changes }) => changes.some(({ runs }) => runs.length > 0) && !ahead.link.freeze())
      yield* start(ahead, 5, [])
      yield* installed("* * * * *")
      yield* at(101)
      yield* eventually(ahead.link.repliesLost)

      yield* start(right, 0, [job])
      yield* start(behind, -5, [job, slow])
      const { run: held } = yield* engine.start(slow, null)
      yield* until(jobs.show(held), ({ state }) => state === "running")
      const expected = [101, 102, 103, 104, 105, 106, 107, 108, 109, 110, 111, 112]
      for (const minute of expected) {
        if (minute === 108) ahead.link.mend()
        const [{ lastRun }] = yield* through(minute)
        const done = yield* until(jobs.show(lastRun), ({ state }) => state === "completed")
        expect(done).toMatchObject({ attempts: 1, createdAt: new Date(minute * MINUTE).toISOString() })
      }
      expect(yield* minutes).toEqual(expected)
      expect(yield* jobs.show(held)).toMatchObject({ state: "running", attempts: 1 })
    })
  }
})

describe("a worker with schedules", () => {
  const test = scenarios(setUp(use.memory()))
  const walk = (from: number, to: number) =>
    Effect.forEach(Arr.range(from, to), (minute) => TestClock.setTime(minute * MINUTE))

  test("follows the definition of the last to start, until no worker has that", function* (given) {
    const { installed, minutes, open, work } = given
    yield* work([], { ...QUIET, cron: [every("*/10 * * * *")] })
    yield* installed("*/10 * * * *")
    const newer = yield* (yield* open).work([], { ...QUIET, cron: [every("*/15 * * * *")] })
    yield* installed("*/15 * * * *")
    yield* walk(1, 43)
    yield* Fiber.interrupt(newer)
    yield* walk(44, 71)
    expect(yield* minutes).toEqual([15, 30, 45, 50, 60, 70])
  })

  test("reads once a minute between slots, and writes nothing", function* ({ counts, installed, work }) {
    yield* work([], {
      ...QUIET,
      cron: [every("@daily"), Cron.make(report(), { name: "b", expression: "@weekly", args: "" })]
    })
    yield* installed("@weekly")
    yield* walk(1, 1)
    const before = { ...counts }
    yield* walk(2, 11)
    expect(counts).toEqual({ commits: before.commits, reads: before.reads + 2 * 10 })
  })

  test("leaves a removed schedule alone", function* ({ installed, minutes, schedules, through, work }) {
    yield* work([], { ...QUIET, cron: [every("* * * * *")] })
    yield* installed("* * * * *")
    yield* through(1)
    yield* schedules.remove("report")
    yield* walk(2, 6)
    expect([yield* minutes, yield* schedules.list]).toEqual([[1], []])
  })

  test("runs the latest slot after an outage", function* ({ installed, link, minutes, through, work }) {
    yield* work([], { ...QUIET, cron: [every("*/2 * * * *")] })
    yield* installed("*/2 * * * *")
    yield* through(2)
    link.cut()
    yield* walk(3, 9)
    link.mend()
    yield* TestClock.adjust("30 seconds")
    expect(yield* minutes).toEqual([2, 8])
  })
})
