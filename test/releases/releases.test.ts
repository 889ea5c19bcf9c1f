/** Each folder here is an installation as a release left it. Today's code must read all of it, and finish its work. */
import { mkdirSync, readdirSync, readFileSync, writeFileSync } from "node:fs"
import { dirname, join } from "node:path"
import { describe, expect, it } from "@effect/vitest"
import { PgStore } from "docflow/store-pg"
import { Effect, Redacted, Stream } from "effect"
import manifest from "../../package.json"
import { migrations } from "../../packages/store-pg/src/migrations/index.js"
import { type SqlDatabase, scratchFolder, use } from "../support/backends.js"
import { hasPostgres } from "../support/postgres.js"
import { until } from "../support/time.js"
import { textOf } from "../support/upkeep.js"
import { bytes, clockAt, DATA_FORMAT, open, readEverything } from "./application.mjs"

const releases = readdirSync(new URL(".", import.meta.url)).filter((name) => /^\d/.test(name))

const load = (release: string) => {
  const text = (name: string) => readFileSync(new URL(`${release}/${name}`, import.meta.url), "utf8")
  const [facts, blobs, read] = ["facts", "blobs", "read"].map((name) => JSON.parse(text(`${name}.json`)))
  const schema = Array.from({ length: facts.migrations }, (_, index) => text(`migration-${index + 1}.sql`))
  return { facts, blobs, read, schema, rows: text("rows.sql") }
}
type Release = ReturnType<typeof load>

const after = ({ time }, minutes: number) =>
  clockAt(new Date(Date.parse(time) + minutes * 60_000).toISOString(), { ticks: true })

const restore = Effect.fnUntraced(function* ({ options, query }: SqlDatabase, { blobs, rows, schema }: Release) {
  yield* query(["create schema docflow", ...schema, rows].join(";"))
  const folder = yield* scratchFolder
  for (const [name, content] of Object.entries<string>(blobs)) {
    mkdirSync(dirname(join(folder, name)), { recursive: true })
    writeFileSync(join(folder, name), content, "latin1")
  }
  return { database: { ...options, schema: "docflow" }, folder }
})

/** What only later claims and notifications depend on, so that no reading shows its loss. */
const unseen = ({ query }: SqlDatabase) =>
  Effect.all([
    query("select id, priority, tenant from docflow.jobs order by id"),
    query("select kind, id from docflow.records order by kind, id")
  ])

const finishDocuments = Effect.fnUntraced(function* ({ converter, docflow, notifier }, { facts, read }: Release) {
  const [open, written] = facts.uploads
  yield* docflow.tokens.verify(open, facts.signature)
  yield* docflow.uploads.write(open, { content: bytes("open") })
  for (const id of [open, written]) yield* docflow.uploads.complete(id)
  const submit = (key: string) => docflow.submit({ key, filename: "a.pdf", content: bytes(key) })
  expect([(yield* submit("completed")).created, (yield* submit("new")).created]).toEqual([false, true])
  yield* docflow.idle()

  const finished = ["failed", "new", "notifying", "open", "queued", "retrying", "running", "uploaded", "written"]
  const { documents } = yield* docflow.list()
  expect(Object.fromEntries(documents.map(({ key, state }) => [key, state]))).toEqual({
    ...Object.fromEntries([...finished, "completed", "replaced", "tenant's"].map((key) => [key, "completed"])),
    rejected: "rejected",
    cancelled: "cancelled"
  })
  expect(notifier.calls.map(({ body }) => JSON.parse(body).data.key).sort()).toEqual(finished)
  expect(notifier.calls).toContainEqual(expect.objectContaining(facts.unconfirmed))
  // Only what had not begun needs its metadata read.
  expect(converter.calls.filter(({ operation }) => operation === "metadata")).toHaveLength(5)
  expect(yield* docflow.attempts("running", { stage: "preview" })).toMatchObject([
    { outcome: "worker_lost" },
    { outcome: "succeeded" }
  ])
  const files = [
    ["replaced", "preview"],
    ["replaced", "text"],
    ["completed", "pages/2"],
    ["completed", "caption"]
  ]
  expect(yield* Effect.forEach(files, (file) => textOf(docflow.download(...file)))).toEqual([
    "picture of replacement",
    "text of replacement",
    "picture of completed",
    "about doc_1"
  ])
  // No number is given out again, not even the deleted document's.
  const numbers = ({ document, stages }) => [Number(document.slice(4)), stages.validate.job]
  const [mine, old] = [numbers(yield* docflow.status("new")), read.documents.map(({ status }) => numbers(status))]
  expect(old.filter(([document, job]) => document >= mine[0] || job >= mine[1])).toEqual([])
  for (const { history, status } of read.documents) {
    expect((yield* docflow.history(status.document)).slice(0, history.length)).toMatchObject(history)
  }
  // What ends now comes after all that a consumer had seen.
  const later = yield* Stream.runCollect(docflow.events({ after: read.events.at(-1).position }))
  expect([...later].map(({ data }) => data.key).sort()).toEqual(finished)
})

