import { readFileSync } from "node:fs"
import { describe, expect } from "@effect/vitest"
import { FileBlobs, NodeConverter } from "docflow/node"
import { Effect, Stream } from "effect"
import { validPdf } from "../fixtures/index.mjs"
import { MEMORY_AND_SQL, scratchFolder, use } from "./support/backends.js"
import { makeInstallation, upload, webhook } from "./support/installation.js"
import { scenarios } from "./support/scenario.js"

describe.each(MEMORY_AND_SQL)("a document on %s", (backend) => {
  const test = scenarios(Effect.flatMap(use[backend](), makeInstallation))

  test.live("goes from a real PDF to a preview, metadata and one webhook", function* ({ open, logs }) {
    const { bodies, notifier, receiver } = yield* webhook()
    const blobs = yield* FileBlobs.make(yield* scratchFolder)
    const docflow = yield* open({ blobs, notifier, converter: yield* NodeConverter.make({ processes: 1 }) })
    yield* docflow.submit({ filename: "contract.txt", content: validPdf(), key: "upload-41", ref: "case 7" })
    yield* docflow.work()

    const done = yield* docflow.wait("upload-41")
    expect(done).toMatchObject({ state: "completed", metadata: { mediaType: "application/pdf" } })
    expect(done.notification).toEqual({ key: receiver.keys()[0], state: "confirmed", receipt: "HTTP 204" })
    const [preview, metadata] = done.artifacts.map(({ path }) => readFileSync(path))
    expect(preview.toString("latin1", 1, 4)).toBe("PNG")
    expect(JSON.parse(metadata.toString())).toEqual(done.metadata)
    const { artifacts, document } = done
    expect(bodies()).toMatchObject([
      { type: "document.completed", data: { document, state: "completed", ref: "case 7", artifacts } }
    ])
    expect(logs).toEqual([])
  })

  test("is queued at first, and then passes each stage once", function* ({ open, textAt }) {
    const docflow = yield* open()
    const { created, document } = yield* docflow.submit(upload("a lease"))
    expect(created).toBe(true)
    expect(document).toMatchObject({ document: "doc_1", inputVersion: 1, state: "queued", input: { bytes: 7 } })
    expect(document.stages).toMatchObject({ validate: { state: "queued", job: 1001 }, notify: { state: "waiting" } })

    yield* docflow.work()
    const done = yield* docflow.wait("doc_1")
    expect(Object.entries(done.stages).map(([name, { attempts, state }]) => `${name} ${state} ${attempts}`)).toEqual(
      ["validate", "preview", "metadata", "finalize", "notify"].map((name) => `${name} succeeded 1`)
    )
    expect(done.artifacts.map(({ key }) => key)).toEqual([
      "preview/doc_1/v1/transform-v2.png",
      "metadata/doc_1/v1/transform-v1.json"
    ])
    expect(yield* textAt(done.artifacts[0].key)).toBe("picture of a lease")
    expect([...(yield* Stream.runCollect(docflow.eventLog))]).toMatchObject([{ key: done.notification.key }])
  })
})
