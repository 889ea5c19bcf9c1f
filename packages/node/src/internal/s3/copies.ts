/** Local copies of blobs. The stages of a document share one, which goes soon after its last use. */
import { open } from "node:fs/promises"
import { tmpdir } from "node:os"
import { join } from "node:path"
import { Blobs } from "docflow"
import * as Effect from "effect/Effect"
import * as ExecutionStrategy from "effect/ExecutionStrategy"
import * as Exit from "effect/Exit"
import * as Fiber from "effect/Fiber"
import * as Schedule from "effect/Schedule"
import * as Scope from "effect/Scope"
import { makeScratch, removeScratch, sweepScratch } from "../../converter/scratch.js"
import { hasCode } from "../blobs/disk.js"
import type { Bucket } from "./bucket.js"
import { drain, read, type Version, versionOf } from "./reading.js"

/** Limits on the copies that nobody is using. The first also bounds how long an erased document's bytes stay here. */
const IDLE_MS = 30_000
const IDLE_BYTES = 2 ** 30
const IDLE_COPIES = 256
const TIDY_EVERY_MS = 5000

interface Downloaded {
  readonly path: string
  readonly info: Blobs.BlobInfo
}

interface Copy extends Version {
  readonly key: string
  /** Closing it stops the download and removes the file. */
  readonly scope: Scope.CloseableScope
  readonly download: Fiber.RuntimeFiber<Downloaded, Blobs.BlobError>
  users: number
  usedAt: number
  /** The blob has been removed or has changed. */
  stale: boolean
}

export interface Copies {
  readonly localFile: Blobs.Service["localFile"]
  /** What was downloaded from `key`, if there is a copy and the server still has that version. */
  readonly measured: (key: string) => Effect.Effect<Blobs.BlobInfo | undefined, Blobs.BlobError>
  readonly forget: (matches: (key: string) => boolean) => Effect.Effect<void>
}

const onDisk = <A>(step: () => Promise<A>): Effect.Effect<A, Blobs.BlobError> =>
  Effect.tryPromise({
    try: step,
    catch: (error) =>
      new Blobs.BlobError({
        reason: hasCode(error, ["ENOSPC", "EDQUOT"]) ? "disk_full" : "blobs_unavailable",
        message: `Cannot copy a blob to ${tmpdir()} (${String(error)}). Free some space, or set TMPDIR to another folder`
      })
  })

const download = Effect.fnUntraced(function* (
  bucket: Bucket,
  key: string
): Effect.fn.Return<Downloaded, Blobs.BlobError, Scope.Scope> {
  const folder = yield* Effect.acquireRelease(
    onDisk(async () => makeScratch()),
    (made) => Effect.promise(() => removeScratch(made))
  )
  const path = join(folder, "blob")
  const info = yield* Effect.acquireUseRelease(
    // Read-only, since stages share it.
    onDisk(() => open(path, "wx", 0o400)),
    (file) => drain(read(bucket, key), (chunk) => onDisk(() => file.writeFile(chunk))),
    (file) => Effect.ignore(onDisk(() => file.close()))
  )
  return { path, info }
})

const isWhole = ({ download }: Copy): boolean => download.unsafePoll()?._tag === "Success"

/** The unused copies that are of no more use, or past a limit, of which the least recently used go first. */
const surplus = (copies: Iterable<Copy>, now: number): ReadonlyArray<Copy> => {
  const kept = { copies: 0, bytes: 0 }
  const idle = [...copies].filter(({ users }) => users === 0).sort((a, b) => b.usedAt - a.usedAt)
  return idle.filter((copy) => {
    if (copy.stale || !isWhole(copy) || now - copy.usedAt >= IDLE_MS) return true
    kept.bytes += copy.bytes
    return ++kept.copies > IDLE_COPIES || kept.bytes > IDLE_BYTES
  })
}

export const makeCopies = Effect.fnUntraced(function* (bucket: Bucket): Effect.fn.Return<Copies, never, Scope.Scope> {
  const [clock, turns] = yield* Effect.all([Effect.clock, Effect.makeSemaphore(1)])
  const copies = new Set<Copy>()
  const drop = (choose: () => ReadonlyArray<Copy>): Effect.Effect<void> =>
    Effect.suspend(() => {
      const chosen = choose().filter((copy) => copies.delete(copy))
      return Effect.forEach(chosen, ({ scope }) => Scope.close(scope, Exit.void), { discard: true })
    }).pipe(Effect.uninterruptible)
  const tidy = drop(() => surplus(copies, clock.unsafeCurrentTimeMillis()))
  const copyOf = (key: string): Copy | undefined => [...copies].find((copy) => copy.key === key && !copy.stale)
  const forget: Copies["forget"] = (matches) =>
    Effect.suspend(() => {
      for (const copy of copies) copy.stale ||= matches(copy.key)
      return tidy
    })
  // Asked at every use, since any machine may have removed the blob.
  const current = (key: string): Effect.Effect<Version, Blobs.BlobError> =>
    Effect.tapError(versionOf(bucket, key), ({ reason }) => forget((each) => each === key && reason === "blob_missing"))

  const hold = Effect.fnUntraced(function* (key: string, version: Version): Effect.fn.Return<Copy> {
    const known = copyOf(key)
    if (known?.etag === version.etag && known.download.unsafePoll()?._tag !== "Failure") {
      known.users++
      return known
    }
    if (known) known.stale = true
    // The download outlives the caller that began it, if another waits for it. It stops before its folder goes.
    const scope = yield* Scope.make()
    const files = yield* Scope.fork(scope, ExecutionStrategy.sequential)
    const fiber = yield* Effect.forkIn(Effect.interruptible(Scope.extend(download(bucket, key), files)), scope)
    const copy = { ...version, key, scope, download: fiber, users: 1, usedAt: 0, stale: false }
    copies.add(copy)
    return copy
  }, turns.withPermits(1))
  const release = (copy: Copy): Effect.Effect<void> =>
    Effect.suspend(() => {
      copy.users--
      copy.usedAt = clock.unsafeCurrentTimeMillis()
      return tidy
    })

  yield* Effect.addFinalizer(() => drop(() => [...copies]))
  // The sweep takes what a killed process on this machine left.
  const upkeep = Effect.zipRight(tidy, Effect.promise(sweepScratch))
  yield* upkeep
  yield* Effect.forkScoped(Effect.interruptible(Effect.schedule(upkeep, Schedule.spaced(TIDY_EVERY_MS))))
  return {
    forget,
    localFile: (key) =>
      Effect.flatMap(current(key), (version) => Effect.acquireRelease(hold(key, version), release)).pipe(
        Effect.flatMap(({ download }) => Effect.flatten(Fiber.await(download))),
        Effect.map(({ path }) => path)
      ),
    measured: Effect.fnUntraced(function* (key) {
      const copy = copyOf(key)
      const done = copy?.download.unsafePoll()
      return done?._tag === "Success" && (yield* current(key)).etag === copy?.etag ? done.value.info : undefined
    })
  }
})
