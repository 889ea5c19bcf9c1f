/** The port to where bytes live: inputs as they were submitted, and the artifacts made from them. */
import * as Context from "effect/Context"
import type * as Duration from "effect/Duration"
import type * as Effect from "effect/Effect"
import type * as Option from "effect/Option"
import * as Schema from "effect/Schema"
import type * as Scope from "effect/Scope"
import * as Stream from "effect/Stream"

/** What tells one blob's bytes from another's. */
export const BlobInfo = Schema.Struct({
  /** `sha256:` and 64 hex digits. */
  digest: Schema.String,
  bytes: Schema.Number
})
export type BlobInfo = typeof BlobInfo.Type

/** Bytes, whole or as they come. */
export type Content<E = never, R = never> = Uint8Array | Stream.Stream<Uint8Array, E, R>

/** For a store that takes all content as a stream. */
export const streamOf = <E, R>(content: Content<E, R>): Stream.Stream<Uint8Array, E, R> =>
  content instanceof Uint8Array ? Stream.succeed(content) : content

/** What is at a key after a write. */
export interface Published extends BlobInfo {
  /** False when another writer got there first; the digest and size are then the winner's. */
  readonly created: boolean
}

/** One entry of `list`. */
export interface Listed {
  readonly key: string
  readonly bytes: number
  /** In milliseconds since the epoch, by the store's clock. */
  readonly modifiedAt: number
}

/** Offsets of the first and last byte, as in HTTP. What lies past the blob's end is left out. */
export interface Range {
  readonly start: number
  readonly end: number
}

/** For `sweep`. */
export interface SweepOptions {
  /** Copies that were set aside before this time go. */
  readonly before: number
  /** Counts, and removes nothing. */
  readonly dryRun?: boolean | undefined
}

/** What `sweep` removed, or would. */
export interface Swept {
  readonly files: number
  readonly bytes: number
}

/** For `signUpload`. */
export interface UploadOptions {
  readonly expiresIn: Duration.DurationInput
  /** The store refuses a body of any other size. */
  readonly bytes?: number | undefined
}

/** A request that stores a blob without credentials. */
export interface SignedUpload {
  readonly method: "PUT"
  readonly url: string
  /** The request must carry exactly these. */
  readonly headers: Readonly<Record<string, string>>
}

/** Trouble with the blob store. It never rejects a document. */
export class BlobError extends Schema.TaggedError<BlobError>()("BlobError", {
  reason: Schema.Literal("blob_missing", "blob_damaged", "disk_full", "blobs_unavailable"),
  message: Schema.String
}) {}

/**
 * Keys are relative paths whose segments match `[A-Za-z0-9_-][A-Za-z0-9._-]*`. Any other key is a defect.
 * A prefix names a folder of keys, with or without the last slash: `a/b` holds `a/b/c`, and neither `a/b` nor `a/bc`.
 */
export interface Service {
  /** Names the store in messages to an operator. */
  readonly location: string
  /**
   * Writes `content` to `key`. The blob appears whole or not at all, and is durable when this returns.
   * The first writer wins. If `content` fails, its error comes back and nothing is left behind.
   */
  readonly put: <E = never, R = never>(
    key: string,
    content: Content<E, R>
  ) => Effect.Effect<Published, E | BlobError, R>
  /**
   * Like `put`, for an artifact made from the input whose digest is `source`. An earlier writer wins only
   * if `findArtifact` accepts its blob; any other blob at `key` is set aside.
   */
  readonly putArtifact: (key: string, content: Uint8Array, source: string) => Effect.Effect<Published, BlobError>
  /** The artifact at `key`, if it is durable, its bytes are those that were published, and it was made from `source`. */
  readonly findArtifact: (key: string, source: string) => Effect.Effect<Option.Option<BlobInfo>, BlobError>
  /** Measures the blob as it is now, by reading all of it. */
  readonly inspect: (key: string) => Effect.Effect<BlobInfo, BlobError>
  readonly read: (key: string, range?: Range) => Stream.Stream<Uint8Array, BlobError>
  /** A path from which another process can read the blob until the scope closes. */
  readonly localFile: (key: string) => Effect.Effect<string, BlobError, Scope.Scope>
  /**
   * Measures a file that `localFile` gave, from memory if it can tell that the file has not changed. Stages ask after
   * every call of the converter; without this method each such check is an `inspect`.
   */
  readonly inspectLocal?: (path: string) => Effect.Effect<BlobInfo, BlobError>
  /** Removing a blob that is not there succeeds. */
  readonly remove: (key: string) => Effect.Effect<void, BlobError>
  /** The blobs under `prefix`, or all for `""`, in no set order and in bounded memory. They may be removed as they come. */
  readonly list: (prefix: string) => Stream.Stream<Listed, BlobError>
  /** Removes the blobs under `prefix`, and whatever else the store keeps of artifacts there, unfinished ones included. */
  readonly removeAll: (prefix: string) => Effect.Effect<void, BlobError>
  /** Reclaims what `list` never shows: copies that were set aside, and writes whose writer is gone. */
  readonly sweep: (options: SweepOptions) => Effect.Effect<Swept, BlobError>
  /** Where the store has URLs: one that writes `key` without credentials. The first writer wins here too. */
  readonly signUpload?: (key: string, options: UploadOptions) => Effect.Effect<SignedUpload, BlobError>
  /** The blob's absolute path, where blobs are local files. */
  readonly pathOf: (key: string) => string | undefined
}

/** The port's tag. */
export class Blobs extends Context.Tag("docflow/Blobs")<Blobs, Service>() {}

const segment = /^[A-Za-z0-9_-][A-Za-z0-9._-]*$/

/** @internal */
export const isKey = (key: string): boolean => key.split("/").every((part) => segment.test(part))

/** Returns `key`, or throws if it is not a valid one. A store calls this before a key becomes a path. */
export const checkKey = (key: string): string => {
  if (isKey(key)) return key
  throw new TypeError(`Invalid blob key ${JSON.stringify(key)}: each segment must match ${segment.source}`)
}

/** What every key under `prefix` starts with. Throws for `""`, so that a missing id cannot remove everything. */
export const checkPrefix = (prefix: string): string => `${checkKey(prefix.replace(/\/$/, ""))}/`

/** @internal */
export const sweptOf = (sizes: ReadonlyArray<number>): Swept => ({
  files: sizes.length,
  bytes: sizes.reduce((sum, size) => sum + size, 0)
})

/** The error for a blob that is not there. */
export const missing = (key: string, location: string): BlobError =>
  new BlobError({ reason: "blob_missing", message: `The blob ${key} is missing from ${location}` })
