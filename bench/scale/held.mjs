// The `documents` workload must keep half its throughput while an old transaction holds back vacuum.
import assert from "node:assert/strict"
import { parseArgs } from "node:util"
import pg from "pg"
import { median } from "../measure.mjs"
import { workDocuments } from "./documents.mjs"
import { engineLayer, report, withDatabase, withServices } from "./support.mjs"

const N = 3000
const { values: flags } = parseArgs({
  options: { seconds: { type: "string", default: "300" }, dead: { type: "string", default: "0" } }
})

/** What this many workflows leave in the table of jobs, if each waited for its first stage and none of the others. */
const leaveDeadJobs = (workflows) => `
  insert into docflow.jobs (created_at, due_at, attempt, item, priority, tenanted, run, stage, kind, queue, worker, claimed_at)
  select now(), now() - interval '5 s' - n * interval '1 ms', 0, 0, 0, false, '0-dead-' || n, 'validate', 'dead', 'validation',
    worker, case when worker is not null then now() end
  from generate_series(${workflows}, 1, -1) n, (select null union all select id from docflow.leases, generate_series(1, 5)) w(worker);
  delete from docflow.jobs where kind = 'dead'`

async function rates(work, isEnough) {
  const all = []
  while (all.length < 3 || !isEnough()) all.push((await work(N)).perSecond)
  return all
}

await withDatabase((url, db) =>
  withServices(engineLayer(url), async (services) => {
    const work = await workDocuments(services, db)
    await work(N)
    const usual = await rates(work, () => true)

    const holder = new pg.Client(url)
    await holder.connect()
    await holder.query("begin isolation level repeatable read; select from docflow.runs limit 1")
    await db.query(leaveDeadJobs(Number(flags.dead)))
    const end = performance.now() + 1000 * Number(flags.seconds)
    const held = await rates(work, () => performance.now() > end)
    const { rows } = await holder.query("select count(*)::int as n from docflow.runs")
    assert.equal(rows[0].n, N * (usual.length + 1), "the snapshot is still the old one")
    await holder.end()

    const kept = median(held.slice(-3)) / median(usual)
    report({ check: "held transaction", ...flags, usual, held, kept, met: kept > 0.5 })
  })
)
