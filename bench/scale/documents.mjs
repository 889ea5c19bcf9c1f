// The `documents` workload, for a database that holds other work too and is measured more than once.
import assert from "node:assert/strict"
import { randomUUID } from "node:crypto"
import { Worker } from "../../dist/core/src/index.js"
import { STAGES } from "../database.mjs"
import { concurrently, median, throughput, until } from "../measure.mjs"
import { defineWorkflow, presets } from "../peers/docflow.mjs"

const NAME = "five-stages"

/** Starts a worker. The function that it gives takes `n` workflows through, and says what they cost. */
export async function workDocuments({ engine, fork, run }, db) {
  let executions = 0
  const workflow = defineWorkflow(() => executions++, NAME)
  const queues = Object.fromEntries(workflow.plan.stages.map(({ queue }) => [queue, presets.tuned.concurrency]))
  await fork(Worker.run([workflow], { queues }))
  return async (n) => {
    executions = 0
    const runs = []
    const cost = await throughput(db, n, async () => {
      await concurrently(32, n, async () => {
        const key = randomUUID()
        runs.push((await run(engine.start(workflow, { uploadKey: key }, { key }))).run)
      })
      await until(() => executions >= n * STAGES.length)
    })
    await run(engine.idle({ workflows: [NAME] }))
    const { rows } = await db.query("select count(*)::int as n from docflow.results where run = any($1)", [runs])
    assert.deepEqual([executions, rows[0].n], [n * STAGES.length, n * STAGES.length], "executions and results")
    return cost
  }
}

/** Alternates the two after a round to warm up, and gives the share of the first's median rate that the second keeps. */
export async function compare(usual, burdened, { n, rounds }) {
  const samples = { usual: [], burdened: [] }
  for (let round = 0; round <= rounds; round++) {
    const rates = [(await usual(n)).perSecond, (await burdened(n)).perSecond]
    if (round === 0) continue
    samples.usual.push(rates[0])
    samples.burdened.push(rates[1])
  }
  return { ...samples, kept: median(samples.burdened) / median(samples.usual) }
}
