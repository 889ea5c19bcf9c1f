/**
 * Blobs in a folder, which processes on several hosts may share. A blob is the plain file at its key.
 * Beside the blobs are `.tmp` (writes in progress), `.lineage` (what each artifact was made from)
 * and `.aside` (invalid artifacts that were replaced).
 */
import { createHash } from "node:crypto"
import { open, stat } from "node:fs/promises"
import { resolve } from "node:path"
import { Blobs } from "docflow"
import type * as Config from "effect/Config"
import type { ConfigError } from "effect/ConfigError"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import * as Option from "effect/Option"
import * as Stream from "effect/Stream"
import { findArtifact, publishArtifact } from "./internal/blobs/artifacts.js"
import { absent, chunkBytes, digestOf, hasCode, measure, tolerate } from "./internal/blobs/disk.js"
import { type Entry, entryOf, publish, remove } from "./internal/blobs/entries.js"
import { inspectLocal } from "./internal/blobs/inspectLocal.js"
import { discard, type TemporaryFile, type TemporaryFolder, temporaryFolder } from "./internal/blobs/temporary.js"
import { list, removeAll, sweep } from "./internal/blobs/upkeep.js"

const failure = (root: string, error: unknown): Blobs.BlobError => {
  const cause = error instanceof Error ? error.message : String(error)
  return hasCode(error, ["ENOSPC", "EDQUOT"])
    ? new Blobs.BlobError({ reason: "disk_full", message: `No room for blobs in ${root} (${cause}). Free some space` })
    : new Blobs.BlobError({
        reason: "blobs_unavailable",
        message: `Cannot use the blob folder ${root} (${cause}). Check DOCFLOW_BLOBS, its mount and its permissions.`
      })
}

const attempt = <A>(root: string, step: () => Promise<A>): Effect.Effect<A, Blobs.BlobError> =>
  Effect.tryPromise({ try: step, catch: (error) => failure(root, error) })

const withTemporaryFile = <A, E, R>(
  { key, root }: Entry,
  folder: TemporaryFolder,
  use: (file: TemporaryFile) => Effect.Effect<A, E, R>
): Effect.Effect<A, E | Blobs.BlobError, R> =>
  Effect.acquireUseRelease(
    attempt(root, () => folder.open(key)),
    use,
    (file) => Effect.promise(() => discard(file))
  )

/** Syncs a temporary file and publishes it. Uninterruptible, or the blob could appear after the caller has moved on. */
const commit = (
  root: string,
  file: TemporaryFile,
  publication: () => Promise<Blobs.Published>
): Effect.Effect<Blobs.Published, Blobs.BlobError> =>
  Effect.uninterruptible(attempt(root, () => file.handle.sync().then(publication)))

const writeBlob = <E, R>(
  entry: Entry,
  file: TemporaryFile,
  content: Blobs.Content<E, R>
): Effect.Effect<Blobs.Published, E | Blobs.BlobError, R> => {
  const hash = createHash("sha256")
  let bytes = 0
  const append = (chunk: Uint8Array): Effect.Effect<void, Blobs.BlobError> =>
    attempt(entry.root, () => {
      hash.update(chunk)
      bytes += chunk.length
      // Unlike `write`, this goes on after a short write.
      return file.handle.writeFile(chunk)
    })
  return Effect.zipRight(
    content instanceof Uint8Array ? append(content) : Stream.runForEach(content, append),
    commit(entry.root, file, () => publish(entry, file.path, { digest: digestOf(hash), bytes }))
  )
}

const writeArtifact = (
  entry: Entry,
  file: TemporaryFile,
  content: Uint8Array,
  source: string
): Effect.Effect<Blobs.Published, Blobs.BlobError> => {
  const info = { digest: digestOf(createHash("sha256").update(content)), bytes: content.length }
  return Effect.zipRight(
    attempt(entry.root, () => file.handle.writeFile(content)),
    commit(entry.root, file, () => publishArtifact(entry, { file: file.path, info, source }))
  )
}

