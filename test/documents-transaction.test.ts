import { describe, expect } from "@effect/vitest"
import { Deferred, Effect, Fiber } from "effect"
import { type SqlDatabase, use } from "./support/backends.js"
import { makeInstallation, upload } from "./support/installation.js"
import { clientOf } from "./support/jobs.js"
import { HINTS_ALONE, hasPostgres } from "./support/postgres.js"
import { scenarios } from "./support/scenario.js"
import { until } from "./support/time.js"

/** An application with a client and a table of its own, beside docflow. */
const application = Effect.fnUntraced(function* (database: SqlDatabase) {
  const { schema } = database.options
  const installation = yield* makeInstallation(database)
  const docflow = yield* installation.open()
  const sql = yield* clientOf(database)
  const orders = sql(`${schema}.orders`)
  yield* sql`create table ${orders} (document text)`
  const order = (key: string) =>
    Effect.tap(
      docflow.submit({ ...upload(), key }),
      ({ document }) => sql`insert into ${orders} values (${document.document})`
    )
  return { ...installation, docflow, sql, order, orders: sql`select document from ${orders}` }
})

for (const backend of ["postgres", "embedded"] as const) {
  describe.skipIf(backend === "postgres" && !hasPostgres)(`a submit in the caller's transaction, on ${backend}`, () => {
    const test = scenarios(Effect.flatMap(use[backend](), application)).live

    test("commits with it, and then wakes a worker", function* ({ docflow, order, orders, sql }) {
      yield* docflow.work(HINTS_ALONE)
      yield* docflow.wait(yield* docflow.add())
      const { document } = yield* sql.withTransaction(order("k"))
      expect(document).toMatchObject({ document: "doc_2", state: "queued" })
      expect([(yield* docflow.wait("k")).state, yield* orders]).toEqual(["completed", [{ document: "doc_2" }]])
    })

    test("rolls back with it, and leaves its key free", function* ({ docflow, order, orders, sql }) {
      const abandoned = sql.withTransaction(Effect.zipRight(order("k"), Effect.fail("changed my mind")))
      expect(yield* Effect.flip(abandoned)).toBe("changed my mind")
      expect([yield* docflow.reader.runs({}), yield* orders]).toEqual([[], []])
      expect((yield* docflow.submit({ ...upload("other bytes"), key: "k" })).created).toBe(true)
    })

    test("cannot be cancelled before that has ended, and is told so", function* ({ docflow, order, sql }) {
      const refusal = yield* sql.withTransaction(Effect.zipRight(order("k"), Effect.flip(docflow.cancel("k"))))
      expect(refusal.message).toContain("Only a submit or a start can join a transaction")
      expect((yield* docflow.status("k")).state).toBe("queued")
    })

    test("does not spoil it by repeating a key, or by meeting a newer plan", function* ({ open, order, orders, sql }) {
      yield* open({ retry: { preview: { maxAttempts: 1 } } })
      const results = yield* sql.withTransaction(Effect.all([order("k"), order("k")]))
      expect(results.map(({ created }) => created)).toEqual([true, false])
      expect(yield* orders).toEqual([{ document: "doc_1" }, { document: "doc_1" }])
    })
  })
}

describe.skipIf(!hasPostgres)("a submit whose key is held by an open transaction", () => {
  const test = scenarios(Effect.flatMap(use.postgres(), application)).live

  for (const ending of ["commit", "rollback"]) {
    test(`holds up no other, and goes on after the ${ending}`, function* ({ database, docflow, order, sql }) {
      const [holding, end] = [yield* Effect.makeLatch(), yield* Deferred.make<void, string>()]
      yield* Effect.forkScoped(Effect.ignore(sql.withTransaction(Effect.all([order("k"), holding.open, end]))))
      yield* holding.await
      expect((yield* Effect.flip(docflow.status("k")))._tag).toBe("NotFound")

      const blocked = yield* Effect.fork(docflow.submit({ ...upload(), key: "k" }))
      const waiting = "select from pg_stat_activity where datname = current_database() and wait_event_type = 'Lock'"
      yield* until(database.query(waiting), ({ length }) => length > 0)
      const others = yield* Effect.all(
        Array.from({ length: 8 }, () => docflow.add()),
        { concurrency: "unbounded" }
      )
      expect([new Set(others).size, blocked.unsafePoll()]).toEqual([8, null])

      yield* ending === "commit" ? Deferred.succeed(end, undefined) : Deferred.fail(end, "no")
      const expected = ending === "commit" ? [false, "doc_1"] : [true, "doc_2"]
      const { created, document } = yield* Fiber.join(blocked)
      expect([created, document.document]).toEqual(expected)
    })
  }
})
