import { spawn } from "node:child_process"
import { once } from "node:events"
import { cpSync, readdirSync, readFileSync, rmSync, statSync, utimesSync, writeFileSync } from "node:fs"
import { dirname, join, relative } from "node:path"
import { expect, it } from "@effect/vitest"
import { Blobs } from "docflow"
import { FileBlobs } from "docflow/node"
import { Effect, Option, Stream } from "effect"
import { blobsConformance, bytes, infoOf, key, source, streamOf } from "../../../test/support/blobs-conformance.js"
import { freshStore, holdingsOf, pathsIn } from "./blob-folder.js"

blobsConformance(
  "FileBlobs",
  Effect.map(freshStore, ({ root, blobs }) => ({
    blobs,
    damage: (key, content) => Effect.sync(() => writeFileSync(join(root, key), content)),
    readLocalFile: (path) => readFileSync(path),
    holdings: Effect.sync(() => holdingsOf(root))
  }))
)

it.scoped("creates nothing until the first write, and gives absolute paths", () =>
  Effect.gen(function* () {
    const { home, root } = yield* freshStore
    const blobs = yield* Effect.provide(Blobs.Blobs, FileBlobs.layer(relative(".", root)))
    yield* blobs.findArtifact(key, source)
    yield* blobs.remove(key)
    expect(pathsIn(home)).toEqual([])
    expect(blobs.pathOf(key)).toBe(join(root, key))
  })
)

it.scoped("leaves only the shared folders after a removal", () =>
  Effect.gen(function* () {
    const { root, blobs } = yield* freshStore
    yield* blobs.put(key, streamOf("bad"))
    yield* blobs.putArtifact(key, bytes("png"), source)
    yield* blobs.remove(key)
    expect(readdirSync(root, { recursive: true }).sort()).toEqual([".aside", ".lineage", ".tmp", "preview"])
  })
)

it.scoped("finds its artifacts in a copy of the folder", () =>
  Effect.gen(function* () {
    const { home, root, blobs } = yield* freshStore
    yield* blobs.putArtifact(key, bytes("png"), source)
    cpSync(root, join(home, "restored"), { recursive: true })
    const restored = yield* FileBlobs.make(join(home, "restored"))
    expect(yield* restored.findArtifact(key, source)).toEqual(Option.some(infoOf("png")))
  })
)

for (const umask of [0o000, 0o077]) {
  it.scoped.skipIf(process.platform === "win32")(`follows umask ${umask.toString(8)}, but shuts others out`, () =>
    Effect.gen(function* () {
      const { home, blobs } = yield* freshStore
      const before = process.umask(umask)
      yield* Effect.addFinalizer(() => Effect.sync(() => process.umask(before)))
      yield* blobs.put(key, streamOf("bad"))
      yield* blobs.putArtifact(key, bytes("png"), source)
      const modes = new Set(pathsIn(home).map((path) => statSync(path).mode & 0o777))
      expect(modes).toEqual(new Set([0o770 & ~umask, 0o660 & ~umask]))
    })
  )
}

it.scoped("names the cause when its folder is unusable, and recovers with it", () =>
  Effect.gen(function* () {
    const { root, blobs } = yield* freshStore
    yield* blobs.put("a", streamOf("a"))
    rmSync(dirname(root), { recursive: true })
    yield* blobs.put("b", streamOf("b"))
    rmSync(dirname(root), { recursive: true })
    writeFileSync(dirname(root), "a file in the way")
    const error = yield* Effect.flip(blobs.put("c", streamOf("c")))
    expect(error).toMatchObject({ reason: "blobs_unavailable", message: expect.stringContaining(root) })
    rmSync(dirname(root))
    yield* blobs.put("d", streamOf("d"))
    expect(holdingsOf(root)).toEqual(["d"])
  })
)

const stalledWriter = `
  import { FileBlobs } from "docflow/node"
  import * as Effect from "effect/Effect"
  import * as Stream from "effect/Stream"
  const stall = Stream.fromEffect(Effect.zipRight(Effect.sync(() => console.log("halfway")), Effect.never))
  const content = Stream.concat(Stream.make(Buffer.from("half")), stall)
  Effect.runFork(Effect.flatMap(FileBlobs.make(process.argv[1]), (blobs) => blobs.put("input", content)))`

const startWriting = (root: string) =>
  Effect.flatMap(FileBlobs.make(root), (blobs) => blobs.put("new", streamOf("new")))

it.scoped("sweeps a killed writer's temporary file, but not while it lives", () =>
  Effect.gen(function* () {
    const { root } = yield* freshStore
    const writer = spawn(process.execPath, ["--input-type=module", "-e", stalledWriter, root], {
      stdio: ["ignore", "pipe", "inherit"]
    })
    yield* Effect.addFinalizer(() => Effect.sync(() => writer.kill("SIGKILL")))
    yield* Effect.promise(() => once(writer.stdout, "data"))
    for (const path of pathsIn(join(root, ".tmp"))) utimesSync(path, 0, 0)
    yield* startWriting(root)
    expect(holdingsOf(root)).toEqual(["half", "new"])

    writer.kill("SIGKILL")
    yield* Effect.promise(() => once(writer, "exit"))
    yield* startWriting(root)
    expect(holdingsOf(root)).toEqual(["new"])
  })
)

it.scoped("sweeps another host's temporary file only after a day without a write", () =>
  Effect.gen(function* () {
    const { root } = yield* freshStore
    yield* startWriting(root)
    for (const hours of [23, 25]) {
      const path = join(root, ".tmp", `${"0".repeat(32)}.999999999.${hours}`)
      const written = new Date(Date.now() - hours * 3_600_000)
      writeFileSync(path, `${hours} hours`)
      utimesSync(path, written, written)
    }
    const blobs = yield* FileBlobs.make(root)
    expect(yield* blobs.sweep({ before: Date.now(), dryRun: true })).toEqual({ files: 1, bytes: 8 })
    yield* startWriting(root)
    expect(holdingsOf(root)).toEqual(["23 hours", "new"])
  })
)

it.scoped("leaves nothing under a removed prefix: no unfinished write, stray copy or empty folder", () =>
  Effect.gen(function* () {
    const { root, blobs } = yield* freshStore
    yield* blobs.put(key, streamOf("bad"))
    yield* blobs.putArtifact(key, bytes("png"), source)
    rmSync(join(root, key))
    const erased = Stream.drain(
      Effect.tap(blobs.removeAll("preview/doc_41"), () => expect(holdingsOf(root)).toEqual([]))
    )
    const late = blobs.put("preview/doc_41/late", Stream.concat(streamOf("half"), erased))
    expect((yield* Effect.flip(late)).reason).toBe("blobs_unavailable")
    yield* blobs.removeAll("preview/doc_41")
    expect(pathsIn(root).filter((path) => path.includes("doc_41"))).toEqual([])
  })
)
