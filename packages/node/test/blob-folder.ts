import { existsSync, mkdtempSync, readdirSync, readFileSync, rmSync, statSync } from "node:fs"
import { tmpdir } from "node:os"
import { join } from "node:path"
import { FileBlobs } from "docflow/node"
import { Effect } from "effect"

export const pathsIn = (folder: string) =>
  existsSync(folder) ? readdirSync(folder, { recursive: true, encoding: "utf8" }).map((name) => join(folder, name)) : []

/** The text of every file in a store but the marks, sorted. */
export const holdingsOf = (root: string) =>
  pathsIn(root)
    .filter((path) => statSync(path).isFile() && !path.startsWith(join(root, ".lineage")))
    .map((path) => readFileSync(path, "utf8"))
    .sort()

/** A store whose folder, two levels below `home`, does not exist yet. */
export const freshStore = Effect.gen(function* () {
  const home = yield* Effect.acquireRelease(
    Effect.sync(() => mkdtempSync(join(tmpdir(), "docflow-blobs-"))),
    (path) => Effect.sync(() => rmSync(path, { recursive: true }))
  )
  const root = join(home, "my files", "blobs é")
  return { home, root, blobs: yield* FileBlobs.make(root) }
})
