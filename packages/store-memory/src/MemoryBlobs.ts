/** Blobs in memory, for tests. It uses no promise or timer, so a simulation that runs on it replays exactly. */
import { createHash } from "node:crypto"
import { Blobs } from "docflow"
import * as Clock from "effect/Clock"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import * as Option from "effect/Option"
import * as Stream from "effect/Stream"

/** The service, and what a test needs to look inside it. */
export interface MemoryBlobs extends Blobs.Service {
  /** Every key that holds a blob, sorted. */
  readonly keys: () => ReadonlyArray<string>
  /** The bytes behind a path that `localFile` gave, unless the blob has been removed since. */
  readonly readLocalFile: (path: string) => Uint8Array | undefined
  /** Changes a blob's bytes behind the store's back: to `content`, or else by adding one. Throws if there is no blob. */
  readonly damage: (key: string, content?: Uint8Array) => void
  /** The invalid blobs that `putArtifact` displaced from `key`, oldest first. */
  readonly setAside: (key: string) => ReadonlyArray<Uint8Array>
}

interface Entry {
  readonly content: Uint8Array
  readonly lineage?: { readonly source: string; readonly digest: string }
  readonly modifiedAt: number
  readonly setAside: ReadonlyArray<{ readonly content: Uint8Array; readonly at: number }>
}

const location = "memory"
const pathPrefix = "memory:/"

const copy = (content: Uint8Array): Uint8Array => new Uint8Array(content)

const infoOf = (content: Uint8Array): Blobs.BlobInfo => ({
  digest: `sha256:${createHash("sha256").update(content).digest("hex")}`,
  bytes: content.length
})

const artifactOf = (entry: Entry | undefined, source: string): Option.Option<Blobs.BlobInfo> =>
  entry?.lineage?.source === source
    ? Option.liftPredicate(infoOf(entry.content), ({ digest }) => digest === entry.lineage?.digest)
    : Option.none()

const listing = (entries: ReadonlyMap<string, Entry>, start: string): ReadonlyArray<Blobs.Listed> =>
  [...entries]
    .filter(([key]) => key.startsWith(start))
    .map(([key, { content, modifiedAt }]) => ({ key, bytes: content.length, modifiedAt }))

const sweep = (entries: Map<string, Entry>, { before, dryRun }: Blobs.SweepOptions): Blobs.Swept =>
  Blobs.sweptOf(
    [...entries].flatMap(([key, entry]) => {
      if (!dryRun) entries.set(key, { ...entry, setAside: entry.setAside.filter(({ at }) => at >= before) })
      return entry.setAside.filter(({ at }) => at < before).map(({ content }) => content.length)
    })
  )

/** A new, empty blob store. */
export const make: Effect.Effect<MemoryBlobs> = Effect.sync(() => {
  const entries = new Map<string, Entry>()
  const entryAt = (key: string): Entry | undefined => entries.get(Blobs.checkKey(key))
  const contentAt = (key: string): Effect.Effect<Uint8Array, Blobs.BlobError> =>
    Effect.suspend(() => {
      const entry = entryAt(key)
      return entry ? Effect.succeed(entry.content) : Blobs.missing(key, location)
    })

  return {
    location,
    put: (key, given) =>
      Effect.zipWith(
        Stream.runCollect(Stream.map(Blobs.streamOf(given), copy)),
        Clock.currentTimeMillis,
        (chunks, modifiedAt) => {
          const winner = entryAt(key)
          if (winner) return { ...infoOf(winner.content), created: false }
          const content = Buffer.concat([...chunks])
          entries.set(key, { content, modifiedAt, setAside: [] })
          return { ...infoOf(content), created: true }
        }
      ),
    putArtifact: (key, content, source) =>
      Effect.map(Clock.currentTimeMillis, (at) => {
        const earlier = entryAt(key)
        const winner = artifactOf(earlier, source)
        if (Option.isSome(winner)) return { ...winner.value, created: false }
        const info = infoOf(content)
        const setAside = earlier ? [...earlier.setAside, { content: earlier.content, at }] : []
        entries.set(key, { content: copy(content), lineage: { source, digest: info.digest }, modifiedAt: at, setAside })
        return { ...info, created: true }
      }),
    findArtifact: (key, source) => Effect.sync(() => artifactOf(entryAt(key), source)),
    inspect: (key) => Effect.map(contentAt(key), infoOf),
    read: (key, range) =>
      Effect.map(contentAt(key), (all) => copy(all.subarray(range?.start, range && range.end + 1))).pipe(
        Stream.fromEffect
      ),
    localFile: (key) => Effect.as(contentAt(key), pathPrefix + key),
    remove: (key) => Effect.sync(() => void entries.delete(Blobs.checkKey(key))),
    list: (prefix) => Stream.suspend(() => Stream.fromIterable(listing(entries, prefix && Blobs.checkPrefix(prefix)))),
    removeAll: (prefix) =>
      Effect.sync(() => {
        for (const { key } of listing(entries, Blobs.checkPrefix(prefix))) entries.delete(key)
      }),
    sweep: (options) => Effect.sync(() => sweep(entries, options)),
    pathOf: (key) => void Blobs.checkKey(key),
    keys: () => [...entries.keys()].sort(),
    readLocalFile: (path) => {
      const entry = path.startsWith(pathPrefix) ? entries.get(path.slice(pathPrefix.length)) : undefined
      return entry && copy(entry.content)
    },
    damage: (key, content) => {
      const entry = entryAt(key)
      if (!entry) throw Blobs.missing(key, location)
      entries.set(key, {
        ...entry,
        content: content ? copy(content) : Buffer.concat([entry.content, Uint8Array.of(0)])
      })
    },
    setAside: (key) => entryAt(key)?.setAside.map(({ content }) => copy(content)) ?? []
  }
})

/** A new, empty blob store for each use. */
export const layer: Layer.Layer<Blobs.Blobs> = Layer.effect(Blobs.Blobs, make)
