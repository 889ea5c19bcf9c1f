import { appendFileSync, existsSync, renameSync, rmSync } from "node:fs"
import { join } from "node:path"
import { describe, expect } from "@effect/vitest"
import { Doctor, Health, Verification } from "docflow"
import { FileBlobs } from "docflow/node"
import { FakeConverter } from "docflow/testing"
import { Effect, Schema, Stream } from "effect"
import pg from "pg"
import { scratchFolder, use } from "./support/backends.js"
import { bytes, converterError, makeInstallation, upload } from "./support/installation.js"
import { hasPostgres, isPooled } from "./support/postgres.js"
import { scenarios } from "./support/scenario.js"
import { until } from "./support/time.js"

const PREVIEW = "preview/doc_1/v1/transform-v2.png"

const findingsOf = (report) =>
  Schema.decodeUnknownSync(Doctor.Report)(report).findings.map(({ check, level }) => `${check} ${level}`)

describe.skipIf(!hasPostgres)("on Postgres and files", () => {
  const database = use.postgres()
  const test = scenarios(
    Effect.gen(function* () {
      const { database: db, open } = yield* makeInstallation(yield* database)
      const root = join(yield* scratchFolder, "blobs")
      const [blobs, converter] = [yield* FileBlobs.make(root), FakeConverter.make()]
      const another = open({ blobs, converter })
      const own = yield* another
      // Behind a pooler the doctor rightly warns that no hints arrive.
      const isOfInterest = ({ message }) => !(isPooled && message.includes("LISTEN"))
      const doctor = (options?) =>
        Effect.map(own.doctor(options), (report) => ({ ...report, findings: report.findings.filter(isOfInterest) }))
      const docflow = { ...own, doctor }
      const drain = Effect.gen(function* () {
        const worker = yield* docflow.work()
        yield* docflow.idle()
        yield* worker.stop
      })
      const sql = (text: string) => db.query(text.replaceAll("$.", `${db.options.schema}.`))
      return { docflow, another, blobs, converter, db, drain, root, sql, path: (key: string) => join(root, key) }
    })
  ).live

  test("a sound installation has no findings, and its blobs are left as they were", function* ({
    blobs,
    docflow,
    drain
  }) {
    yield* docflow.submit({ ...upload(), pages: "all" })
    yield* docflow.cancel(yield* docflow.add("unwanted"))
    yield* drain
    const before = yield* Stream.runCount(blobs.list(""))
    const report = yield* docflow.doctor({ fix: true })
    expect(report).toMatchObject({ ok: true, findings: [] })
    expect(report.checked.toSorted()).toEqual(Doctor.Check.literals.toSorted())
    expect(yield* Stream.runCount(blobs.list(""))).toBe(before)
  })

  test("verify gives the lineage, and tells changed bytes from lost ones", function* ({ docflow, drain, path }) {
    const id = yield* docflow.add()
    yield* drain
    const { input, run } = yield* docflow.status(id)
    const sound = Schema.decodeUnknownSync(Verification.Report)(yield* docflow.verify(id))
    expect(sound).toMatchObject({ sound: true, inputVersion: 1, input: { ...input, condition: "intact" } })
    expect(sound.artifacts[0]).toMatchObject({
      stage: "preview",
      run,
      attempt: 1,
      transform: "transform-v2",
      key: PREVIEW
    })

    appendFileSync(path(PREVIEW), "!")
    rmSync(path(sound.artifacts[1].key))
    const remedy = expect.stringContaining("docflow reprocess doc_1")
    expect([...(yield* Stream.runCollect(docflow.verifyAll))]).toMatchObject([
      {
        sound: false,
        artifacts: [
          { condition: "damaged", found: expect.stringMatching(/^sha256:/), remedy },
          { condition: "missing", remedy }
        ]
      }
    ])
    appendFileSync(path(sound.input.key), "!")
    expect((yield* docflow.verify(id)).input).toMatchObject({
      condition: "damaged",
      remedy: expect.stringContaining("backup")
    })
  })

  test("runs whose jobs were deleted are found, and rival fixes give each one job", function* ({
    another,
    docflow,
    drain,
    sql
  }) {
    const ids = [yield* docflow.add("one"), yield* docflow.add("two")]
    expect(findingsOf(yield* docflow.doctor())).toEqual(["workers error"])
    yield* sql("delete from $.jobs")
    expect(yield* docflow.doctor()).toMatchObject({ ok: false, findings: [{ check: "successors", count: 2 }] })
    expect(yield* sql("select from $.jobs")).toHaveLength(0)

    const doctors = [docflow, yield* another, yield* another]
    yield* Effect.forEach(doctors, ({ doctor }) => doctor({ fix: true, actor: "ann", message: "after a restore" }), {
      concurrency: 3
    })
    expect(yield* sql("select from $.jobs")).toHaveLength(2)
    expect((yield* docflow.history(ids[0])).filter(({ event }) => event === "mended")).toMatchObject([
      { actor: "ann", message: "after a restore" }
    ])
    expect((yield* docflow.actions()).actions[0]).toMatchObject({ action: "doctor --fix", actor: "ann" })
    yield* drain
    expect(yield* Stream.runCount(docflow.eventLog)).toBe(2)
  })

  test("a fix rebuilds lost artifacts, and leaves orphans and lost inputs to a person", function* ({
    blobs,
    docflow,
    drain,
    path
  }) {
    yield* docflow.submit({ ...upload(), pages: "all" })
    const bereft = yield* docflow.add("other")
    yield* drain
    const orphan = "preview/doc_1/v1/transform-v0.png"
    yield* blobs.put(orphan, Stream.succeed(bytes("stray")))
    for (const key of [PREVIEW, "pages/doc_1/v1/transform-v2/1.png", (yield* docflow.verify(bereft)).input.key])
      rmSync(path(key))

    const lostInput = { check: "artifacts", level: "error", examples: [bereft] }
    const orphans = { check: "orphans", examples: [orphan], remedy: expect.stringContaining("cleanup") }
    expect((yield* docflow.doctor()).findings).toMatchObject([
      lostInput,
      { level: "error", examples: ["doc_1"] },
      orphans
    ])
    expect((yield* docflow.doctor({ fix: true })).findings.slice(0, 2)).toMatchObject([
      lostInput,
      { level: "fixed", examples: ["doc_1"] }
    ])
    yield* drain
    expect((yield* docflow.doctor({ fix: true })).findings).toMatchObject([lostInput, orphans])
    expect([(yield* docflow.verify("doc_1")).sound, existsSync(path(orphan))]).toEqual([true, true])
  })

  test("the scheduled reconciler mends both by itself", function* ({ docflow, drain, path, sql }) {
    yield* docflow.add()
    yield* drain
    const stranded = yield* docflow.add("other")
    yield* sql("delete from $.jobs")
    rmSync(path(PREVIEW))
    yield* docflow.work({ maintenance: true })
    yield* until(docflow.cron.list, (all) => all.some(({ name }) => name === "docflow.reconcile"))
    yield* docflow.cron.run("docflow.reconcile")
    expect((yield* docflow.wait(stranded)).state).toBe("completed")
    yield* until(docflow.verify("doc_1"), ({ sound }) => sound)
    expect((yield* docflow.history("doc_1")).filter(({ actor }) => actor)).toMatchObject([{ actor: "reconciler" }])
  })

  test("names a transaction that holds back vacuum", function* ({ db, docflow }) {
    const client = new pg.Client({ connectionString: db.options.url, application_name: "report" })
    yield* Effect.acquireRelease(
      Effect.promise(() => client.connect()),
      () => Effect.promise(() => client.end())
    )
    expect(findingsOf(yield* docflow.doctor())).toEqual([])
    yield* Effect.promise(() => client.query("begin isolation level repeatable read; select txid_current()"))
    expect((yield* docflow.doctor({ transactionAge: 0 })).findings).toMatchObject([
      { check: "vacuum", level: "error", remedy: expect.stringContaining("pg_terminate_backend") }
    ])
  })

  test("a converter that is down, and a paused queue, are findings", function* ({ converter, docflow }) {
    yield* converter.script({ preview: () => converterError("converter_unavailable") })
    yield* docflow.add()
    yield* docflow.queues.pause("validation")
    expect(findingsOf(yield* docflow.doctor())).toEqual(["converter error", "workers warning"])
  })

  test("health and the doctor see the blob store go, and rebuild nothing", function* ({ docflow, drain, root, sql }) {
    yield* docflow.add()
    yield* drain
    expect(Schema.decodeUnknownSync(Health.Health)(yield* docflow.health)).toMatchObject({ ready: true, problems: [] })
    renameSync(root, `${root}-away`)
    expect(yield* docflow.health).toMatchObject({ ready: false, database: "up", blobs: "down" })
    const report = yield* docflow.doctor({ fix: true })
    expect([findingsOf(report), report.checked.includes("artifacts")]).toEqual([["blobs error"], false])
    renameSync(`${root}-away`, root)
    expect((yield* docflow.health).ready).toBe(true)

    yield* sql("alter table $.runs rename to gone")
    expect(findingsOf(yield* docflow.doctor())).toContain("successors error")
  })
})
