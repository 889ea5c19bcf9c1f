/** What becomes of a whole document when it cannot be drawn. */
import { expect } from "@effect/vitest"
import { FileBlobs, FixtureConverter, NodeConverter } from "docflow/node"
import { Effect } from "effect"
import { docx, encryptedPdf, lockedOffice } from "../fixtures/index.mjs"
import { scratchFolder, use } from "./support/backends.js"
import { converterError, makeInstallation } from "./support/installation.js"
import { scenarios } from "./support/scenario.js"

const test = scenarios(Effect.flatMap(use.memory(), makeInstallation))
const fileBlobs = Effect.flatMap(scratchFolder, FileBlobs.make)

test("without LibreOffice an office file completes with a warning, and gets its preview later", function* ({ open }) {
  const [bare, full] = [yield* NodeConverter.make({ libreOffice: false }), yield* FixtureConverter.make()]
  let installed = bare
  const converter = { ...bare, preview: (source, view) => installed.preview(source, view) }
  const docflow = yield* open({ converter, blobs: yield* fileBlobs })
  yield* docflow.work()
  const { document } = (yield* docflow.submit({ filename: "lease.docx", content: docx() })).document

  const without = yield* docflow.wait(document)
  expect(without).toMatchObject({
    state: "completed",
    metadata: { author: "Société Acme" },
    warnings: [expect.stringMatching(/^preview_unavailable: Install LibreOffice/)],
    artifacts: [{ stage: "metadata" }],
    stages: { preview: { state: "succeeded", attempts: 1 } }
  })

  installed = full
  const [{ run, stages }] = (yield* docflow.reprocess()).documents
  expect(stages).toEqual({ preview: "incomplete" })
  yield* docflow.engine.wait(run)
  expect(yield* docflow.status(document)).toMatchObject({
    warnings: [],
    artifacts: [{ stage: "preview" }, { stage: "metadata" }]
  })
})

for (const [fault, preview] of [
  ["answers with no bytes", () => Effect.succeed({ image: new Uint8Array() })],
  ["fails", () => converterError("converter_crashed")]
] as const) {
  test(`a converter that ${fault} leaves no preview, and is tried again`, function* ({ converter, keys, open }) {
    const docflow = yield* open({ converter: { ...converter(), preview } })
    const id = yield* docflow.add()
    yield* docflow.work()
    expect(yield* docflow.ended(id, "preview", 1)).toEqual([expect.stringContaining("converter_crashed")])
    expect([(yield* docflow.status(id)).stages.preview.state, keys("preview")]).toEqual(["retrying", []])
  })
}

test("a file with a password is rejected in one attempt, and no later stage runs", function* ({ open }) {
  const docflow = yield* open({ converter: yield* NodeConverter.make(), blobs: yield* fileBlobs })
  yield* docflow.work()
  for (const content of [encryptedPdf(), lockedOffice.docx()]) {
    const { document } = (yield* docflow.submit({ filename: "locked", content })).document
    expect(yield* docflow.wait(document)).toMatchObject({ state: "rejected", reason: "encrypted_unsupported" })
    expect(yield* docflow.attempts(document)).toMatchObject([{ stage: "validate", attempt: 1 }])
  }
})
