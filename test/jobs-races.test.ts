import { describe, expect } from "@effect/vitest"
import { Cancel, Discard, Model, Workflow } from "docflow"
import { Deferred, Effect, Either, Schema } from "effect"
import { use } from "./support/backends.js"
import { makeEngines, numbered } from "./support/jobs.js"
import { HINTS_ALONE, hasPostgres } from "./support/postgres.js"
import { scenarios } from "./support/scenario.js"
import { until } from "./support/time.js"

const AT_ONCE = { concurrency: "unbounded" } as const
const range = (length: number) => Array.from({ length }, (_, n) => n)
const keyed = (key: unknown) => ({ input: 0, unique: { key: String(key) } })
const broken = new Discard({ fault: "environment", reason: "broken" })

describe.skipIf(!hasPostgres)("on Postgres", () => {
  const test = scenarios(Effect.flatMap(use.postgres(), makeEngines)).live

  test("of 50 starts of one key at once, one is made, and again once it has lapsed", function* ({ engine, ids, open }) {
    const processes = yield* Effect.replicateEffect(open, 5)
    for (const _ of range(3)) {
      const starts = range(50).map((n) => processes[n % 5].engine.start(numbered(), n, keyed("k")))
      const started = yield* Effect.all(starts, AT_ONCE)
      expect(started.filter(({ created }) => created)).toHaveLength(1)
      expect([...new Set(started.map(({ run }) => run))]).toEqual(yield* ids({ states: ["active"] }))
      yield* engine.cancel(started[0].run)
    }
  })

  test("bulk starts of the same keys, in any order, make one run of each", function* ({ engine, ids, open }) {
    const lapsed = yield* engine.startMany(
      numbered(),
      range(100).map((n) => keyed(n * 3))
    )
    yield* Effect.forEach(lapsed, ({ run }) => engine.cancel(run), AT_ONCE)
    const processes = yield* Effect.replicateEffect(open, 4)
    const answers = yield* Effect.forEach(
      [1, 7, 149, 299],
      (step, n) => {
        const keys = range(300).map((index) => (index * step) % 300)
        const started = processes[n].engine.startMany(numbered(), keys.map(keyed))
        return Effect.map(started, (all) => all.map((one, index) => ({ ...one, key: keys[index] })))
      },
      AT_ONCE
    ).pipe(Effect.map((all) => all.flat()))
    const made = answers.filter(({ created }) => created)
    expect([made.length, new Set(answers.map(({ key, run }) => `${key} ${run}`)).size]).toEqual([300, 300])
    expect(yield* ids({ states: ["active"] })).toEqual(made.map(({ run }) => run).sort())
  })

  test("when a retry races a newer start for a key, exactly one gets it", function* (given) {
    const { engine, ids, open, stopAll, work } = given
    const job = numbered(() => broken)
    const failed = (yield* engine.startMany(job, range(30).map(keyed))).map(({ run }) => run)
    yield* work([job])
    yield* engine.idle({})
    yield* stopAll
    const other = yield* open
    const holders: Array<string> = []
    for (const [n, run] of failed.entries()) {
      const race = [Effect.either(engine.retry(run)), other.start(job, 0, keyed(n))] as const
      const [retried, holder] = yield* Effect.all(race, AT_ONCE)
      expect(Either.isRight(retried)).toBe(holder === run)
      holders.push(holder)
    }
    expect(yield* ids({ states: ["active"] })).toEqual(holders.sort())
  })

  test("a cancel from another process interrupts a running job before its worker's next heartbeat", function* (given) {
    const { engine, open, outcomes, start } = given
    const [began, interrupted] = [yield* Effect.makeLatch(), yield* Effect.makeLatch()]
    const job = numbered(() => Effect.onInterrupt(Effect.zipRight(began.open, Effect.never), () => interrupted.open))
    yield* (yield* open).work([job], HINTS_ALONE)
    const run = yield* start(job)
    yield* began.await
    yield* engine.cancel(run)
    yield* interrupted.await
    expect(yield* until(outcomes(run), ({ length }) => length)).toEqual(["cancelled cancelled_by_operator"])
  })

  test("a worker renews its lease while a long commit of its own is under way", function* (given) {
    const { database, start, store, work } = given
    const { schema } = database.options
    yield* database.query(`
      create function ${schema}.dawdle() returns trigger language plpgsql as $$ begin perform pg_sleep(20); return new; end $$;
      create trigger dawdle before update on ${schema}.runs for each row execute function ${schema}.dawdle()`)
    const sleepers = "from pg_stat_activity where datname = current_database() and wait_event = 'PgSleep'"
    yield* start(numbered())
    yield* work([numbered()])
    const [{ pid }] = yield* until(database.query(`select pid ${sleepers}`), ({ length }) => length)
    const [{ worker }] = yield* database.query(`select worker from ${schema}.jobs`)
    yield* store.renewLease(worker)
    expect(yield* database.query(`select pid ${sleepers}`)).toEqual([{ pid }])
    yield* database.query(`
      create or replace function ${schema}.dawdle() returns trigger language plpgsql as $$ begin return new; end $$;
      select pg_cancel_backend(${pid})`)
  })

  /** Its last job, which is the listing if there are no items, first waits to be told how to end. */
  const pages = (last: Effect.Effect<void, Cancel | Discard>) =>
    Workflow.make("book", {
      input: Schema.Number,
      onStop: Workflow.make("stopped", { input: Model.Stopped }).stage("tell", { run: () => Effect.void })
    })
      .fanOut("page", {
        item: Schema.Number,
        output: Schema.Number,
        items: ({ input }) => Effect.as(input === 0 ? last : Effect.void, range(input)),
        run: ({ input, item }) => Effect.as(item === input - 1 ? last : Effect.void, item)
      })
      .stage("join", {
        after: ["page"],
        output: Schema.Array(Schema.Number),
        run: (a) => Effect.succeed(a.results.page)
      })

  for (const ending of ["success", "discard", "cancel", "crash"]) {
    test(`a join of 0, 1 or 1,000 items resolves once when the last ends by ${ending}`, function* (given) {
      const { attempts, database, engine, open, reader, start, store } = given
      let gate: Deferred.Deferred<void, Cancel | Discard>
      let waiting = 0
      const workflow = pages(Effect.suspend(() => Effect.zipRight(Effect.succeed(waiting++), gate)))
      for (const { work } of yield* Effect.replicateEffect(open, 3)) yield* work([workflow], { lease: "3 seconds" })

      for (const count of [0, 1, 1000]) {
        const first = yield* Deferred.make<void, Cancel | Discard>()
        ;[gate, waiting] = [first, 0]
        const run = yield* start(workflow, count)
        yield* until(engine.get(run), (view) => waiting && (view.run.stages[0].items?.done ?? -1) === count - 1)
        gate = yield* Effect.tap(Deferred.make<void>(), (open) => Deferred.succeed(open, undefined))
        if (ending === "crash") {
          const [{ worker }] = yield* database.query(`select worker from ${database.options.schema}.jobs`)
          yield* store.closeLease(worker)
        } else {
          const endings = { success: Effect.void, discard: broken, cancel: new Cancel({ reason: "unwanted" }) }
          yield* Deferred.complete(first, endings[ending])
        }
        yield* engine.idle({})
        if (ending === "discard") yield* engine.retry(run)
        if (ending !== "cancel") expect((yield* engine.result(workflow, run)).join).toEqual(range(count))

        const events = (yield* reader.ledger([run])).map(({ entry }) => entry.event).filter((e) => e !== "attempt")
        const history = { discard: ["failed", "retried", "completed"], cancel: ["cancelled"] }[ending]
        expect(events).toEqual(["started", ...(history ?? ["completed"])])
        const joins = (yield* attempts(run)).filter(({ stage }) => stage === "join")
        const hooks = (yield* reader.runs({ workflows: ["stopped"] })).filter((view) => view.run.input.run === run)
        expect([joins.length, hooks.length]).toEqual([ending === "cancel" ? 0 : 1, history ? 1 : 0])
      }
    })
  }
})
