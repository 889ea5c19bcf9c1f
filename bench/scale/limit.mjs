// Four worker processes of ten slots: a shared limit of 40 must keep 90% of their throughput.
import assert from "node:assert/strict"
import { count } from "../database.mjs"
import { median } from "../measure.mjs"
import {
  engineLayer,
  milliseconds,
  report,
  sleeper,
  startWorker,
  times,
  withDatabase,
  withServices
} from "./support.mjs"

const JOBS = 2000
const JOB_MS = 50
const ROUNDS = 3

async function drain({ engine, run }, name, n) {
  const starts = times(n, () => ({ input: JOB_MS }))
  const ms = await milliseconds(async () => {
    await run(engine.startMany(sleeper(name), starts))
    await run(engine.idle({ workflows: [name] }))
  })
  return Math.round((1000 * n) / ms)
}

await withDatabase((url, db) =>
  withServices(engineLayer(url), async (services) => {
    await services.run(services.queues.limit("limited", { concurrency: 40 }))
    const workers = await Promise.all(times(4, () => startWorker(url, "sleepers")))
    const samples = { unlimited: [], limited: [] }
    for (let round = 0; round <= ROUNDS; round++) {
      for (const name of Object.keys(samples)) {
        const perSecond = await drain(services, name, JOBS)
        // The first round warms the workers up.
        if (round > 0) samples[name].push(perSecond)
      }
    }
    await Promise.all(workers.map(({ stop }) => stop()))
    assert.equal(
      await count(db, "docflow.runs where state = 'completed' and revision = 2"),
      2 * JOBS * (ROUNDS + 1),
      "jobs done at one try"
    )
    const kept = median(samples.limited) / median(samples.unlimited)
    report({ check: "shared limit of 40", jobMs: JOB_MS, ...samples, kept, met: kept >= 0.9 })
  })
)
