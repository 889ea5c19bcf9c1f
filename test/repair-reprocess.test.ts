import { describe, expect } from "@effect/vitest"
import { Discard, Document, History, Reprocess, Stages } from "docflow"
import { Effect, Schema, Stream } from "effect"
import { MEMORY_AND_SQL, use } from "./support/backends.js"
import { converterError, makeInstallation, upload } from "./support/installation.js"
import { scenarios } from "./support/scenario.js"
import { until } from "./support/time.js"
import { textOf } from "./support/upkeep.js"

const keysOf = ({ artifacts }) => artifacts.map(({ key }) => key)

/** A converter whose previews are of a later transform. */
const upgraded = (converter) => ({
  ...converter,
  transforms: { ...converter.transforms, preview: "transform-v3" },
  preview: (source) => Effect.as(converter.preview(source), { image: Buffer.from("sharper") })
})

const captioning = Stages.make().stage("caption", {
  after: ["preview"],
  run: ({ publish, read }) => Effect.asVoid(publish("caption.txt", textOf(read("preview"))))
})

const scanning = (transform: string, virus: string) =>
  Stages.make().stage("scan", {
    before: "validate",
    transform,
    run: ({ read }) =>
      Effect.flatMap(textOf(read()), (text) =>
        text.includes(virus) ? new Discard({ fault: "input", reason: "infected" }) : Effect.void
      )
  })

/** Runs a worker until nothing is left. */
const drain = Effect.fnUntraced(function* (docflow) {
  const worker = yield* docflow.work()
  yield* docflow.idle()
  yield* worker.stop
})

const completed = Effect.fnUntraced(function* (docflow, text?: string) {
  const id = yield* docflow.add(text)
  yield* drain(docflow)
  return id
})

describe.each(MEMORY_AND_SQL)("on %s", (backend) => {
  const test = scenarios(Effect.flatMap(use[backend](), makeInstallation))

  test("a new transform is served once it is there, and nobody is told again", function* (given) {
    const id = yield* completed(yield* given.open())
    const converter = given.converter()
    const docflow = yield* given.open({ converter: upgraded(converter), events: ["failed", "cancelled", "rejected"] })
    const [before, lastEvent] = [yield* docflow.status(id), yield* docflow.lastEvent]

    const planned = yield* docflow.reprocess({ dryRun: true })
    expect(planned.documents).toEqual([{ document: id, stages: { preview: "outdated" } }])
    expect(yield* docflow.status(id)).toEqual(before)

    const summary = yield* docflow.reprocess({ stage: "preview", actor: "ann", message: "sharper" })
    const { run } = Schema.decodeUnknownSync(Reprocess.Summary)(summary).documents[0]
    expect(yield* docflow.reprocess()).toMatchObject({ started: 0, skipped: { underway: 1 } })
    expect(yield* docflow.status(id)).toMatchObject({ state: "completed", rebuild: { run, state: "queued" } })
    expect(yield* textOf(docflow.download(id, "preview"))).toBe("picture of a lease")
    expect((yield* docflow.engine.get(run)).run.options.priority).toBeLessThan(0)

    yield* drain(docflow)
    const after = Schema.decodeUnknownSync(Document.Document)(yield* docflow.status(id))
    expect(after).toMatchObject({ run: before.run, notification: before.notification, rebuild: { state: "completed" } })
    expect(keysOf(after)).toEqual(["preview/doc_1/v1/transform-v3.png", "metadata/doc_1/v1/transform-v1.json"])
    expect((yield* docflow.list()).documents).toMatchObject([{ artifacts: after.artifacts }])
    expect(yield* textOf(docflow.download(id, "preview"))).toBe("sharper")
    expect(converter.calls).toEqual({ validate: 0, preview: 1, metadata: 0 })
    expect((yield* docflow.verify(id)).artifacts[0]).toMatchObject({ run, attempt: 1, transform: "transform-v3" })

    expect(yield* Stream.runCount(docflow.eventLog)).toBe(1)
    expect(yield* docflow.lastEvent).toBe(lastEvent)
    expect([...(yield* Stream.runCollect(docflow.events()))]).toMatchObject([{ data: { artifacts: after.artifacts } }])
    const history = Schema.decodeUnknownSync(Schema.Array(History.Entry))(yield* docflow.history(id))
    expect(history.filter(({ event }) => event === "noted")).toMatchObject([
      { reason: "reprocess", stage: "preview", actor: "ann", message: "sharper" }
    ])
    expect(history.filter(({ rebuild }) => rebuild === run).map(({ event }) => event)).toEqual([
      "started",
      "attempt",
      "completed"
    ])
    expect(yield* docflow.outcomes(id, "preview")).toEqual(["succeeded", "succeeded"])
    expect((yield* docflow.actions()).actions).toMatchObject([
      { action: "reprocess", actor: "ann", details: { started: 1 } }
    ])
    expect(yield* docflow.reprocess()).toMatchObject({ started: 0, skipped: { up_to_date: 1 } })
    // A process that is still on the old code does not ask for the old transform back.
    expect((yield* (yield* given.open()).reprocess()).started).toBe(0)
  })

  test.live("rivals start one rebuild of each document, and a replace among them leaves none", function* (given) {
    const first = yield* given.open()
    const ids = yield* Effect.forEach([1, 2, 3, 4], (n) => first.add(`text ${n}`))
    yield* drain(first)
    const rivals = yield* Effect.forEach([1, 2, 3], () => given.open({ converter: upgraded(given.converter()) }))
    const calls = [first.replace(ids[0], upload("new")), ...rivals.map((rival) => rival.reprocess())]
    yield* Effect.all(calls, { concurrency: "unbounded" })
    const active = yield* first.reader.runs({ workflows: ["document"], states: ["active"] })
    expect(active.map(({ run }) => `${run.input.document} v${run.input.version}`).sort()).toEqual([
      "doc_1 v2",
      "doc_2 v1",
      "doc_3 v1",
      "doc_4 v1"
    ])
  })
})