const finishJobs = Effect.fnUntraced(function* ({ chorus, docflow, engine, handled }, { facts }: Release) {
  expect((yield* engine.result(chorus, facts.fanOut)).join).toBe("ALTO RUNNING RETRYING BASS")
  yield* until(Effect.sync(() => handled.includes("nightly")))
  yield* docflow.jobs.idle(["shout"])
  expect(handled.sort()).toEqual([
    "failed",
    "holding",
    "nightly",
    "retrying",
    "retrying",
    "running",
    "running",
    'scheduled \0 "\\'
  ])
  // The day's ration is still used up.
  expect((yield* docflow.jobs.list({ name: "whisper" })).jobs).toMatchObject([
    { state: "queued" },
    { state: "completed" }
  ])
})

it("this version has left an installation. If not, see CONTRIBUTING.md", () => {
  expect(releases).toContain(manifest.version)
})

describe.each(releases)("what %s left", (name) => {
  const release = load(name)
  const { facts, read, schema } = release
  const embedded = use.embedded()
  const database = hasPostgres ? use.postgres() : embedded

  it("was made by migrations that have not changed since. To change the schema, add one", () => {
    expect(migrations.slice(0, schema.length).map(({ sql }) => sql('"docflow"'))).toEqual(schema)
  })

  it.live("in an embedded database is in a format that this PGlite opens. If not, see CONTRIBUTING.md", () =>
    Effect.gen(function* () {
      expect(yield* (yield* embedded).query(DATA_FORMAT)).toEqual([facts.embedded])
    })
  )

  it.scopedLive("reads as it did then, and its work is finished", () =>
    Effect.gen(function* () {
      const sql = yield* database
      const place = yield* restore(sql, release)
      const [jobs, records] = yield* unseen(sql)
      yield* PgStore.migrate(place.database)
      expect(yield* unseen(sql)).toEqual([jobs, expect.arrayContaining(records)])
      expect(yield* readEverything(place, facts)).toMatchObject(read)

      // Past every lease, retry and delay, and the slot of the nightly schedule.
      const clock = after(facts, 15)
      const application = yield* open({ ...place, clock })
      const { docflow, engine, shout } = application
      yield* Effect.gen(function* () {
        expect(yield* docflow.tokens.authenticate(Redacted.make(facts.secret))).toMatchObject({ tenant: "acme" })
        expect((yield* engine.start(shout, { name: "retrying" })).created).toBe(false)
        yield* docflow.queues.resume("validation")
        yield* docflow.deadLetters.retry({ all: true })
        yield* application.work
        yield* finishDocuments(application, release)
        yield* finishJobs(application, release)
        expect((yield* docflow.doctor()).findings.filter(({ level }) => level === "error")).toEqual([])
      }).pipe(Effect.scoped, Effect.withClock(clock))

      // Once their week is over, the jobs of then are pruned with those of now.
      const later = yield* open({ ...place, clock: after(facts, 8 * 24 * 60) })
      yield* later.store.prune(1000)
      expect((yield* later.docflow.jobs.list({ name: "shout" })).jobs).toEqual([])
    })
  )
})
