import { existsSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs"
import { tmpdir } from "node:os"
import { join } from "node:path"
import { checkServerIdentity } from "node:tls"
import { inspect } from "node:util"
import { describe, expect, it } from "@effect/vitest"
import { Docflow, Engine, Reader, Worker, Workflow } from "docflow"
import { NodeDocflow } from "docflow/node"
import { Embedded } from "docflow/store-pg"
import { ConfigProvider, Duration, Effect, Layer, Schema } from "effect"
import pg from "pg"
import { validPdf } from "../../../fixtures/index.mjs"
import { freePort } from "../../../test/support/cluster.mjs"
import { hasPostgres, isPooled, scratchDatabase } from "../../../test/support/postgres.js"
import { until } from "../../../test/support/time.js"
import { remedyFor } from "../src/internal/docflow/places.js"

const given = (variables: Record<string, string>) =>
  Effect.withConfigProvider(ConfigProvider.fromMap(new Map(Object.entries(variables))))

const NOBODY = `127.0.0.1:${await freePort()}`
const SERVER = { DOCFLOW_BLOBS: "unused", DOCFLOW_DATABASE_URL: `postgres://me:hunter2@${NOBODY}/db` }

describe("the settings", () => {
  it.effect("count as unset when empty", () =>
    Effect.gen(function* () {
      const empty = Object.fromEntries(Object.values(NodeDocflow.settings).map(({ variable }) => [variable, ""]))
      const options = yield* given(empty)(NodeDocflow.config)
      expect(options).toEqual({ converter: {}, worker: {} })
    })
  )

  it.effect("are read into options", () =>
    Effect.gen(function* () {
      const options = yield* given({
        DOCFLOW_WEBHOOK_EVENTS: "failed, completed,rejected",
        DOCFLOW_CONVERTER_PROCESSES: "3",
        DOCFLOW_WORKER_LEASE_SECONDS: "0.5"
      })(NodeDocflow.config)
      expect(options).toMatchObject({ events: ["failed", "completed", "rejected"], converter: { processes: 3 } })
      expect(options.worker?.lease).toEqual(Duration.millis(500))
      expect((yield* given({ DOCFLOW_WEBHOOK_EVENTS: "completed" })(NodeDocflow.config)).events).toEqual(["completed"])
    })
  )

  it.live.each([
    [{}, "No database is set"],
    [{ ...SERVER, DOCFLOW_BLOBS: "" }, "DOCFLOW_BLOBS is required"],
    [{ ...SERVER, DOCFLOW_BLOBS: "s3://me:hunter2@bucket" }, "must look like s3://bucket/prefix"],
    [{ ...SERVER, DOCFLOW_BLOBS: "gs://bucket" }, "must look like s3://bucket/prefix"],
    [{ ...SERVER, DOCFLOW_WEBHOOK_SECRET: "hunter2" }, "DOCFLOW_WEBHOOK_URL is not"],
    [{ ...SERVER, DOCFLOW_WEBHOOK_EVENTS: "failed,done" }, "DOCFLOW_WEBHOOK_EVENTS (--webhook-events) must be"],
    [{ ...SERVER, DOCFLOW_MAX_INPUT_BYTES: "1GB" }, "must be a whole number"],
    [SERVER, `Cannot use the database at ${NOBODY}/db`],
    [{ ...SERVER, DOCFLOW_DATABASE_URL: `postgres://${NOBODY}/hunter2@127.0.0.1/db` }, "percent-encoded"],
    [{ ...SERVER, DOCFLOW_DATABASE_URL: "postgres://me:hunter2#@127.0.0.1/db" }, "percent-encoded"],
    [{ ...SERVER, DOCFLOW_DATABASE_URL: "host=127.0.0.1 password=hunter2" }, "must look like"]
  ] as const)("are refused with the cause and no password, case %#", ([variables, cause]) =>
    Effect.gen(function* () {
      const error = yield* Layer.build(NodeDocflow.layerConfig).pipe(Effect.scoped, given(variables), Effect.flip)
      expect(error.message).toContain(cause)
      expect(inspect(error, { depth: 10 })).not.toContain("hunter2")
    })
  )

  it("are all in the manual", () => {
    const manual = readFileSync(new URL("../../../docs/configuration.md", import.meta.url), "utf8")
    for (const { variable } of Object.values(NodeDocflow.settings)) expect(manual).toContain(`\`${variable}\``)
  })
})

it.scopedLive("runs documents and an application's own workflow, in a home that holds other files", () =>
  Effect.gen(function* () {
    const home = mkdtempSync(join(tmpdir(), "docflow-home-"))
    yield* Effect.addFinalizer(() =>
      Effect.map(Effect.orDie(Embedded.stop(join(home, "database"))), () => rmSync(home, { recursive: true }))
    )
    writeFileSync(join(home, "notes.txt"), "mine")
    const double = Workflow.make("double", { input: Schema.Number }).stage("double", {
      output: Schema.Number,
      run: ({ input }) => Effect.succeed(input * 2)
    })

    yield* Effect.gen(function* () {
      const [docflow, engine] = yield* Effect.all([Docflow.Docflow, Engine.Engine])
      yield* Effect.forkScoped(docflow.work({ name: undefined }))
      yield* Effect.forkScoped(Worker.run([double]))
      const { document } = yield* docflow.submit({ filename: "lease.pdf", content: validPdf() })
      expect(yield* docflow.wait(document.document)).toMatchObject({ state: "completed", metadata: { title: "Lease" } })
      expect((yield* engine.wait((yield* engine.start(double, 21)).run)).results).toEqual({ double: 42 })
      expect((yield* docflow.attempts(document.document))[0].worker).toContain("named-in-the-layer")
    }).pipe(Effect.scoped, Effect.provide(NodeDocflow.layer({ home, worker: { name: "named-in-the-layer" } })))
    expect(existsSync(join(home, ".gitignore")), "it would hide the other files from git").toBe(false)
  })
)

it.scopedLive.skipIf(!hasPostgres || isPooled)("opens no more connections than it is allowed", () =>
  Effect.gen(function* () {
    const url = yield* scratchDatabase
    const options = yield* given({ DOCFLOW_DATABASE_URL: url, DOCFLOW_DATABASE_MAX_CONNECTIONS: "2" })(
      NodeDocflow.config
    )
    yield* NodeDocflow.migrate(options)
    const read = Effect.flatMap(Reader.Reader, ({ workers }) => workers)
    const reads = Effect.all(Array(20).fill(read), { concurrency: "unbounded" })
    yield* Effect.provide(reads, yield* Layer.build(NodeDocflow.layerStore(options)))

    const observer = new pg.Pool({ connectionString: url })
    yield* Effect.addFinalizer(() => Effect.promise(() => observer.end()))
    const own = "select from pg_stat_activity where datname = current_database() and application_name = 'docflow'"
    yield* until(
      Effect.promise(() => observer.query(own)),
      ({ rowCount }) => rowCount === 2
    )
  })
)

it("tells a certificate for another name from one of an unknown authority", () => {
  const { message } = checkServerIdentity("127.0.0.1", { subject: {}, subjectaltname: "DNS:localhost" })
  expect(remedyFor(message)).toContain("a name that its certificate has")
  expect(remedyFor("unable to verify the first certificate")).toContain("sslrootcert")
})