describe("reprocess", () => {
  const test = scenarios(Effect.flatMap(use.memory(), makeInstallation))

  test("a failed rebuild is a dead letter, leaves the old artifact served, and can be retried", function* (given) {
    const id = yield* completed(yield* given.open())
    const preview = (call: number) => (call === 1 ? converterError("memory_limit") : undefined)
    const docflow = yield* given.open({ converter: upgraded(given.converter({ preview })), events: ["failed"] })
    yield* docflow.reprocess({ document: id })
    yield* drain(docflow)
    const { rebuild, state } = yield* docflow.status(id)
    expect([state, rebuild]).toMatchObject(["completed", { state: "failed", reason: "memory_limit" }])
    expect(yield* textOf(docflow.download(id, "preview"))).toBe("picture of a lease")
    expect(yield* docflow.deadLetters.stats()).toMatchObject({ total: 1 })
    expect((yield* docflow.why(id)).blockers).toContainEqual(expect.objectContaining({ run: rebuild.run }))
    expect((yield* docflow.reprocess()).skipped).toEqual({ failed: 1 })

    yield* docflow.retry(id)
    yield* drain(docflow)
    expect(yield* textOf(docflow.download(id, "preview"))).toBe("sharper")
    expect(yield* Stream.runCount(docflow.eventLog)).toBe(1)
  })

  test("a lost or damaged artifact comes back under its key, and later stages are left alone", function* (given) {
    const docflow = yield* given.open({ stages: captioning })
    const id = yield* completed(docflow)
    const { artifacts } = yield* docflow.status(id)
    for (let round = 0; round < 3; round++) {
      given.blobs.damage(artifacts[0].key)
      yield* given.blobs.remove(artifacts[1].key)
      expect((yield* docflow.reprocess()).documents[0].stages).toEqual({ preview: "damaged", metadata: "damaged" })
      yield* drain(docflow)
      expect(yield* docflow.verify(id)).toMatchObject({ sound: true })
    }
    expect((yield* docflow.status(id)).artifacts).toEqual(artifacts)
    // The record does not grow with each.
    expect((yield* docflow.reader.records({ kind: "document" }))[0].body.rebuilds).toHaveLength(2)
  })

  test("a stage that reads a changed one is made again under a new key, and restored to that", function* (given) {
    const id = yield* completed(yield* given.open({ stages: captioning }))
    const docflow = yield* given.open({ stages: captioning, converter: upgraded(given.converter()) })
    const { documents } = yield* docflow.reprocess({ stage: "preview" })
    expect(documents[0].stages).toEqual({ preview: "outdated", caption: "downstream" })
    const converting = yield* docflow.work({ queues: { conversion: 1 } })
    yield* until(docflow.status(id), ({ rebuild }) => rebuild.stages.preview.state === "succeeded")
    yield* converting.stop
    expect(yield* textOf(docflow.download(id, "caption"))).toBe("picture of a lease")

    // Cancelled half way, it is still known to be behind.
    expect(yield* docflow.cancel(id)).toMatchObject({ state: "completed", rebuild: { state: "cancelled" } })
    expect((yield* docflow.reprocess()).documents[0].stages).toEqual({ caption: "downstream" })
    yield* drain(docflow)
    expect(yield* textOf(docflow.download(id, "caption"))).toBe("sharper")

    yield* given.blobs.remove("caption/doc_1/v1/transform-v1-r1/caption.txt")
    expect((yield* docflow.reprocess()).documents[0].stages).toEqual({ caption: "damaged" })
    yield* drain(docflow)
    expect(yield* textOf(docflow.download(id, "caption"))).toBe("sharper")
  })

  test("a process without a stage's code backfills it, and rebuilds it for a new transform", function* ({
    open,
    blobs
  }) {
    const stock = yield* open()
    const id = yield* completed(stock)
    const counting = (transform: string) =>
      Stages.make().stage("words", {
        after: ["preview"],
        transform,
        output: Schema.String,
        run: () => Effect.succeed(transform)
      })
    const application = yield* open({ stages: counting("one") })
    yield* blobs.remove("preview/doc_1/v1/transform-v2.png")
    expect((yield* stock.reprocess({ stage: "words" })).documents[0].stages).toEqual({
      preview: "damaged",
      words: "missing"
    })
    yield* drain(application)
    expect(yield* stock.status(id)).toMatchObject({
      outputs: { words: "one" },
      stages: { words: { state: "succeeded" } }
    })
    expect((yield* stock.reprocess()).started).toBe(0)

    const newer = yield* open({ stages: counting("two") })
    yield* completed(newer, "another")
    expect(yield* stock.reprocess()).toMatchObject({
      matched: 2,
      documents: [{ document: id, stages: { words: "outdated" } }]
    })
    yield* drain(newer)
    expect((yield* stock.status(id)).outputs).toEqual({ words: "two" })
  })

  test("a transform that the workers turn out not to have is asked for once", function* (given) {
    const application = yield* given.open({ converter: upgraded(given.converter()) })
    yield* completed(application)
    const stock = yield* given.open()
    expect((yield* stock.reprocess()).started).toBe(1)
    yield* drain(application)
    expect((yield* stock.reprocess()).started).toBe(0)
  })

  test("a gate that was added runs first, and its rejection withholds the input", function* (given) {
    const id = yield* completed(yield* given.open(), "a virus")
    const converter = given.converter()
    const docflow = yield* given.open({
      stages: scanning("one", "virus"),
      converter: upgraded(converter),
      events: ["rejected"]
    })
    expect((yield* docflow.reprocess({ stage: "preview" })).documents[0].stages).toEqual({
      scan: "missing",
      preview: "outdated"
    })
    yield* drain(docflow)
    expect(converter.calls.preview).toBe(0)
    expect(yield* docflow.status(id)).toMatchObject({
      state: "completed",
      warnings: [expect.stringMatching(/^rejected_later: .*scan.*infected/)],
      rebuild: { state: "rejected", reason: "infected" }
    })
    expect(yield* Effect.flip(docflow.file(id, "input"))).toMatchObject({ _tag: "NotAllowed" })
    expect((yield* docflow.reprocess({ stage: "preview" })).skipped).toEqual({ rejected: 1 })
    expect(yield* Stream.runCount(docflow.eventLog)).toBe(1)

    const wiser = yield* given.open({ stages: scanning("two", "worm"), converter: upgraded(converter) })
    yield* completed(wiser, "clean")
    expect(yield* wiser.reprocess({ warning: "rejected_later" })).toMatchObject({ matched: 1, started: 1 })
    expect(yield* Effect.flip(wiser.file(id, "input"))).toMatchObject({ _tag: "NotAllowed" })
    yield* drain(wiser)
    expect(yield* textOf(wiser.download(id, "input"))).toBe("a virus")
    expect((yield* wiser.status(id)).warnings).toEqual([])
  })

  test("a second request takes over the first one's work, and a replace drops both", function* (given) {
    const id = yield* completed(yield* given.open())
    const docflow = yield* given.open({ converter: upgraded(given.converter()) })
    yield* docflow.reprocess({ stage: "preview" })
    yield* given.blobs.remove("metadata/doc_1/v1/transform-v1.json")
    expect((yield* docflow.reprocess({ stage: "metadata" })).documents[0].stages).toEqual({
      preview: "outdated",
      metadata: "damaged"
    })
    expect((yield* docflow.replace(id, upload("new"))).rebuild).toBeUndefined()
    yield* drain(docflow)
    const cancels = (yield* docflow.history(id)).filter(({ event }) => event === "cancelled")
    expect(cancels.map(({ reason }) => reason)).toEqual(["superseded", "replaced"])
    const { rebuild, ...document } = yield* docflow.status(id)
    expect([rebuild, ...keysOf(document)]).toEqual([
      undefined,
      "preview/doc_1/v2/transform-v3.png",
      "metadata/doc_1/v2/transform-v1.json"
    ])
  })

  test("pages are backfilled only by name, and a lost one is made again", function* (given) {
    const converter = { ...given.converter(), countPages: () => Effect.succeed(3) }
    const docflow = yield* given.open({ converter })
    const id = yield* completed(docflow)
    expect((yield* docflow.reprocess()).started).toBe(0)
    const request = { stage: "pages", pages: "1-2" }
    expect((yield* docflow.reprocess(request)).documents[0].stages).toEqual({
      preview: "prerequisite",
      pages: "missing",
      manifest: "missing"
    })
    yield* drain(docflow)
    expect(yield* docflow.status(id)).toMatchObject({
      settings: { pages: "1-2" },
      stages: { pages: { progress: { done: 2, total: 2 } } }
    })
    expect((yield* docflow.reprocess(request)).started).toBe(0)

    yield* given.blobs.remove("pages/doc_1/v1/transform-v2/2.png")
    expect((yield* docflow.verify(id)).sound).toBe(false)
    expect((yield* docflow.reprocess()).started).toBe(1)
    yield* drain(docflow)
    expect(yield* textOf(docflow.download(id, "pages/2"))).toBe("picture of a lease")
    yield* docflow.reprocess({ stage: "pages", pages: "all" })
    yield* drain(docflow)
    expect(given.keys("pages/")).toHaveLength(3)
    // The first preview, three pages, and the one that was lost.
    expect(converter.calls.preview).toBe(5)
  })

  test("a range of pages that was cancelled does not come back with a repair", function* (given) {
    const docflow = yield* given.open({ converter: { ...given.converter(), countPages: () => Effect.succeed(3) } })
    const { document: id } = (yield* docflow.submit({ ...upload(), pages: "1" })).document
    yield* drain(docflow)
    yield* Effect.zipRight(docflow.reprocess({ stage: "pages", pages: "all" }), docflow.cancel(id))
    yield* given.blobs.remove("pages/doc_1/v1/transform-v2/1.png")
    yield* Effect.zipRight(docflow.doctor({ fix: true }), drain(docflow))
    expect([(yield* docflow.status(id)).settings, given.keys("pages/").length]).toEqual([{ pages: "1" }, 1])
  })

  test("the dead letter hook can tell a failed rebuild from a failed document", function* (given) {
    const id = yield* completed(yield* given.open())
    const told = {}
    const docflow = yield* given.open({
      converter: upgraded(given.converter({ preview: () => converterError("memory_limit") })),
      onDeadLetter: ({ document, rebuild }) => Effect.sync(() => Object.assign(told, { [document]: rebuild }))
    })
    yield* docflow.reprocess()
    const failed = yield* completed(docflow)
    expect(told).toEqual({ [id]: true, [failed]: false })
  })

  test("pages that were backfilled carry over to a replacement", function* (given) {
    const docflow = yield* given.open()
    const id = yield* completed(docflow)
    yield* Effect.zipRight(docflow.reprocess({ stage: "pages" }), drain(docflow))
    yield* Effect.zipRight(docflow.replace(id, upload("new")), drain(docflow))
    expect(yield* textOf(docflow.download(id, "pages/1"))).toBe("picture of new")
    expect((yield* docflow.history(id)).at(-1)).toEqual({ event: "completed", inputVersion: 2, at: expect.any(String) })
  })

  test("clean-up spares what a rebuild made, and erasure takes it", function* (given) {
    const id = yield* completed(yield* given.open())
    const docflow = yield* given.open({ stages: captioning, converter: upgraded(given.converter()) })
    yield* docflow.reprocess()
    yield* drain(docflow)
    expect(given.keys("caption/")).toHaveLength(1)
    expect((yield* docflow.doctor()).findings).toEqual([])
    yield* docflow.delete(id)
    yield* docflow.work()
    yield* until(Effect.sync(given.blobs.keys), (keys) => keys.join() === "installation.json")
  })

  test("a backfill of pages that was cancelled before its manifest is finished by the next", function* (given) {
    const docflow = yield* given.open()
    const id = yield* completed(docflow)
    yield* docflow.reprocess({ stage: "pages" })
    const worker = yield* docflow.work({ queues: { conversion: 1, pages: 1 } })
    yield* until(docflow.status(id), ({ rebuild }) => rebuild.stages.pages.state === "succeeded")
    yield* worker.stop
    expect((yield* docflow.reprocess({ stage: "pages" })).skipped).toEqual({ underway: 1 })
    yield* docflow.cancel(id)
    expect((yield* docflow.reprocess()).documents[0].stages).toEqual({ pages: "prerequisite", manifest: "missing" })
  })

  test("fills in a preview that was unavailable, and never trades one for the warning", function* (given) {
    const lacking = given.converter({ preview: () => converterError("preview_unavailable") })
    const id = yield* completed(yield* given.open({ converter: lacking }))
    const docflow = yield* given.open()
    yield* completed(docflow, "another")
    expect(yield* docflow.reprocess({ warning: "preview_unavailable" })).toMatchObject({
      matched: 1,
      documents: [{ stages: { preview: "incomplete" } }]
    })
    yield* drain(docflow)
    expect((yield* docflow.status(id)).warnings).toEqual([])

    const newer = yield* given.open({ converter: upgraded(lacking) })
    yield* newer.reprocess({ document: id })
    yield* drain(newer)
    expect(yield* newer.status(id)).toMatchObject({
      warnings: [],
      rebuild: { state: "failed", reason: "preview_unavailable" }
    })
    expect(yield* textOf(newer.download(id, "preview"))).toBe("picture of a lease")
  })

  test("keeps to its tenant and its limit, and refuses what it cannot do", function* (given) {
    const first = yield* given.open()
    for (const tenant of ["a", "a", "a", "b"]) yield* first.submit({ ...upload(), tenant })
    yield* drain(first)
    const queued = yield* first.add()
    const docflow = yield* given.open({ converter: upgraded(given.converter()) })
    const own = docflow.forTenant("a")
    expect((yield* own.reprocess({ name: "invoice" })).matched).toBe(0)
    expect((yield* own.reprocess({ limit: 2 })).started).toBe(2)
    expect(yield* own.reprocess({ tenant: "b" })).toMatchObject({ matched: 3, started: 1 })
    expect(yield* Effect.flip(own.reprocess({ document: "doc_4" }))).toMatchObject({ _tag: "NotFound" })
    expect(yield* Stream.runCount(own.verifyAll)).toBe(3)
    expect((yield* docflow.reprocess({ document: queued })).skipped).toEqual({ not_completed: 1 })
    for (const request of [{ stage: "notify" }, { stage: "ocr" }, { limit: 0 }, { document: queued, warning: "x" }]) {
      expect(yield* Effect.flip(docflow.reprocess(request))).toMatchObject({ _tag: "InvalidInput" })
    }
  })
})