const readBlob = (
  root: string,
  key: string,
  range: Blobs.Range | undefined
): Stream.Stream<Uint8Array, Blobs.BlobError> => {
  const { blob } = entryOf(root, key)
  const reading = <A>(step: () => Promise<A>): Effect.Effect<A, Blobs.BlobError> =>
    Effect.tryPromise({
      try: step,
      catch: (error) => (hasCode(error, absent) ? Blobs.missing(key, root) : failure(root, error))
    })
  const opened = Stream.acquireRelease(
    reading(() => open(blob, "r")),
    (file) => Effect.promise(() => file.close())
  )
  const { start, end } = range ?? { start: 0, end: Number.POSITIVE_INFINITY }
  return Stream.flatMap(opened, (file) =>
    Stream.unfoldEffect(start, (position) =>
      Effect.map(
        reading(() => file.read(Buffer.alloc(Math.max(0, Math.min(chunkBytes, end + 1 - position))), { position })),
        ({ buffer, bytesRead }) =>
          bytesRead > 0 ? Option.some([buffer.subarray(0, bytesRead), position + bytesRead] as const) : Option.none()
      )
    )
  )
}

/** Creates nothing on disk until the first write. A relative `directory` is resolved at once. */
export const make = (directory: string): Effect.Effect<Blobs.Service> =>
  Effect.sync(() => {
    const root = resolve(directory)
    const temporary = temporaryFolder(root)
    // Suspended, so that a bad key is a defect of the effect and not an exception.
    const at = <A, E, R>(key: string, use: (entry: Entry) => Effect.Effect<A, E, R>): Effect.Effect<A, E, R> =>
      Effect.suspend(() => use(entryOf(root, key)))

    return {
      location: root,
      put: (key, content) =>
        at(key, (entry) => withTemporaryFile(entry, temporary, (file) => writeBlob(entry, file, content))),
      putArtifact: (key, content, source) =>
        at(key, (entry) => withTemporaryFile(entry, temporary, (file) => writeArtifact(entry, file, content, source))),
      findArtifact: (key, source) =>
        at(key, (entry) => attempt(root, () => findArtifact(entry, source).then(Option.fromNullable))),
      inspect: (key) =>
        at(key, ({ blob }) =>
          Effect.flatMap(
            attempt(root, () => measure(blob)),
            (info) => (info ? Effect.succeed(info) : Blobs.missing(key, root))
          )
        ),
      read: (key, range) => Stream.suspend(() => readBlob(root, key, range)),
      localFile: (key) =>
        at(key, ({ blob }) =>
          Effect.flatMap(
            attempt(root, () => tolerate(absent, stat(blob))),
            (stats) => (stats?.isFile() ? Effect.succeed(blob) : Blobs.missing(key, root))
          )
        ),
      remove: (key) => at(key, (entry) => Effect.uninterruptible(attempt(root, () => remove(entry)))),
      list: (prefix) =>
        Stream.suspend(() =>
          Stream.fromAsyncIterable(list(root, prefix && Blobs.checkPrefix(prefix)), (error) => failure(root, error))
        ),
      removeAll: (prefix) =>
        Effect.flatMap(
          Effect.sync(() => Blobs.checkPrefix(prefix)),
          (start) => attempt(root, () => removeAll(root, start))
        ),
      sweep: (options) => attempt(root, () => sweep(root, options)),
      inspectLocal,
      pathOf: (key) => entryOf(root, key).blob
    }
  })

/** Blobs in `directory`. */
export const layer = (directory: string): Layer.Layer<Blobs.Blobs> => Layer.effect(Blobs.Blobs, make(directory))

/** The same, with the folder from a Config. */
export const layerConfig = (directory: Config.Config<string>): Layer.Layer<Blobs.Blobs, ConfigError> =>
  Layer.effect(Blobs.Blobs, Effect.flatMap(directory, make))
