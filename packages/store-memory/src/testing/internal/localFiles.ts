/** Gives memory blobs real paths, since an application's stages hand them to real tools. */
import { mkdtempSync, rmSync, writeFileSync } from "node:fs"
import { tmpdir } from "node:os"
import { join } from "node:path"
import type { Blobs } from "docflow"
import * as Effect from "effect/Effect"
import * as Stream from "effect/Stream"

const folder = Effect.acquireRelease(
  Effect.sync(() => mkdtempSync(join(tmpdir(), "docflow-blob-"))),
  (path) => Effect.sync(() => rmSync(path, { recursive: true, force: true }))
)

/** The calls are synchronous, so that a test still replays exactly. */
export const withLocalFiles = (blobs: Blobs.Service): Blobs.Service => ({
  ...blobs,
  localFile: (key) =>
    Effect.zipWith(Stream.runCollect(blobs.read(key)), folder, (chunks, parent) => {
      const path = join(parent, "blob")
      writeFileSync(path, Buffer.concat([...chunks]))
      return path
    })
})
