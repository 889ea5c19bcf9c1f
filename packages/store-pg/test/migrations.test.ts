import { describe, expect } from "@effect/vitest"
import { PgStore } from "docflow/store-pg"
import { Effect } from "effect"
import { use } from "../../../test/support/backends.js"
import { hasPostgres } from "../../../test/support/postgres.js"
import { scenarios } from "../../../test/support/scenario.js"
import { migrations } from "../src/migrations/index.js"

const latest = migrations.length

describe.skipIf(!hasPostgres)("migrations", () => {
  const test = scenarios(use.postgres()).live

  test("raced from ten connections are applied by one", function* ({ options }) {
    const results = yield* Effect.all(Array(10).fill(PgStore.migrate(options)), { concurrency: "unbounded" })
    expect(results.toSorted((a, b) => a.from - b.from)).toEqual([
      { from: 0, to: latest },
      ...Array(9).fill({ from: latest, to: latest })
    ])
    expect(yield* (yield* PgStore.make(options)).store.nextNumber).toBe(1)
  })

  test("are not run unasked, and the error says how to run them", function* ({ options, query }) {
    const error = yield* Effect.flip(PgStore.make(options))
    expect(error).toMatchObject({ reason: "not_migrated", message: expect.stringContaining("docflow migrate") })
    expect(yield* query(`select from pg_namespace where nspname = '${options.schema}'`)).toEqual([])
  })

  test("from newer code are accepted, unless one is marked incompatible", function* ({ options, query }) {
    yield* PgStore.migrate(options)
    yield* query(`insert into ${options.schema}.migrations values (${latest + 1}, false)`)
    expect(yield* (yield* PgStore.make(options)).reader.runs({})).toEqual([])
    expect(yield* PgStore.migrate(options)).toEqual({ from: latest + 1, to: latest + 1 })

    yield* query(`insert into ${options.schema}.migrations values (${latest + 2}, true)`)
    for (const call of [PgStore.make({ ...options, migrate: true }), PgStore.migrate(options)]) {
      const error = yield* Effect.flip(call)
      expect(error).toMatchObject({ reason: "incompatible", message: expect.stringContaining("Upgrade") })
    }
  })

  test("that fail leave nothing, and can be run again in the same schema", function* ({ options, query }) {
    const { schema } = options
    yield* query(`create schema ${schema}; create table ${schema}.ledger ()`)
    expect((yield* Effect.flip(PgStore.migrate(options))).message).toContain("ledger")
    expect(yield* query(`select tablename from pg_tables where schemaname = '${schema}'`)).toEqual([
      { tablename: "ledger" }
    ])
    yield* query(`drop table ${schema}.ledger`)
    expect(yield* PgStore.migrate(options)).toEqual({ from: 0, to: latest })
  })

  test("take a reserved word as a schema's name, and nothing that is not a name", function* ({ options }) {
    const { reader, store } = yield* PgStore.make({ ...options, schema: "order", migrate: true })
    expect([yield* store.nextNumber, yield* reader.runs({})]).toEqual([1, []])
    for (const schema of ["", 'a"b', "Upper", "x".repeat(64)]) {
      expect((yield* Effect.flip(PgStore.migrate({ ...options, schema }))).reason).toBe("bad_name")
    }
  })
})
