// Times each kind of work at a usual size and at ten times that. Its cost must grow no faster than the work does.
import assert from "node:assert/strict"
import { createHash, randomBytes, randomUUID } from "node:crypto"
import { Effect, Redacted, Schema, Stream } from "effect"
import { Discard, Docflow, Job, Worker, Workflow } from "../../dist/core/src/index.js"
import { NodeDocflow } from "../../dist/node/src/index.js"
import { Server } from "../../dist/server/src/index.js"
import { BUCKET, startSeaweed } from "../../test/support/seaweed.mjs"
import { count } from "../database.mjs"
import { median } from "../measure.mjs"
import { chosen, milliseconds, report, sleeper, times, withDatabase, withFolder, withServices } from "./support.mjs"

/** Ten, and room for noise. */
const MAX_GROWTH = 15
const digestOf = (bytes) => `sha256:${createHash("sha256").update(bytes).digest("hex")}`

// Each of these prepares, and gives a function that does work of a size, checks it, and says how many ms it took.

async function fanOut({ engine, fork, run }) {
  const workflow = Workflow.make("fan-out", { input: Schema.Number })
    .fanOut("items", {
      item: Schema.Number,
      items: ({ input }) => Effect.succeed(times(input, () => 1)),
      output: Schema.Number,
      run: ({ item }) => Effect.succeed(item)
    })
    .stage("total", {
      after: ["items"],
      output: Schema.Number,
      run: ({ results }) => Effect.succeed(results.items.length)
    })
  await fork(Worker.run([workflow]))
  return (items) =>
    milliseconds(async () => {
      const started = await run(engine.start(workflow, items))
      assert.equal((await run(engine.result(workflow, started.run))).total, items)
    })
}

async function limits({ engine, fork, queues, run }, db) {
  const job = sleeper("limited")
  await run(
    queues.limit("limited", { concurrency: 8, tenantConcurrency: 2, rate: { count: 100_000, per: "1 minute" } })
  )
  await fork(Worker.run([job]))
  return async (jobs) => {
    const starts = times(jobs, (n) => ({ input: 0, tenant: `tenant-${n % (jobs / 20)}` }))
    const ms = await milliseconds(() => run(Effect.zipRight(engine.startMany(job, starts), engine.idle({}))))
    assert.equal(await count(db, "docflow.runs where state <> 'completed'"), 0)
    return ms
  }
}

async function redrive({ docflow, engine, fork, run }, db) {
  const broken = new Discard({ fault: "environment", reason: "broken" })
  const job = Job.make("flaky", { args: Schema.Null, run: (_, { attempt }) => (attempt === 1 ? broken : Effect.void) })
  await fork(Worker.run([job], { queues: { [job.plan.stages[0].queue]: 100 } }))
  return async (letters) => {
    const starts = times(letters, () => ({ input: null }))
    await run(Effect.zipRight(engine.startMany(job, starts), engine.idle({})))
    const ms = await milliseconds(async () => {
      assert.equal((await run(docflow.deadLetters.retry({ all: true }))).done, letters)
      await run(engine.idle({}))
    })
    assert.equal(await count(db, "docflow.runs where state <> 'completed'"), 0)
    return ms
  }
}

async function upload({ run }) {
  const token = randomUUID()
  const url = await run(Server.listen(Server.make({ adminToken: Redacted.make(token) }), { port: 0 }))
  return (megabytes) => {
    const body = randomBytes(megabytes * 1e6)
    const digest = digestOf(body)
    return milliseconds(async () => {
      const headers = { authorization: `Bearer ${token}` }
      const response = await fetch(`${url}/api/documents?filename=scan.pdf`, { method: "POST", headers, body })
      assert.equal(response.status, 201)
      assert((await response.text()).includes(digest), "the digest of what was stored")
    })
  }
}

const s3 =
  ({ docflow, run }) =>
  (megabytes) => {
    const content = randomBytes(megabytes * 1e6)
    return milliseconds(async () => {
      const { document } = await run(docflow.submit({ filename: "scan.pdf", content }))
      const chunks = await run(Stream.runCollect(docflow.download(document.document, "input")))
      assert(Buffer.concat([...chunks]).equals(content), "the bytes come back")
    })
  }

async function office({ docflow, fork, run }) {
  await fork(docflow.work({ maintenance: false }))
  const preview = async () => {
    const content = Buffer.from(`{\\rtf1\\ansi ${times(3, () => `Lease ${randomUUID()}`).join("\\page ")}}`)
    const { document } = await run(docflow.submit({ filename: "lease.rtf", content }))
    const { artifacts, state, warnings } = await run(docflow.wait(document.document))
    assert.deepEqual([state, warnings, artifacts.some(({ stage }) => stage === "preview")], ["completed", [], true])
  }
  return (documents) => milliseconds(() => Promise.all(times(documents, preview)))
}

const CASES = {
  "fan-out": { prepare: fanOut, usual: 1000, unit: "items" },
  limits: { prepare: limits, usual: 400, unit: "jobs, 20 for each tenant" },
  redrive: { prepare: redrive, usual: 500, unit: "dead letters" },
  upload: { prepare: upload, usual: 10, unit: "MB" },
  s3: { prepare: s3, usual: 10, unit: "MB up and down", blobs: `s3://${BUCKET}/growth` },
  office: { prepare: office, usual: 4, unit: "documents" }
}

async function measure(name, { prepare, unit, usual }, options, db) {
  await Effect.runPromise(NodeDocflow.migrate(options))
  await withServices(NodeDocflow.layer(options), async (services) => {
    const work = await prepare({ ...services, docflow: await services.run(Docflow.Docflow) }, db)
    await work(usual)
    const ms = [median([await work(usual), await work(usual), await work(usual)]), await work(10 * usual)]
    report({
      check: name,
      sizes: [usual, 10 * usual],
      unit,
      ms,
      growth: ms[1] / ms[0],
      met: ms[1] < MAX_GROWTH * ms[0]
    })
  })
}

for (const [name, given] of chosen(CASES, process.argv.slice(2))) {
  const seaweed = given.blobs && (await startSeaweed())
  Object.assign(process.env, seaweed?.env)
  await withFolder((home) =>
    withDatabase((databaseUrl, db) =>
      measure(name, given, { home, databaseUrl, blobs: given.blobs ?? `${home}/blobs` }, db)
    )
  )
  await seaweed?.destroy()
}
