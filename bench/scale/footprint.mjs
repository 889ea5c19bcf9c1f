// A worker's memory over 100,000 workflows, and what an idle `docflow work` costs. Needs Linux and pg_stat_statements.
import assert from "node:assert/strict"
import { spawn } from "node:child_process"
import { once } from "node:events"
import { readdirSync, readFileSync } from "node:fs"
import { setTimeout as sleep } from "node:timers/promises"
import { fileURLToPath } from "node:url"
import { atExit } from "../../test/support/cluster.mjs"
import { count, STAGES, withScratchDatabase, withServer } from "../database.mjs"
import { until } from "../measure.mjs"
import { defineWorkflow } from "../peers/docflow.mjs"
import { chosen, engineLayer, report, startWorker, times, withFolder, withServices } from "./support.mjs"

const WORKFLOWS = 100_000
const STEPS = 10
const IDLE_SECONDS = 60
const program = fileURLToPath(new URL("../../dist/bin/docflow.js", import.meta.url))

const memory = (url, db) =>
  withServices(engineLayer(url), async ({ engine, run }) => {
    const worker = await startWorker(url, "documents")
    const workflow = defineWorkflow(() => {})
    const samples = []
    while (samples.length < STEPS) {
      const starts = times(WORKFLOWS / STEPS, (n) => ({ input: { uploadKey: `${samples.length}-${n}` } }))
      await run(engine.startMany(workflow, starts))
      await until(async () => (await count(db, "(select from docflow.jobs limit 1) any_job")) === 0, 250)
      samples.push(await worker.memory())
    }
    await worker.stop()
    assert.equal(await count(db, "docflow.results"), WORKFLOWS * STAGES.length, "results")
    const [liveMB, residentMB] = ["liveMB", "residentMB"].map((name) => samples.map((sample) => sample[name]))
    const { peakMB } = samples.at(-1)
    report({ check: "memory", liveMB, residentMB, peakMB, met: peakMB < 200 && liveMB.at(-1) < 1.1 * liveMB[1] })
  })

/** Of all the process's threads, from the scheduler's own count of nanoseconds. */
const cpuSeconds = (pid) =>
  readdirSync(`/proc/${pid}/task`)
    .map((task) => Number.parseInt(readFileSync(`/proc/${pid}/task/${task}/schedstat`, "utf8"), 10) / 1e9)
    .reduce((sum, seconds) => sum + seconds)

const QUERIES = `
  select coalesce(sum(calls), 0)::int as n from pg_stat_statements
  where toplevel and dbid = (select oid from pg_database where datname = current_database()) and query not like '%pg_stat%'`

const idle = (url, db) =>
  withFolder(async (folder) => {
    await db.query("create extension pg_stat_statements")
    await withServices(engineLayer(url), async () => {})
    const env = { PATH: process.env.PATH, DOCFLOW_DATABASE_URL: url, DOCFLOW_BLOBS: folder }
    const child = spawn(process.execPath, [program, "work"], { env, cwd: folder, stdio: ["ignore", 2, 2] })
    const withdraw = atExit(() => child.kill("SIGKILL"))
    await until(async () => child.exitCode !== null || (await count(db, "docflow.leases")) === 1, 250)
    await sleep(15_000)
    const read = async () => ({ cpu: cpuSeconds(child.pid), queries: (await db.query(QUERIES)).rows[0].n })
    const [before, , after] = [await read(), await sleep(IDLE_SECONDS * 1000), await read()]
    child.kill()
    await once(child, "exit")
    withdraw()
    const percentOfCore = (100 * (after.cpu - before.cpu)) / IDLE_SECONDS
    const queriesPerSecond = (after.queries - before.queries) / IDLE_SECONDS
    assert(queriesPerSecond > 0, "the worker polls")
    report({ check: "idle worker", percentOfCore, queriesPerSecond, met: percentOfCore < 1 && queriesPerSecond <= 2 })
  })

const parts = chosen({ memory, idle }, process.argv.slice(2))
await withServer(
  async (server) => {
    for (const [, part] of parts) await withScratchDatabase(server, part)
  },
  { shared_preload_libraries: "pg_stat_statements" }
)
