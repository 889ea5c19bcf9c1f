/** Freezes or fails a writer at each of its file system calls in turn. The calls are real, but for the syncs. */
import fs, { promises, readFileSync, rmSync, writeFileSync } from "node:fs"
import { syncBuiltinESMExports } from "node:module"
import { dirname, join } from "node:path"
import { runInNewContext } from "node:vm"
import { beforeEach, expect, it } from "@effect/vitest"
import type { Blobs } from "docflow"
import { Effect, Either, Option } from "effect"
import { bytes, infoOf, key, source, streamOf, textAt } from "../../../test/support/blobs-conformance.js"
import { absent, tolerate } from "../src/internal/blobs/disk.js"
import { freshStore, holdingsOf, pathsIn } from "./blob-folder.js"

const disk: { before?: (call: string, path: string) => unknown } = {}

const watch =
  (call: string, run: (...args: Array<never>) => unknown, path?: string) =>
  async (...args: Array<never>) => {
    await disk.before?.(call, path ?? String(args[0]))
    return run(...args)
  }

/** Only a power cut would tell it from a real one, and these tests make thousands. */
const noSync = () => {}

const real = { ...promises }

const open = async (...args: Parameters<typeof real.open>) => {
  const file = await real.open(...args)
  const path = String(args[0])
  return Object.assign(file, {
    sync: watch("sync", noSync, path),
    writeFile: watch("writeFile", file.writeFile.bind(file), path)
  })
}

// Folders are synced by descriptor.
const realCallbacks = { open: fs.open, fsync: fs.fsync }
const opened = new Map<number, string>()
const callbacks = {
  open: (path: string, flags: string, done) =>
    watch("open", fs.openSync)(path as never, flags as never).then((descriptor) => {
      opened.set(descriptor as number, path)
      done(null, descriptor)
    }, done),
  fsync: (descriptor: number, done) =>
    watch("sync", noSync, opened.get(descriptor))(descriptor as never).then(() => done(null), done)
}

const useCalls = (calls: object, byCallback: object) => {
  Object.assign(promises, calls)
  Object.assign(fs, byCallback)
  syncBuiltinESMExports()
}

beforeEach(() => {
  const calls = ["link", "mkdir", "readdir", "rename", "stat", "writeFile"] as const
  useCalls(
    { ...Object.fromEntries(calls.map((call) => [call, watch(call, real[call])])), open: watch("open", open) },
    callbacks
  )
  return () => {
    disk.before = undefined
    useCalls(real, realCallbacks)
  }
})

type Store = Effect.Effect.Success<typeof freshStore>
const errno = (code: string) => Object.assign(new Error(`${code}: injected`), { code })
const write = ({ blobs }: Store, text: string) => blobs.putArtifact(key, bytes(text), source)

/** Runs `victim` once for each call that it makes, with `fault` in front of that call. */
const atEveryCall = <A, B>(steps: {
  plant: (store: Store) => Effect.Effect<unknown, unknown>
  victim: (store: Store) => Effect.Effect<A, Blobs.BlobError>
  fault: (store: Store) => Promise<B>
  check: (store: Store, result: Either.Either<A, Blobs.BlobError>, faulted: B) => Effect.Effect<unknown, unknown>
}) => {
  const trial = Effect.fnUntraced(function* (position: number) {
    const store = yield* freshStore
    yield* store.blobs.put("warm", streamOf())
    yield* store.blobs.remove("warm")
    yield* steps.plant(store)
    let calls = 0
    let fault: Promise<B> | undefined
    disk.before = () => {
      if (++calls < position) return
      disk.before = undefined
      fault = steps.fault(store)
      return fault
    }
    const result = yield* Effect.either(steps.victim(store))
    disk.before = undefined
    if (!fault) return false
    const faulted = fault.catch(() => undefined as B)
    yield* steps.check(store, result, yield* Effect.promise(() => faulted))
    return true
  }, Effect.scoped)
  return Effect.gen(function* () {
    let position = 1
    while (yield* trial(position)) position++
    expect(position).toBeGreaterThan(5)
  })
}

const starts: Record<string, (store: Store) => Effect.Effect<unknown, unknown>> = {
  "no blob": () => Effect.void,
  "a damaged artifact": (store) => Effect.map(write(store, "png"), () => writeFileSync(join(store.root, key), "bad")),
  "its own bytes, with no lineage": ({ blobs }) => blobs.put(key, streamOf("stale")),
  "its rival's bytes, with no lineage": ({ blobs }) => blobs.put(key, streamOf("rival"))
}

for (const [start, plant] of Object.entries(starts)) {
  it.effect(`a writer that finds ${start} and wakes late agrees with its rival`, () =>
    atEveryCall({
      plant,
      victim: (store) => write(store, "stale"),
      fault: (store) => Effect.runPromise(write(store, "rival")),
      check: Effect.fnUntraced(function* ({ blobs }, stale, rival) {
        const winner = infoOf(yield* textAt(blobs, key))
        expect([yield* stale, rival]).toMatchObject([winner, winner])
        expect([(yield* stale).created, rival.created].sort()).toEqual([false, true])
        expect(yield* blobs.findArtifact(key, source)).toEqual(Option.some(winner))
      })
    })
  )
}

