// A claim must cost the same behind a backlog of jobs that it cannot take as behind a tenth of that backlog.
import assert from "node:assert/strict"
import { Fiber } from "effect"
import { Worker } from "../../dist/core/src/index.js"
import { count } from "../database.mjs"
import { median } from "../measure.mjs"
import { chosen, engineLayer, milliseconds, report, sleeper, times, withDatabase, withServices } from "./support.mjs"

const BACKLOGS = [20_000, 200_000]
const JOBS = 1000
const job = sleeper("work")

/** Each gives the kind and due time of the backlog, which belongs to the tenant `a`. */
const CASES = {
  "held-tenant": {
    setUp: (_, db) => db.query("insert into docflow.holds values (now() + interval '1 day', 'work', 'a')")
  },
  "unknown-kind": { kind: "unknown/run" },
  "fair-scheduled": { due: "1 day", setUp: ({ queues, run }) => run(queues.limit("work", { fair: true })) }
}

const ADD_BACKLOG = `
  insert into docflow.jobs (created_at, due_at, attempt, item, priority, tenanted, tenant, run, stage, kind, queue)
  select now(), now() + $3::interval, 0, 0, 0, true, 'a', '0-backlog-' || n, 'run', $2, 'work' from generate_series(1, $1) n`

const drainMs = ({ due = "-1 hour", kind = `work/${job.plan.stages[0].name}`, setUp }, backlog) =>
  withDatabase((url, db) =>
    withServices(engineLayer(url), async (services) => {
      const { engine, fork, run } = services
      await setUp?.(services, db)
      await db.query(ADD_BACKLOG, [backlog, kind, due])
      const worker = await fork(Worker.run([job]))
      const starts = times(JOBS, (n) => ({ input: 0, tenant: ["b", "c"][n % 2] }))
      const samples = []
      while (samples.length < 5) {
        const drain = () => run(engine.startMany(job, starts)).then(() => run(engine.idle({ workflows: ["work"] })))
        samples.push(await milliseconds(drain))
      }
      await run(Fiber.interrupt(worker))
      assert.equal(await count(db, "docflow.runs where state = 'completed'"), samples.length * JOBS, "jobs done")
      assert.equal(await count(db, "docflow.jobs where attempt = 0"), backlog, "the backlog is untouched")
      // The first two warm up.
      return median(samples.slice(2))
    })
  )

for (const [name, given] of chosen(CASES, process.argv.slice(2))) {
  const ms = [await drainMs(given, BACKLOGS[0]), await drainMs(given, BACKLOGS[1])]
  report({ check: name, backlogs: BACKLOGS, ms, growth: ms[1] / ms[0], met: ms[1] < 2 * ms[0] })
}
