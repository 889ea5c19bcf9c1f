import { describe, expect } from "@effect/vitest"
import { Effect } from "effect"
import pg from "pg"
import { use } from "./support/backends.js"
import { makeEngines, numbered } from "./support/jobs.js"
import { hasPostgres } from "./support/postgres.js"
import { scenarios } from "./support/scenario.js"

const DEAD = 150_000

describe.skipIf(!hasPostgres)("while an old snapshot holds back vacuum", () => {
  const test = scenarios(Effect.flatMap(use.postgres(), makeEngines)).live

  test("claims pass over dead entries, and miss no job", function* ({ database, engine, reader, start, work }) {
    const { schema, url } = database.options
    const old = yield* Effect.acquireRelease(
      Effect.sync(() => new pg.Client(url)),
      (client) => Effect.promise(() => client.end())
    )
    yield* Effect.promise(() => old.connect().then(() => old.query("begin isolation level repeatable read; select 1")))
    yield* database.query(`
      insert into ${schema}.jobs (created_at, due_at, attempt, item, priority, tenanted, run, stage, kind, queue)
      select now(), now() - interval '1 hour', 0, 0, 0, false, n, 'run', 'count/run', 'default'
      from generate_series(1, ${DEAD}) n;
      delete from ${schema}.jobs`)
    const job = numbered(undefined, { concurrency: 1000 })
    const many = yield* engine.startMany(
      job,
      Array.from({ length: 2500 }, (_, input) => ({ input }))
    )
    yield* work([job])
    yield* engine.wait(many.at(-1).run)

    // With an older due time than any floor, as after a start in a long transaction.
    const late = yield* start(job, 0, { delay: "1 day" })
    yield* database.query(`update ${schema}.jobs set due_at = now() - interval '2 hours' where run = '${late}'`)
    const others = yield* Effect.forEach([{ priority: 10 }, { priority: -10, tenant: "t" }], (how) =>
      start(job, 0, how)
    )
    yield* Effect.forEach([late, ...others], engine.wait)
    yield* engine.idle({})
    expect(yield* reader.tally({})).toMatchObject([{ state: "completed", count: 2503 }])
  })
})
