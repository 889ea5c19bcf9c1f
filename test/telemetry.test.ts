import { inspect } from "node:util"
import { afterEach, describe, expect, it } from "@effect/vitest"
import { Reader, Stages, Telemetry } from "docflow"
import { FileBlobs, FixtureConverter, NodeConverter } from "docflow/node"
import { open as openClient } from "docflow/promise"
import { Effect, Option } from "effect"
import { vi } from "vitest"
import { corruptPdf, validPdf } from "../fixtures/index.mjs"
import { memoryDatabase, scratchFolder } from "./support/backends.js"
import { makeSite, type Site } from "./support/cli.js"
import { makeInstallation, webhook } from "./support/installation.js"
import { hasPostgres } from "./support/postgres.js"
import { makeCollector, makeListener, sample } from "./support/telemetry.js"
import { eventually } from "./support/time.js"

const MARKER = "zebrafinch"
const marked = (bytes: Uint8Array) => Buffer.concat([bytes, Buffer.from(`\n% ${MARKER}\n`)])
const good = (title = "") => marked(validPdf({ title: `${MARKER}${title}` }))

it.scopedLive("a document's content, title, name and key are in no log, metric, span or failure record", () =>
  Effect.gen(function* () {
    const { logs, overhear, spans } = yield* makeListener
    const { open } = yield* Effect.flatMap(memoryDatabase, makeInstallation)
    // The receiver refuses the second notification, and quotes it.
    const { notifier } = yield* webhook(({ body }, number) => (number === 2 ? { status: 410, body } : undefined))
    const real = yield* NodeConverter.make({ processes: 1 })
    const crashing = yield* FixtureConverter.make({ faults: { preview: ["crash"] } })
    let previewer = real
    const docflow = yield* open({
      notifier,
      blobs: yield* FileBlobs.make(yield* scratchFolder),
      converter: { ...real, preview: (source) => previewer.preview(source) },
      retry: { preview: { maxAttempts: 1 } }
    })
    const submit = (key: number, content: Uint8Array) =>
      overhear(docflow.submit({ filename: `${MARKER}.pdf`, key: `${MARKER}-${key}`, ref: MARKER, content }))
    const pass = (key: number, content: Uint8Array) =>
      Effect.flatMap(submit(key, content), ({ document }) => docflow.wait(document.document))
    const scrape = Effect.provideService(Telemetry.prometheus, Reader.Reader, docflow.reader)
    const crashesIn = (text: string) => sample(text, 'docflow_converter_exits_total{exit="signal"}') ?? 0
    const crashesOfOtherTests = crashesIn(yield* scrape)
    const worker = yield* overhear(docflow.work())

    const ended = [yield* pass(1, good()), yield* pass(2, marked(corruptPdf())), yield* pass(3, good("3"))]
    previewer = crashing
    ended.push(yield* pass(4, good("4")))
    const conflict = yield* Effect.flip(submit(1, good("5")))
    yield* docflow.idle()
    yield* eventually(() => logs.filter(({ logLevel }) => logLevel === "ERROR").length === 2)
    yield* worker.stop

    expect(ended.map(({ reason, state }) => reason ?? state)).toEqual([
      "completed",
      "corrupt",
      "receiver_refused",
      "converter_crashed"
    ])
    expect([ended[0].metadata.title, conflict.message]).toEqual([MARKER, expect.stringContaining(MARKER)])
    expect(logs.filter(({ annotations, logLevel }) => annotations.outcome && logLevel !== "DEBUG")).toMatchObject(
      ended.slice(1).map(({ document, reason }) => ({ annotations: { document, reason } }))
    )
    expect(spans.filter(({ name }) => name === "Docflow.submit")).toHaveLength(5)
    const metrics = yield* scrape
    expect(crashesIn(metrics)).toBe(crashesOfOtherTests + 1)

    const runs = (yield* docflow.reader.runs({})).map(({ run }) => run)
    const ledger = yield* docflow.reader.ledger(runs.map(({ id }) => id))
    const told = spans.map(({ attributes, name, status }) => ({ attributes, name, status }))
    const whole = { depth: null, maxArrayLength: null, maxStringLength: null }
    expect(inspect({ logs, metrics, told, runs, ledger }, whole)).not.toContain(MARKER)
  })
)

it.scoped("a custom stage's spans go under its attempt, though the service was made in another span", () =>
  Effect.gen(function* () {
    const { overhear, spans } = yield* makeListener
    const { open } = yield* Effect.flatMap(memoryDatabase, makeInstallation)
    const stages = Stages.make().stage("scan", { run: () => Effect.withSpan(Effect.void, "inner") })
    const docflow = yield* overhear(Effect.withSpan(open({ stages }), "startup"))
    yield* overhear(docflow.work())
    yield* docflow.wait(yield* docflow.add())
    expect(Option.getOrThrow(spans.find(({ name }) => name === "inner").parent)).toMatchObject({
      name: "document scan"
    })
  })
)

