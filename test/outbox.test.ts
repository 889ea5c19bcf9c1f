import { describe, expect } from "@effect/vitest"
import { Effect, Fiber, Stream } from "effect"
import { use } from "./support/backends.js"
import { makeInstallation } from "./support/installation.js"
import { hasPostgres } from "./support/postgres.js"
import { scenarios } from "./support/scenario.js"
import { until } from "./support/time.js"

describe.skipIf(!hasPostgres)("the outbox, on postgres", () => {
  const test = scenarios(Effect.flatMap(use.postgres(), makeInstallation)).live

  test("a consumer that resumes gets an event which began first and committed last", function* ({ database, open }) {
    const [slow, quick, consumer] = yield* Effect.replicateEffect(open(), 3)
    const { schema } = database.options
    const [first, second, third] = yield* Effect.replicateEffect(quick.add(), 3)
    // Holds a commit open, with its ledger entry written, until the gate has a row.
    yield* database.query(`
      create table ${schema}.gate ();
      create function ${schema}.linger() returns trigger language plpgsql as $$ begin
        while new::text like '%lingering%' and not exists (select from ${schema}.gate) loop perform pg_sleep(0.01); end loop;
        return null;
      end $$;
      create trigger linger after insert on ${schema}.ledger for each row execute function ${schema}.linger()`)
    const openGate = database.query(`insert into ${schema}.gate default values`)
    const lingering = yield* Effect.forkScoped(slow.cancel(first, { message: "lingering" }))
    yield* Effect.addFinalizer(() => openGate)
    const asleep = "select from pg_stat_activity where datname = current_database() and wait_event = 'PgSleep'"
    yield* until(database.query(asleep), ({ length }) => length > 0)

    yield* quick.cancel(second)
    const seen = [...(yield* Stream.runCollect(consumer.events()))]
    expect(seen.map(({ data }) => data.document)).toEqual([second])

    const resumed = consumer.events({ after: seen[0].position, follow: true })
    const following = yield* Effect.forkScoped(Stream.runCollect(Stream.take(resumed, 2)))
    yield* Effect.all([openGate, Fiber.join(lingering), quick.cancel(third)])
    const rest = [...(yield* Fiber.join(following))]
    expect(rest.map(({ data }) => data.document)).toEqual([first, third])
    expect([...(yield* Stream.runCollect(consumer.events()))]).toEqual([...seen, ...rest])
  })
})
