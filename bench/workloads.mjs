// A peer module exports `presets` and `open(url, settings, db)`, which resolves to:
//   enqueue(id), enqueueMany(ids)  add no-op jobs
//   workJobs(onJob)                start a worker that calls onJob(id) for each job
//   submit(uploadKey)              start one document workflow
//   workDocuments(onStage)         start a worker that calls onStage(stage) as each stage's work
//   unfinished()                   how many jobs or workflows are not yet durably complete
//   pollMs                         the polling period that idle latency depends on, or 0
//   close()
import assert from "node:assert/strict"
import { fork } from "node:child_process"
import { once } from "node:events"
import { setTimeout as sleep } from "node:timers/promises"
import { count, STAGES } from "./database.mjs"
import { concurrently, latency, throughput, until } from "./measure.mjs"

const CALLERS = 32
const BULK_SIZE = 5000
const SETTLE_MS = 500 // Lets a new worker connect and start listening.

async function enqueueInBulk(peer, n) {
  for (let first = 0; first < n; first += BULK_SIZE) {
    await peer.enqueueMany(Array.from({ length: Math.min(BULK_SIZE, n - first) }, (_, i) => first + i))
  }
}

async function insertion({ peer, db, n }, insert) {
  const result = await throughput(db, n, insert)
  assert.equal(await peer.unfinished(), n, "jobs stored")
  return result
}

async function jobs({ peer, db, n }) {
  await enqueueInBulk(peer, n)
  await db.query("analyze")
  const runs = new Uint32Array(n)
  const allStarted = Promise.withResolvers()
  let started = 0
  const result = await throughput(db, n, async () => {
    await peer.workJobs((id) => {
      runs[id]++
      if (++started === n) allStarted.resolve()
    })
    await allStarted.promise
    await until(async () => (await peer.unfinished()) === 0)
  })
  assert(
    runs.every((times) => times === 1),
    "every job ran exactly once"
  )
  return result
}

async function jobLatency({ peer, n }) {
  let started
  await peer.workJobs(() => started.resolve(performance.now()))
  await sleep(SETTLE_MS)
  return latency(n, peer.pollMs, async (id) => {
    started = Promise.withResolvers()
    const start = performance.now()
    await peer.enqueue(id)
    return (await started.promise) - start
  })
}

/** Starts the document worker. `notified(k)` resolves once k notify results are committed. */
async function startDocumentWorker(peer, db) {
  const runs = Object.fromEntries(STAGES.map((stage) => [stage, 0]))
  let wake = () => {}
  await peer.workDocuments((stage) => {
    runs[stage]++
    if (stage === "notify") wake()
  })
  await sleep(SETTLE_MS)

  async function notified(k, intervalMs) {
    while (runs.notify < k) await new Promise((resolve) => (wake = resolve))
    await until(async () => (await count(db, `stage_results where stage = 'notify'`)) >= k, intervalMs)
  }

  async function verify(n) {
    await until(async () => (await peer.unfinished()) === 0)
    assert.equal(await count(db, "documents"), n, "documents")
    for (const stage of STAGES) {
      assert.equal(await count(db, "stage_results where stage = $1", [stage]), n, `${stage} rows`)
      assert.equal(runs[stage], n, `${stage} executions`)
    }
    const outOfOrder = await count(
      db,
      `
      (values ('validate', 'preview'), ('validate', 'metadata'), ('preview', 'finalize'),
              ('metadata', 'finalize'), ('finalize', 'notify')) edge (parent, child)
      join stage_results p on p.stage = edge.parent
      join stage_results c on c.stage = edge.child and c.document_id = p.document_id
      where c.created_at < p.created_at`
    )
    assert.equal(outOfOrder, 0, "stages recorded before their predecessor")
  }

  return { notified, verify }
}

async function documents({ peer, db, n }, submit = () => concurrently(CALLERS, n, (i) => peer.submit(`upload-${i}`))) {
  const worker = await startDocumentWorker(peer, db)
  const result = await throughput(db, n, async () => {
    await submit()
    await worker.notified(n)
  })
  await peer.submit("upload-0") // A repeated upload key must not start a second workflow.
  await worker.verify(n)
  return result
}

/** Runs `body(child)` beside a second docflow process, whose CPU time and round trips are not counted. */
async function withSecondProcess({ url, settings }, body) {
  const env = { ...process.env, DATABASE_URL: url }
  const child = fork(new URL("apart.mjs", import.meta.url), [JSON.stringify(settings)], { env })
  await once(child, "message")
  try {
    return await body(child)
  } finally {
    child.disconnect()
    await once(child, "exit")
  }
}

const submittersApart = (context) =>
  withSecondProcess(context, (child) =>
    documents(context, () => {
      child.send({ callers: CALLERS, n: context.n })
      return once(child, "message")
    })
  )

const twoWorkers = (context) =>
  withSecondProcess(context, async (child) => {
    let elsewhere = 0
    const workDocuments = (onStage) => {
      child.send({ work: true })
      child.on("message", (stages) => {
        elsewhere += stages.length
        for (const stage of stages) onStage(stage)
      })
      return context.peer.workDocuments(onStage)
    }
    const result = await documents({ ...context, peer: { ...context.peer, workDocuments } })
    return { ...result, secondWorkersShare: elsewhere / (context.n * STAGES.length) }
  })

async function documentLatency({ peer, db, n }) {
  const worker = await startDocumentWorker(peer, db)
  const result = await latency(n, peer.pollMs, async (i) => {
    const start = performance.now()
    await peer.submit(`upload-${i}`)
    await worker.notified(i + 1, 0)
    return performance.now() - start
  })
  await worker.verify(n)
  return result
}

export const workloads = {
  jobs: { n: 50_000, run: jobs },
  "insert-bulk": { n: 50_000, run: (c) => insertion(c, () => enqueueInBulk(c.peer, c.n)) },
  "insert-single": { n: 10_000, run: (c) => insertion(c, () => concurrently(CALLERS, c.n, c.peer.enqueue)) },
  documents: { n: 5_000, run: documents },
  "documents-apart": { n: 5_000, run: submittersApart, only: "docflow" },
  "documents-two-workers": { n: 5_000, run: twoWorkers, only: "docflow" },
  latency: { n: 200, run: documentLatency },
  "job-latency": { n: 200, run: jobLatency }
}
