import { spawn } from "node:child_process"
import { afterAll, beforeAll, describe, expect } from "@effect/vitest"
import { Effect, Exit, Scope } from "effect"
import { sqlDatabase } from "./support/backends.js"
import { bundled } from "./support/bundled.mjs"
import { makeEngines } from "./support/jobs.js"
import { jobs } from "./support/limited-jobs.mjs"
import { hasPostgres, scratchDatabase } from "./support/postgres.js"
import { scenarios } from "./support/scenario.js"
import { until } from "./support/time.js"

const WORKER = bundled(new URL("support/limited-worker.mjs", import.meta.url))

const fourWorkers = Effect.gen(function* () {
  const database = sqlDatabase({ url: yield* scratchDatabase })
  const given = yield* makeEngines(database)
  const env = { ...process.env, STORE: JSON.stringify(database.options) }
  const addWorker = Effect.acquireRelease(
    Effect.sync(() => spawn(process.execPath, [WORKER], { env, stdio: ["pipe", "ignore", "inherit"] })),
    (child) => Effect.sync(() => child.kill("SIGKILL"))
  )
  const children = yield* Effect.replicateEffect(addWorker, 4)
  yield* until(database.query(`select from ${database.options.schema}.leases`), ({ length }) => length === 4)

  /** Starts these jobs, and gives their attempts once all have ended. */
  const drain = Effect.fnUntraced(function* (job, starts) {
    const runs = (yield* given.engine.startMany(job, starts)).map(({ run }) => run)
    yield* given.engine.idle({ workflows: [job.plan.workflow] })
    expect(yield* given.ids({ ids: runs, states: ["completed"] })).toHaveLength(runs.length)
    const tenants = new Map(runs.map((run, n) => [run, starts[n].tenant]))
    const attempts = (yield* given.attempts(...runs)).map((attempt) => ({
      ...attempt,
      tenant: tenants.get(attempt.run)
    }))
    return attempts.sort((a, b) => a.startedAt - b.startedAt)
  })
  return { ...given, children, drain }
})

const many = (length: number, input: number | null, tenant?: string) =>
  Array.from({ length }, () => ({ input, tenant }))

/** The most attempts that were ever between their claim and their commit, by the database's clock. */
const peak = (attempts) =>
  Math.max(...attempts.map(({ startedAt: now }) => attempts.filter((a) => a.startedAt <= now && now < a.at).length))

/** The most attempts that began in any window of this length. */
const busiest = (attempts, ms: number) =>
  Math.max(
    ...attempts.map(
      ({ startedAt: from }) => attempts.filter((a) => from <= a.startedAt && a.startedAt < from + ms).length
    )
  )

describe.skipIf(!hasPostgres)("on four worker processes of ten slots", () => {
  const scope = Effect.runSync(Scope.make())
  let shared: Effect.Effect.Success<typeof fourWorkers>
  beforeAll(async () => {
    shared = await Effect.runPromise(Scope.extend(fourWorkers, scope))
  })
  afterAll(() => Effect.runPromise(Scope.close(scope, Exit.void)))
  const test = scenarios(Effect.sync(() => shared)).live

  test("a shared concurrency of forty leaves no slot idle", function* ({ engine, reader, steer }) {
    yield* steer("full", { concurrency: 40 })
    const started = yield* engine.startMany(jobs.full, many(45, 3_600_000))
    const load = Effect.map(reader.queues, (queues) => queues.find(({ queue }) => queue === "full"))
    expect(yield* until(load, ({ running }) => running >= 40)).toMatchObject({ running: 40, due: 5 })
    yield* Effect.forEach(started, ({ run }) => engine.cancel(run), { concurrency: "unbounded" })
    yield* until(load, (left) => left === undefined)
  })

  for (const concurrency of [3, 25]) {
    test(`a shared concurrency of ${concurrency} is never exceeded`, function* ({ drain, steer }) {
      yield* steer("shared", { concurrency })
      const attempts = yield* drain(jobs.shared, many(concurrency * 30, 10))
      expect(peak(attempts)).toBeLessThanOrEqual(concurrency)
      expect(peak(attempts)).toBeGreaterThanOrEqual(Math.min(concurrency, 10))
    })
  }

  test("no window of a rate holds more starts than its count", function* ({ drain, steer }) {
    yield* steer("rated", { rate: { count: 7, perMs: 100 } })
    expect(busiest(yield* drain(jobs.rated, many(140, 0)), 100)).toBe(7)
  })

  test("each tenant's limits hold beside the queue's", function* ({ drain, steer }) {
    yield* steer("tenants", { concurrency: 7, tenantConcurrency: 2, tenantRate: { count: 5, perMs: 200 } })
    const tenants = ["a", "b", "c", undefined]
    const attempts = yield* drain(
      jobs.tenants,
      tenants.flatMap((tenant) => many(30, 5, tenant))
    )
    expect(peak(attempts)).toBe(7)
    for (const tenant of tenants) {
      const own = attempts.filter((attempt) => attempt.tenant === tenant)
      expect(peak(own)).toBeLessThanOrEqual(2)
      expect(busiest(own, 200)).toBeLessThanOrEqual(5)
    }
  })

  test("in a fair queue no tenant is ever more than one job ahead", function* ({ drain, steer }) {
    yield* steer("fair", { fair: true })
    const tenants = ["a", "b", "c"]
    const starts = tenants.flatMap((tenant) => many(150, 5, tenant))
    const attempts = yield* drain(jobs.fair, starts)
    const leadAt = (now: number) => {
      const counts = tenants.map((tenant) => attempts.filter((a) => a.tenant === tenant && a.startedAt <= now).length)
      return Math.max(...counts) - Math.min(...counts)
    }
    expect(Math.max(...attempts.map(({ startedAt }) => leadAt(startedAt)))).toBeLessThanOrEqual(1)
  })

  test("a tenant with 100,000 jobs and a limit of one holds up no other", function* (given) {
    const { attempts, engine, reader, start, steer } = given
    yield* steer("flooded", { paused: true })
    const flood = (yield* engine.startMany(jobs.flooded, many(100_000, 5, "a"))).map(({ run }) => run)
    yield* steer("flooded", { tenantConcurrency: 1 })
    yield* engine.wait(flood[0])
    const other = yield* start(jobs.flooded, 0, { tenant: "b" })
    const queuedAt = yield* reader.now
    yield* engine.wait(other)
    yield* steer("flooded", { paused: true })
    const [[{ startedAt }], floods] = [yield* attempts(other), yield* attempts(...flood.slice(0, 1000))]
    expect(floods.filter((a) => queuedAt < a.startedAt && a.startedAt < startedAt).length).toBeLessThanOrEqual(2)
    expect(peak(floods)).toBe(1)
  })

  // Last, since it leaves three workers.
  test("a killed worker's jobs keep their slots until they are rescued", function* (given) {
    const { attempts, children, drain, engine, start, steer } = given
    yield* steer("killed", { concurrency: 3 })
    const doomed = yield* start(jobs.killed, null)
    const view = yield* until(engine.get(doomed), ({ jobs: [job] }) => job.worker)
    children.find(({ pid }) => view.jobs[0].worker.startsWith(`${pid}#`)).kill("SIGKILL")
    const [others, own] = [yield* drain(jobs.killed, many(100, 10)), yield* attempts(doomed)]
    expect(own.map(({ outcome }) => outcome)).toEqual(["worker_lost", "succeeded"])
    expect(peak([...own, ...others])).toBe(3)
  })
})