describe("export by OpenTelemetry's variables", () => {
  let site: Site
  afterEach(() => {
    vi.unstubAllEnvs()
    vi.restoreAllMocks()
    return site.remove()
  })

  it("sends one trace from a submitter and a worker, and logs ids as JSON", async () => {
    site = await makeSite(hasPostgres ? "postgres" : "embedded")
    const collector = await site.keep(makeCollector)
    const env = { ...collector.env, OTEL_EXPORTER_OTLP_HEADERS: "authorization=Basic%20YQ==" }
    const [first, second] = [`${MARKER}-1.pdf`, `${MARKER}-2.pdf`]
    site.write({ [first]: good(), [second]: marked(corruptPdf()) })
    await site.run("migrate")
    const submitted = await site.start(["submit", first, second, "--json"], env).ended
    const idOf = (name: string) => submitted.json().find(({ filename }) => filename === name).document
    const worker = site.start(["work", "--json", "--log-level", "debug"], { ...env, OTEL_SERVICE_NAME: "worker" })
    await Promise.all(['"stage":"notify"', '"stage":"announce"'].map(worker.printed))
    worker.child.kill("SIGTERM")
    const { code, stderr } = await worker.ended
    expect(code).toBe(0)

    const spans = collector.spans()
    const traceOf = (name: string) => {
      const { traceId } = spans.find(({ attributes }) => attributes["docflow.document"] === idOf(name))
      const own = spans.filter((span) => span.traceId === traceId)
      const parent = (span) => own.find(({ spanId }) => spanId === span.parentSpanId)?.name
      return own.map((span) => `${span.resource["service.name"]}: ${parent(span)} > ${span.name}`).sort()
    }
    const submit = ["docflow: Docflow.submit > start document", "docflow: undefined > Docflow.submit"]
    const attempts = (...names: Array<string>) => names.map((name) => `worker: start document > document${name}`)
    expect(traceOf(first)).toEqual([
      ...submit,
      ...attempts(" finalize", " metadata", " notify", " preview", " validate")
    ])
    expect(traceOf(second)).toEqual([
      ...submit,
      ...attempts(" validate", "-stopped announce", "-stopped describe", "-stopped discard")
    ])
    expect(collector.metrics().map(({ name }) => name)).toEqual(
      expect.arrayContaining(["docflow_attempts_total", "docflow_queue_jobs"])
    )
    expect(collector.requests[0].headers.authorization).toBe("Basic YQ==")

    const logs = stderr.split("\n").flatMap((line) => (line.startsWith("{") ? [JSON.parse(line)] : []))
    expect(logs.filter(({ level, outcome }) => outcome && level !== "debug")).toMatchObject([
      { document: idOf(second), stage: "validate", attempt: 1, reason: "corrupt", time: expect.any(String) }
    ])
    expect(stderr + collector.requests.map(({ body }) => body)).not.toContain(MARKER)
  })

  it("is protobuf by default, and the promise client sends what is left when it closes", async () => {
    site = await makeSite()
    const { env, requests } = await site.keep(makeCollector)
    vi.stubEnv("OTEL_EXPORTER_OTLP_ENDPOINT", env.OTEL_EXPORTER_OTLP_ENDPOINT)
    vi.stubEnv("OTEL_RESOURCE_ATTRIBUTES", "k8s.service.name=not-the-service-name")
    const printed = vi.spyOn(console, "log").mockImplementation(() => {})
    const client = await openClient({ home: site.path(".docflow"), logLevel: "debug" })
    const submit = (content: Uint8Array) => client.submit({ filename: `${MARKER}.pdf`, key: MARKER, content })
    const { document } = await submit(marked(corruptPdf()))
    await expect(submit(good())).rejects.toThrow(MARKER)
    client.work()
    await client.idle()
    await client.close()

    expect(new Set(requests.map(({ headers, path }) => `${path} ${headers["content-type"]}`))).toEqual(
      new Set(["/hook/v1/traces application/x-protobuf", "/hook/v1/metrics application/x-protobuf"])
    )
    for (const told of [requests.map(({ body }) => body).join(), printed.mock.calls.join()]) {
      expect(told).toContain(document.document)
      expect(told).not.toContain(MARKER)
    }
  })

  it("refuses an endpoint that is no URL, without repeating it", async () => {
    site = await makeSite()
    expect(await site.start(["list"], { OTEL_EXPORTER_OTLP_ENDPOINT: "collector:4318" }).ended).toMatchObject({
      code: 1,
      stderr: "docflow: OTEL_EXPORTER_OTLP_ENDPOINT must be an http or https URL.\n"
    })
  })
})
