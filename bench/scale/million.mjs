// A million finished documents and a million waiting jobs: reads, throughput, pruning and scheduled maintenance.
import assert from "node:assert/strict"
import { parseArgs } from "node:util"
import { Fiber } from "effect"
import pg from "pg"
import { Docflow } from "../../dist/core/src/index.js"
import { count, withScratchDatabase, withServer } from "../database.mjs"
import { median, until } from "../measure.mjs"
import { compare, workDocuments } from "./documents.mjs"
import { docflowLayer, fill, SAMPLE } from "./history.mjs"
import { reads } from "./reads.mjs"
import { chosen, engineLayer, milliseconds, report, withFolder, withServices } from "./support.mjs"

const SETTINGS = { shared_buffers: "2GB", max_wal_size: "8GB", wal_level: "minimal", max_wal_senders: 0 }
const N = 3000
const PRUNED = 100_000
const MAINTENANCE_MS = 30_000

const { values: flags, positionals } = parseArgs({
  allowPositionals: true,
  options: { n: { type: "string", default: "1000000" }, keep: { type: "string" }, only: { type: "string" } }
})

const withDocuments = (url, db, body) =>
  withServices(engineLayer(url), async (services) => body(await workDocuments(services, db)))

async function throughput(url, db) {
  const figures = await withScratchDatabase(url, (emptyUrl, emptyDb) =>
    withDocuments(emptyUrl, emptyDb, (empty) =>
      withDocuments(url, db, (full) => compare(empty, full, { n: N, rounds: 3 }))
    )
  )
  report({ check: "throughput against an empty database", ...figures, met: figures.kept >= 0.8 })
}

/** Finished jobs whose retention has passed, each with a result and a row of the ledger. */
const ADD_RIPE = `
  with ripe as (
    insert into docflow.runs (created_at, updated_at, prune_at, revision, id, workflow, plan, state, input, stages)
    select created_at, updated_at, now(), 2, '000-ripe-' || n, 'ripe', plan, 'completed', input, stages
    from (select * from docflow.runs where workflow = 'backlog' limit 1) r, generate_series(1, ${PRUNED}) n returning id),
  results as (insert into docflow.results select now(), 1, 0, id, 'run', 'null' from ripe)
  insert into docflow.ledger (commit, at, step, run, entries) select 1, now(), 0, id, entries from ripe, (select entries from docflow.ledger limit 1) l`

const pruning = (url, db) =>
  withDocuments(url, db, async (work) => {
    const left = () => count(db, "docflow.runs where prune_at <= now()")
    await db.query(ADD_RIPE)
    await work(N)
    const usual = [await work(N), await work(N), await work(N)].map(({ perSecond }) => perSecond)
    assert.equal(await left(), PRUNED, "pruning has not begun")
    await until(async () => (await left()) < PRUNED, 500)
    const burdened = []
    const ms = await milliseconds(async () => {
      while ((await left()) > 0) burdened.push((await work(N)).perSecond)
    })
    const kept = Math.min(...burdened) / median(usual)
    report({
      check: "throughput while pruning",
      pruned: PRUNED,
      seconds: ms / 1000,
      usual,
      burdened,
      kept,
      met: kept >= 0.5
    })
  })

const maintenance = (url, _db, folder) =>
  withServices(docflowLayer(url, folder), async ({ engine, fork, run }) => {
    const docflow = await run(Docflow.Docflow)
    const worker = await fork(docflow.work({ maintenance: false, queues: { maintenance: 1 } }))
    for (const job of docflow.maintenance.jobs.slice(0, docflow.maintenance.cron.length)) {
      const { run: id } = await run(engine.start(job, null))
      const ms = await milliseconds(() => run(engine.wait(id)))
      const { name, output, state } = await run(docflow.jobs.show(id))
      report({ check: "maintenance", name, ms, output, met: state === "completed" && ms < MAINTENANCE_MS })
    }
    await run(Fiber.interrupt(worker))
  })

const parts = chosen(
  {
    reads: (url, _db, folder) => withServices(docflowLayer(url, folder), (services) => reads(services, flags.only)),
    throughput,
    pruning,
    maintenance
  },
  positionals
)

async function measure(url, db, folder) {
  if ((await count(db, "pg_namespace where nspname = 'docflow'")) === 0) {
    const ms = await milliseconds(() => fill(url, db, folder, Math.ceil(Number(flags.n) / SAMPLE)))
    const { rows } = await db.query("select pg_database_size(current_database())::float8 / 1e9 as gigabytes")
    report({ check: "load", n: Number(flags.n), seconds: ms / 1000, ...rows[0] })
  }
  for (const [, part] of parts) await part(url, db, folder)
}

if (flags.keep && !process.env.DATABASE_URL)
  throw new Error("--keep needs DATABASE_URL, the database to fill and keep.")
await withServer(async (server) => {
  if (!flags.keep) return withFolder((folder) => withScratchDatabase(server, (url, db) => measure(url, db, folder)))
  const db = new pg.Client(server)
  await db.connect()
  await measure(server, db, flags.keep).finally(() => db.end())
}, SETTINGS)
