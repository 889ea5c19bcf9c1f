import { existsSync } from "node:fs"
import { describe, expect } from "@effect/vitest"
import { Blobs } from "docflow"
import { FileBlobs, FixtureConverter, NodeConverter } from "docflow/node"
import { Deferred, Effect, Stream } from "effect"
import { longTitlePdf, oddMetadataPdf } from "../fixtures/index.mjs"
import { MEMORY_AND_SQL, scratchFolder, use } from "./support/backends.js"
import { infoOf } from "./support/blobs-conformance.js"
import { bytes, converterError, makeInstallation, upload } from "./support/installation.js"
import { isRunning } from "./support/processes.js"
import { scenarios } from "./support/scenario.js"
import { eventually } from "./support/time.js"

const PREVIEW = "preview/doc_1/v1/transform-v2.png"
const fileBlobs = Effect.flatMap(scratchFolder, FileBlobs.make)

describe.each(MEMORY_AND_SQL)("on %s", (backend) => {
  const test = scenarios(Effect.flatMap(use[backend](), makeInstallation))

  test("metadata that is damaged as it is reused is retried, and not quoted", function* ({ blobs, open }) {
    const isMetadata = (key: string) => /^metadata.*json$/.test(key)
    const findArtifact = (key: string, source: string) =>
      isMetadata(key) ? Effect.succeedSome({ digest: source, bytes: 9 }) : blobs.findArtifact(key, source)
    const read = (key: string) => (isMetadata(key) ? Stream.make(bytes('{"title":"Secret')) : blobs.read(key))
    const docflow = yield* open({ blobs: { ...blobs, findArtifact, read } })
    const id = yield* docflow.add()
    yield* docflow.work()
    const { metadata } = (yield* docflow.reaches(id, "metadata", "retrying")).stages
    expect(metadata).toMatchObject({ reason: "blob_damaged", message: expect.not.stringContaining("Secret") })
  })

  test("invalid input takes one attempt and has no descendants", function* ({ advance, keys, open }) {
    const docflow = yield* open()
    const id = yield* docflow.add("corrupt")
    yield* docflow.work()
    yield* docflow.idle()
    yield* advance("2 hours")

    const rejected = yield* docflow.status(id)
    expect(rejected).toMatchObject({ state: "rejected", reason: "corrupt", message: "The converter says corrupt." })
    expect(yield* docflow.attempts(id)).toMatchObject([{ stage: "validate", attempt: 1, outcome: "discarded" }])
    expect((yield* docflow.engine.get(rejected.run)).jobs).toEqual([])
    expect([keys("preview"), keys("metadata"), yield* Stream.runCount(docflow.eventLog)]).toEqual([[], [], 0])
    const refusal = yield* Effect.flip(docflow.retry(id))
    expect(refusal).toMatchObject({ _tag: "NotAllowed", message: expect.stringContaining("replace it") })
  })

  test("a rejection by one branch interrupts the other", function* ({ converter, open }) {
    const begun = yield* Effect.makeLatch()
    const preview = () => Effect.zipRight(begun.open, Effect.never)
    const metadata = () => begun.whenOpen(converterError("encrypted_unsupported"))
    const docflow = yield* open({ converter: converter({ preview, metadata }) })
    const id = yield* docflow.add()
    yield* docflow.work()
    expect(yield* docflow.wait(id)).toMatchObject({ state: "rejected", reason: "encrypted_unsupported" })
    expect(yield* docflow.ended(id, "preview", 1)).toEqual(["cancelled encrypted_unsupported"])
  })

  test("backoff is bounded, exhaustion is visible, and a retry redoes only what failed", function* (given) {
    const converter = given.converter({ preview: (n) => (n <= 5 ? converterError("converter_crashed") : undefined) })
    const preview = { maxAttempts: 4, delay: "10 seconds", maxDelay: "25 seconds", jitter: 0 } as const
    const docflow = yield* given.open({ converter, retry: { preview } })
    const id = yield* docflow.add()
    yield* docflow.work()
    yield* docflow.reaches(id, "metadata", "succeeded")
    for (const [attempt, dueAt, wait] of [
      [1, 10, 10],
      [2, 30, 20],
      [3, 55, 25]
    ]) {
      const { stages, state } = yield* docflow.reaches(id, "preview", "retrying", attempt)
      expect([state, Date.parse(stages.preview.nextAttemptAt)]).toEqual(["running", dueAt * 1000])
      yield* given.advance(wait * 1000)
    }
    const failed = yield* docflow.wait(id)
    expect(failed).toMatchObject({ state: "failed", reason: "converter_crashed", artifacts: [{ stage: "metadata" }] })
    expect((yield* docflow.outcomes(id, "preview")).slice(2)).toEqual([
      "temporary_failure converter_crashed",
      "exhausted converter_crashed"
    ])
    expect((yield* docflow.list({ state: "failed" })).documents).toEqual([failed])

    yield* docflow.retry(id)
    yield* docflow.reaches(id, "preview", "retrying", 5)
    // A second retry ends the wait, with the clock standing still.
    yield* docflow.retry(id, { stage: "preview" })
    expect(yield* docflow.wait(id)).toMatchObject({ state: "completed", stages: { preview: { attempts: 6 } } })
    expect(converter.calls).toEqual({ validate: 1, preview: 6, metadata: 1 })
  })

  test.live("a cancel during conversion leaves no process or scratch file", function* ({ open }) {
    const hung = yield* Deferred.make<FixtureConverter.Hang>()
    const onHang = (hang: FixtureConverter.Hang) => Deferred.succeed(hung, hang)
    const blobs = yield* fileBlobs
    const converter = yield* FixtureConverter.make({ faults: { preview: ["hang"] }, onHang, processes: 1 })
    const [worker, operator] = [yield* open({ blobs, converter }), yield* open({ blobs })]
    const id = yield* operator.add()
    yield* worker.work()
    const { pids, scratchFile } = yield* hung
    expect([...pids.map(isRunning), existsSync(scratchFile)]).toEqual([true, true, true])

    expect(yield* operator.cancel(id)).toMatchObject({ state: "cancelled", reason: "cancelled_by_operator" })
    expect(yield* operator.ended(id, "preview", 1)).toEqual(["cancelled cancelled_by_operator"])
    expect(existsSync(scratchFile)).toBe(false)
    yield* eventually(() => !pids.some(isRunning))
    expect(yield* operator.attempts(id, { stage: "preview" })).toMatchObject([{ notes: { converterExit: "killed" } }])
    expect((yield* operator.status(id)).stages.finalize).toMatchObject({ state: "waiting", attempts: 0 })
    expect(existsSync(blobs.pathOf("preview"))).toBe(false)
  })

  test.live("a preview over its limit fails at once, and can be retried", function* ({ open }) {
    const blobs = yield* fileBlobs
    const faults = { preview: ["huge_output"] } as const
    const converter = yield* FixtureConverter.make({ faults, maxOutputBytes: 100_000, processes: 1 })
    const docflow = yield* open({ blobs, converter })
    const id = yield* docflow.add()
    yield* docflow.work()
    const message = expect.stringContaining("DOCFLOW_CONVERTER_MAX_OUTPUT_BYTES")
    expect(yield* docflow.wait(id)).toMatchObject({ state: "failed", reason: "output_limit", message })
    expect(yield* docflow.outcomes(id, "preview")).toEqual(["discarded output_limit"])
    expect(existsSync(blobs.pathOf("preview"))).toBe(false)

    yield* docflow.retry(id)
    const { artifacts, state } = yield* docflow.wait(id)
    const [, { notes }] = yield* docflow.attempts(id, { stage: "preview" })
    expect([state, notes]).toMatchObject(["completed", { converterExit: "ok", outputBytes: artifacts[0].bytes }])
  })

  describe("trouble with blobs never rejects a document", () => {
    test("a missing input is waited for", function* ({ advance, blobs, keys, open }) {
      const docflow = yield* open()
      const id = yield* docflow.add("a lease")
      const [input] = keys("input/")
      yield* blobs.remove(input)
      yield* docflow.work()
      expect(yield* docflow.ended(id, "validate", 1)).toEqual(["temporary_failure blob_missing"])
      yield* blobs.put(input, Stream.succeed(bytes("a lease")))
      yield* advance("1 second")
      expect((yield* docflow.wait(id)).state).toBe("completed")
    })

    test("a verdict on an input that vanished meanwhile does not stand", function* ({ blobs, keys, ...given }) {
      const validate = () => Effect.zipRight(Effect.orDie(blobs.remove(keys("input/")[0])), converterError("corrupt"))
      const docflow = yield* given.open({ converter: given.converter({ validate }) })
      const id = yield* docflow.add()
      yield* docflow.work()
      expect(yield* docflow.ended(id, "validate", 1)).toEqual(["temporary_failure blob_missing"])
    })

    for (const damage of ["corrupt", "a lease that still opens"]) {
      test(`an input that now reads "${damage}" fails, and yields nothing until it is restored`, function* (given) {
        const { blobs, keys, textAt } = given
        const converter = given.converter()
        const docflow = yield* given.open({ converter })
        const id = yield* docflow.add("a lease")
        yield* docflow.work({ queues: { validation: 1 } })
        yield* docflow.reaches(id, "validate", "succeeded")
        blobs.damage(keys("input/")[0], bytes(damage))
        yield* docflow.work()
        expect(yield* docflow.wait(id)).toMatchObject({ state: "failed", reason: "input_damaged" })
        for (const stage of ["preview", "metadata"]) yield* docflow.reaches(id, stage, "failed")
        expect([...keys("preview/"), ...keys("metadata/")]).toEqual([])

        blobs.damage(keys("input/")[0], bytes("a lease"))
        yield* docflow.retry(id)
        expect(yield* docflow.wait(id)).toMatchObject({ state: "completed", metadata: { title: "a lease" } })
        expect(yield* textAt(PREVIEW)).toBe("picture of a lease")
      })
    }

    test("a full disk is retried", function* ({ blobs, open }) {
      const putArtifact = () => new Blobs.BlobError({ reason: "disk_full", message: "No room" })
      const docflow = yield* open({ blobs: { ...blobs, putArtifact } })
      const id = yield* docflow.add()
      yield* docflow.work()
      expect(yield* docflow.ended(id, "preview", 1)).toEqual(["temporary_failure disk_full"])
    })
  })

  describe("an artifact that is already there", () => {
    const spoilers = {
      "is damaged": (blobs) =>
        Effect.tap(blobs.putArtifact(PREVIEW, bytes("old"), infoOf("a lease").digest), () => blobs.damage(PREVIEW)),
      "was made from other bytes": (blobs) => blobs.putArtifact(PREVIEW, bytes("old"), infoOf("other").digest)
    }
    for (const [fault, spoil] of Object.entries(spoilers)) {
      test(`is set aside and made again if it ${fault}`, function* ({ blobs, open, textAt }) {
        const docflow = yield* open()
        const id = yield* docflow.add("a lease")
        yield* spoil(blobs)
        yield* docflow.work()
        expect((yield* docflow.wait(id)).artifacts[0]).toMatchObject(infoOf("picture of a lease"))
        expect([yield* textAt(PREVIEW), blobs.setAside(PREVIEW).length]).toEqual(["picture of a lease", 1])
      })
    }

    test("wins over an attempt that is under way, which records the winner", function* ({ blobs, ...given }) {
      const json = JSON.stringify({ mediaType: "application/pdf", bytes: 7, title: "the winner" })
      const key = "metadata/doc_1/v1/transform-v1.json"
      const metadata = () => Effect.orDie(blobs.putArtifact(key, bytes(json), infoOf("a lease").digest))
      const docflow = yield* given.open({ converter: given.converter({ metadata }) })
      const id = yield* docflow.add("a lease")
      yield* docflow.work()
      expect(yield* docflow.wait(id)).toMatchObject({ metadata: JSON.parse(json), artifacts: [{}, infoOf(json)] })
    })
  })

  describe("odd metadata", () => {
    test.live("in real PDFs is cleaned and bounded", function* ({ open }) {
      const docflow = yield* open({ blobs: yield* fileBlobs, converter: yield* NodeConverter.make({ processes: 1 }) })
      for (const content of [oddMetadataPdf(), longTitlePdf()]) yield* docflow.submit({ filename: "a.pdf", content })
      yield* docflow.work()
      const odd = { title: "Scan 42", author: "Half \uFFFD pair" }
      expect(yield* docflow.wait("doc_1")).toMatchObject({ state: "completed", metadata: odd })
      expect((yield* docflow.wait("doc_2")).metadata.title).toBe(`${"x".repeat(999)}…`)
    })

    test("from any converter cannot stop a document", function* ({ converter, open }) {
      const found = {
        ...{ mediaType: "image/\0png", bytes: 7, pages: Number.NaN, width: Number.POSITIVE_INFINITY, height: 5 },
        ...{ title: " \0 ", author: `${"\0".repeat(2000)}Acme`, createdAt: "9".repeat(300_000), modifiedAt: "2024\0" }
      }
      const docflow = yield* open({ converter: { ...converter(), metadata: () => Effect.succeed(found) } })
      const id = yield* docflow.add()
      yield* docflow.work()
      expect(yield* docflow.ended(id, "metadata", 1)).toEqual(["succeeded"])
      expect((yield* docflow.wait(id)).metadata).toEqual({
        ...{ mediaType: "image/png", bytes: 7, height: 5 },
        ...{ author: "Acme", createdAt: `${"9".repeat(999)}…`, modifiedAt: "2024" }
      })
    })

    test("that is malformed is neither published nor quoted", function* ({ converter, keys, open }) {
      const metadata = () => Effect.succeed({ mediaType: "image/png", bytes: 7, title: ["secret"] })
      const docflow = yield* open({ converter: { ...converter(), metadata } })
      const id = yield* docflow.add()
      yield* docflow.work()
      expect(yield* docflow.ended(id, "metadata", 1)).toEqual(["temporary_failure converter_crashed"])
      expect(JSON.stringify(yield* docflow.history(id))).not.toContain("secret")
      expect(keys("metadata/")).toEqual([])
    })
  })

  test("no job argument, log or history holds a document's name or content", function* ({ logs, ...given }) {
    const preview = () => converterError("memory_limit")
    const docflow = yield* given.open({ converter: given.converter({ preview }) })
    const { document } = yield* docflow.submit({ ...upload("secret text"), filename: "secret.pdf", ref: "secret" })
    yield* docflow.work()
    yield* docflow.reaches("doc_1", "metadata", "succeeded")
    expect(yield* docflow.wait("doc_1")).toMatchObject({ state: "failed", metadata: { title: "secret text" } })
    const { run } = yield* docflow.engine.get(document.run)
    expect(JSON.stringify([run, logs, yield* docflow.history("doc_1")])).not.toContain("secret")
  })
})
