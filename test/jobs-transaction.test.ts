import { describe, expect } from "@effect/vitest"
import { Deferred, Effect, Fiber } from "effect"
import { type SqlDatabase, use } from "./support/backends.js"
import { clientOf, makeEngines, numbered } from "./support/jobs.js"
import { HINTS_ALONE, hasPostgres } from "./support/postgres.js"
import { scenarios } from "./support/scenario.js"
import { until } from "./support/time.js"

const job = numbered()
const keyed = (key: string) => ({ input: 0, unique: { key } })
const createdOf = (started) => started.map(({ created }) => created)

const application = Effect.fnUntraced(function* (database: SqlDatabase) {
  const given = yield* makeEngines(database)
  yield* given.engine.register(job)
  /** A run that has let go of this key. */
  const lapsed = (key: string) => Effect.tap(given.start(job, 0, keyed(key)), given.engine.cancel)
  return { ...given, lapsed, sql: yield* clientOf(database) }
})

for (const backend of ["postgres", "embedded"] as const) {
  describe.skipIf(backend === "postgres" && !hasPostgres)(`starts in the caller's transaction, on ${backend}`, () => {
    const test = scenarios(Effect.flatMap(use[backend](), application)).live
    /** One, many, a new key, its duplicate, and a take-over. */
    const startAll = (engine) =>
      Effect.all([
        engine.start(job, 1),
        engine.startMany(job, [{ input: 2 }, keyed("new"), keyed("new")]),
        engine.start(job, 3, keyed("lapsed"))
      ]).pipe(Effect.map((started) => started.flat()))

    test("commit with it, and then wake a worker", function* ({ engine, ids, lapsed, sql, start, work }) {
      yield* lapsed("lapsed")
      yield* work([job], HINTS_ALONE)
      const { run: first } = yield* Effect.flatMap(start(job), engine.wait)
      const started = yield* sql.withTransaction(startAll(engine))
      expect(createdOf(started)).toEqual([true, true, true, false, true])
      yield* engine.idle({})
      expect(yield* ids({ states: ["completed"] })).toEqual([first.id, ...new Set(started.map(({ run }) => run))])
    })

    test("bring a plan that is new, which rolls back or commits with them", function* ({ engine, ids, sql, work }) {
      const other = numbered(undefined, { retry: { maxAttempts: 1 } })
      const first = Effect.zipRight(sql`set transaction isolation level repeatable read`, engine.start(other, 0))
      yield* Effect.flip(sql.withTransaction(Effect.zipRight(first, Effect.fail("changed my mind"))))
      const { run } = yield* sql.withTransaction(first)
      expect(yield* ids()).toEqual([run])
      yield* work([job])
      expect((yield* engine.wait(run)).run).toMatchObject({ state: "completed", plan: other.plan.id })
    })

    test("roll back with it, and leave each key as it was", function* ({ engine, ids, lapsed, reader, sql }) {
      const old = yield* lapsed("lapsed")
      const keys = reader.records({ kind: "key:count" })
      const before = yield* keys
      const abandoned = sql.withTransaction(Effect.zipRight(startAll(engine), Effect.fail("changed my mind")))
      expect(yield* Effect.flip(abandoned)).toBe("changed my mind")
      expect([yield* ids(), yield* keys, yield* reader.queues]).toEqual([[old], before, []])
      expect(createdOf(yield* startAll(engine))).toEqual([true, true, true, false, true])
    })
  })
}

describe.skipIf(!hasPostgres)("a start that meets an open transaction", () => {
  const test = scenarios(Effect.flatMap(use.postgres(), application)).live
  const WAITING = "select from pg_stat_activity where datname = current_database() and wait_event_type = 'Lock'"

  for (const [key, commits] of ["new", "lapsed"].flatMap((key) => [true, false].map((commits) => [key, commits]))) {
    test(`with its ${key} key waits for the ${commits ? "commit" : "rollback"}, and one run remains`, function* (given) {
      const { database, engine, ids, lapsed, sql } = given
      yield* lapsed("lapsed")
      const [holding, end] = [yield* Deferred.make<string>(), yield* Deferred.make<void, string>()]
      const hold = Effect.flatMap(engine.start(job, 0, keyed(key)), ({ run }) => Deferred.succeed(holding, run))
      yield* Effect.forkScoped(Effect.ignore(sql.withTransaction(Effect.zipRight(hold, end))))
      const holder = yield* holding
      const rival = engine.start(job, 0, keyed(key))
      const rivals = yield* Effect.forkAll([rival, sql.withTransaction(rival), sql.withTransaction(rival)])
      yield* until(database.query(WAITING), ({ length }) => length >= 3)
      const bystander = yield* engine.start(job, 0, keyed("other"))

      yield* commits ? Deferred.succeed(end, undefined) : Deferred.fail(end, "no")
      const started = yield* Fiber.join(rivals)
      const [winner, ...more] = new Set(started.map(({ run }) => run))
      expect([winner === holder, more, createdOf(started).filter(Boolean).length]).toEqual([
        commits,
        [],
        commits ? 0 : 1
      ])
      expect(yield* ids({ states: ["active"] })).toEqual([winner, bystander.run].sort())
    })
  }
})
