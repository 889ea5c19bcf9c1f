import { expect, it } from "@effect/vitest"
import { MemoryBlobs } from "docflow/store-memory"
import { Effect, Option } from "effect"
import { blobsConformance, bytes, key, source, streamOf, textAt } from "../../../test/support/blobs-conformance.js"

blobsConformance(
  "MemoryBlobs",
  Effect.map(MemoryBlobs.make, (blobs) => ({
    blobs,
    damage: (key, content) => Effect.sync(() => blobs.damage(key, content)),
    readLocalFile: blobs.readLocalFile,
    holdings: Effect.sync(() =>
      blobs
        .keys()
        .flatMap((key) => [
          Effect.runSync(textAt(blobs, key)),
          ...blobs.setAside(key).map((content) => new TextDecoder().decode(content))
        ])
        .sort()
    )
  }))
)

it("runs synchronously, and lets a test list and damage blobs", () => {
  const blobs = Effect.runSync(MemoryBlobs.make)
  Effect.runSync(blobs.putArtifact(key, bytes("png"), source))
  Effect.runSync(blobs.put("input/a", streamOf("pdf")))
  expect(blobs.keys()).toEqual(["input/a", key])
  blobs.damage(key)
  expect(Effect.runSync(blobs.findArtifact(key, source))).toEqual(Option.none())
  expect(() => blobs.damage("absent")).toThrow("missing")
})
