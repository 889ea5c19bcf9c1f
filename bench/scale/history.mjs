// Fills a database: a few real documents and as many real waiting jobs, whose rows are then copied in SQL.
import assert from "node:assert/strict"
import { join } from "node:path"
import { Fiber, Layer } from "effect"
import { Docflow, EventLog } from "../../dist/core/src/index.js"
import { FileBlobs } from "../../dist/node/src/index.js"
import { FakeConverter } from "../../dist/store-memory/src/testing/index.js"
import { PgStore } from "../../dist/store-pg/src/index.js"
import { count } from "../database.mjs"
import { concurrently, until } from "../measure.mjs"
import { sleeper, times, withServices } from "./support.mjs"

export const SAMPLE = 200
const DAY_MS = 86_400_000

const refusing = (word, reason) => (call) =>
  Buffer.from(call.content).includes(word) ? FakeConverter.error(reason) : undefined
const converter = FakeConverter.layer({
  validate: refusing("corrupt", "corrupt"),
  preview: refusing("slow", "deadline_exceeded")
})

export const docflowLayer = (url, folder) =>
  Docflow.layer().pipe(
    Layer.provideMerge(Layer.mergeAll(converter, EventLog.layer)),
    Layer.provideMerge(Layer.merge(PgStore.layer({ url, migrate: true }), FileBlobs.layer(join(folder, "blobs"))))
  )

/** Of a hundred documents, two are rejected and one fails. Half belong to one of ten tenants. */
const submission = (n) => ({
  key: `upload-${n}`,
  filename: `${["Lease", "invoice", "scan"][n % 3]}-${n}.pdf`,
  tenant: n % 20 < 10 ? `tenant-${n % 20}` : undefined,
  content: Buffer.from(`${n} ${{ 1: "corrupt", 15: "corrupt", 2: "slow" }[n % 100] ?? "sound"}`)
})

async function makeSample({ engine, fork, run }, db) {
  const docflow = await run(Docflow.Docflow)
  const worker = await fork(docflow.work({ maintenance: false }))
  await concurrently(32, SAMPLE, (n) => run(docflow.submit(submission(n))))
  await until(async () => (await count(db, "docflow.jobs")) === 0, 100)
  await run(Fiber.interrupt(worker))
  // Half are due, in a queue that nobody serves. Half are for next month, in a queue that documents use.
  const starts = (options) => times(SAMPLE / 2, () => ({ input: 0, ...options }))
  await run(engine.startMany(sleeper("backlog"), starts()))
  await run(engine.startMany(sleeper("reminder", "notification"), starts({ delay: 30 * DAY_MS })))
}

// Copies sort before the originals, and each copy's jobs after its documents.
const runId = (column) => `'00' || lpad(copy::text, 5, '0') || substr(${column}, 5)`
const documentId = (column) => `'doc_' || copy * ${SAMPLE} + substr(${column}, 5)::int`
const earlier = (column) => `${column} - (copies - copy) * interval '2 min'`

/** For each table: the rows to copy, in the order of its key, and what differs in a copy. */
const COPIES = {
  runs: {
    sample: "true order by id",
    id: runId("id"),
    subject_id: documentId("subject_id"),
    input: `coalesce(replace(input::text, subject_id, ${documentId("subject_id")})::json, input)`,
    created_at: earlier("created_at"),
    updated_at: earlier("updated_at")
  },
  records: {
    sample: "kind = 'document' order by id",
    id: documentId("id"),
    key: "copy || '-' || key",
    run: runId("run"),
    label: `replace(label, '.pdf', '-' || copy || '.pdf')`,
    body: `replace(body::text, '.pdf', '-' || copy || '.pdf')::json`
  },
  jobs: { sample: "true order by id", id: `id + copy * ${100 * SAMPLE}`, run: runId("run") },
  results: { sample: "true order by run, item, stage", run: runId("run") },
  ledger: { sample: "true order by run, commit, step", run: runId("run"), position: "null" }
}

/** After a truncate in the same transaction, a server with `wal_level = minimal` writes no WAL for the rows. */
async function copy(db, table, { sample, ...changes }, copies) {
  const { fields } = await db.query(`select * from docflow.${table} limit 0`)
  await db.query(`
    create temp table original on commit drop as table docflow.${table};
    create temp table sample on commit drop as select * from original where ${sample};
    truncate docflow.${table};
    insert into docflow.${table} overriding system value
    select ${fields.map(({ name }) => changes[name] ?? name)}
    from (select ${copies} as copies) total, generate_series(1, ${copies - 1}) copy,
      lateral (select * from sample where copy > 0 offset 0) sample;
    insert into docflow.${table} overriding system value table original`)
}

export async function fill(url, db, folder, copies) {
  await withServices(docflowLayer(url, folder), (services) => makeSample(services, db))
  for (const [table, how] of Object.entries(COPIES)) await copy(db, table, how, copies)
  await db.query(`
    select setval('docflow.numbers', ${(copies + 1) * SAMPLE}),
      setval(pg_get_serial_sequence('docflow.jobs', 'id'), (select max(id) from docflow.jobs))`)
  await db.query("vacuum analyze")
  await db.query("checkpoint")
  assert.equal(await count(db, "docflow.jobs"), copies * SAMPLE, "waiting jobs")
  assert.equal(await count(db, "docflow.runs where workflow = 'document' and state <> 'active'"), copies * SAMPLE)
}
