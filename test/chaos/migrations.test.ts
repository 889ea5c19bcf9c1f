import { PgStore } from "docflow/store-pg"
import { afterAll, describe, expect } from "vitest"
import { migrations } from "../../packages/store-pg/src/migrations/index.js"
import { changed, connect } from "./support/database.mjs"
import { progress, startLoad } from "./support/load.mjs"
import { prepareSite, run } from "./support/site.mjs"
import { canBreakPostgres, expectSound, open, scenario, sharedServer, stopSharedServer } from "./support/suite.js"
import { range, until } from "./support/waiting.mjs"

const RELEASED = migrations.length

afterAll(stopSharedServer)

// Apart from the other scenarios, since one of these changes the list of migrations for its whole process.
describe.skipIf(!canBreakPostgres)("migrations", () => {
  scenario("are applied once by ten workers that start together, though one is killed half-way", async (scope) => {
    const database = await (await sharedServer()).newDatabase()
    const empty = await prepareSite(scope, database)
    // Whoever migrates stops at its first index, for as long as this connection lasts.
    const gate = await connect(database.url)
    await gate.query(`
      select pg_advisory_lock(1);
      create function pause() returns event_trigger language plpgsql as $$ begin perform pg_advisory_xact_lock(1); end $$;
      create event trigger pause on ddl_command_end when tag in ('CREATE INDEX') execute function pause()`)
    const workers = range(10).map((index) =>
      empty.spawnPuppet(`${index}`, {
        migrate: true,
        url: changed(database.url, { search: `application_name=${index}` })
      })
    )
    const waiting = await until(
      () => database.sessions("wait_event = 'advisory'"),
      ({ length }) => length === 10
    )
    await workers[waiting.find(({ backend_xid }) => backend_xid !== null).application_name].kill()
    await gate.end()

    await empty.calls.some("ready", 9)
    const applied = empty.calls.all("migrated").map(({ detail }) => detail.to - detail.from)
    expect(applied.sort()).toEqual([...Array(8).fill(0), RELEASED])
    const site = await empty.open()
    await site.submitMany(20)
    await site.idle()
    expect(workers.filter((worker) => worker.isAlive())).toHaveLength(9)
    await expectSound(site)
  })

  scenario("that are compatible are applied under load, beside workers of the version before", async (scope) => {
    const site = await open(scope)
    const workers = await Promise.all([site.puppet("a"), site.puppet("b")])
    const stopLoad = startLoad(scope, site, { lanes: 4, pauseMs: 30 })
    // Only this process learns of them: the workers run the built package. They lock tables in both orders.
    scope.defer(() => migrations.splice(RELEASED))
    const tables = ["workers", "records", "runs", "jobs", "results", "ledger"]
    for (const round of range(6)) {
      await progress(site, 5)
      const widen = (s, table) =>
        `alter table ${s}.${table} add added_${round} int; create index on ${s}.${table} (added_${round});`
      const order = round % 2 ? tables : tables.toReversed()
      migrations.push({ incompatible: false, sql: (s) => order.map((table) => widen(s, table)).join("") })
      const to = migrations.length
      expect(await run(PgStore.migrate({ url: site.database.url }))).toEqual({ from: to - 1, to })
    }
    await progress(site)
    await stopLoad()

    await Promise.all(workers.map((worker) => worker.stop()))
    await site.submit("after")
    await site.puppet("restarted")
    await expectSound(site)
    expect(await site.database.query("select from pg_index where not indisvalid")).toEqual([])
  })
})