for (const [what, undo] of Object.entries({
  "damaged and mended": (store: Store) =>
    Effect.map(write(store, "first"), () => writeFileSync(join(store.root, key), "bad again")),
  "removed and made again": ({ blobs }: Store) => blobs.remove(key)
})) {
  it.effect(`a writer that wakes late spares an artifact that was ${what}`, () =>
    atEveryCall({
      plant: ({ blobs }) => blobs.put(key, streamOf("bad")),
      victim: (store) => write(store, "stale"),
      fault: (store) => Effect.runPromise(Effect.zipRight(undo(store), write(store, "rival"))),
      check: Effect.fnUntraced(function* ({ blobs }, stale, rival) {
        yield* stale
        expect(rival).toMatchObject(Option.getOrThrow(yield* blobs.findArtifact(key, source)))
      })
    })
  )
}

for (const [what, code, plant, victim] of [
  ["a put", "ENOSPC", () => Effect.void, ({ blobs }: Store) => blobs.put(key, streamOf("p", "ng"))],
  ["an artifact", "EDQUOT", () => Effect.void, (store: Store) => write(store, "png")],
  [
    "a replacement",
    "ENOSPC",
    ({ blobs }: Store) => blobs.put(key, streamOf("bad")),
    (store: Store) => write(store, "png")
  ]
] as const) {
  it.effect(`${what} that meets ${code} leaves nothing partial, and can be repeated`, () =>
    atEveryCall({
      plant,
      victim,
      fault: () => Promise.reject(errno(code)),
      check: Effect.fnUntraced(function* (store, result) {
        expect(yield* Either.flip(result)).toMatchObject({
          reason: "disk_full",
          message: expect.stringContaining(code)
        })
        expect(pathsIn(join(store.root, ".tmp"))).toEqual([])
        expect(yield* victim(store)).toMatchObject(infoOf("png"))
        expect(holdingsOf(store.root)).toEqual(what === "a replacement" ? ["bad", "png"] : ["png"])
        expect(readFileSync(join(store.root, key), "utf8")).toBe("png")
      })
    })
  )
}

it.scoped("explains a file system without hard links", () =>
  Effect.gen(function* () {
    const store = yield* freshStore
    disk.before = (call) => call === "link" && Promise.reject(errno("EPERM"))
    const error = yield* Effect.flip(write(store, "png"))
    expect(error).toMatchObject({ reason: "blobs_unavailable", message: expect.stringContaining("hard link") })
    expect(holdingsOf(store.root)).toEqual([])
  })
)

const callsOf = (operation: Effect.Effect<unknown, unknown>) =>
  Effect.suspend(() => {
    const calls: Array<string> = []
    disk.before = (call, path) => calls.push(`${call} ${path}`)
    return Effect.as(operation, calls)
  })

it.scoped.skipIf(process.platform === "win32")(
  "syncs a file before linking it, and every folder before answering",
  () =>
    Effect.gen(function* () {
      const store = yield* freshStore
      const { home, root, blobs } = store
      const syncsOf = (...folders: Array<string>) => expect.arrayContaining(folders.map((path) => `sync ${path}`))
      const folders = ["", "preview", "preview/doc_41", "preview/doc_41/v1"].map((path) => join(root, path))
      const lineage = () => [join(root, ".lineage"), ...pathsIn(join(root, ".lineage")).slice(0, 1)]

      expect(yield* callsOf(blobs.put("first", streamOf()))).toEqual(syncsOf(home, dirname(root), root))
      for (const put of [blobs.put(key, streamOf("png")), write(store, "png")]) {
        rmSync(join(root, key), { force: true })
        for (const writer of ["winner", "loser"]) {
          const calls = yield* callsOf(put)
          const link = calls.findIndex((call) => call.startsWith("link"))
          if (writer === "winner") expect(calls.slice(0, link)).toContain(calls[link]?.replace("link", "sync"))
          expect(calls.slice(link + 1)).toEqual(syncsOf(...folders, ...(lineage().length > 1 ? lineage() : [])))
        }
      }
      expect(yield* callsOf(blobs.findArtifact(key, source))).toEqual(syncsOf(...folders, ...lineage()))
      expect(yield* callsOf(blobs.remove(key))).toEqual(syncsOf(root, join(root, "preview"), ...lineage()))
    })
)

it("knows a missing file by an error from another realm, as all of Node's are under Jest", async () => {
  const missing = Object.assign(runInNewContext("new Error()"), { code: "ENOENT" })
  await expect(tolerate(absent, Promise.reject(missing))).resolves.toBeUndefined()
  await expect(tolerate(["EEXIST"], Promise.reject(missing))).rejects.toBe(missing)
})
