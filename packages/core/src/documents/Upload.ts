/** What a caller hands in. */
import type * as Duration from "effect/Duration"
import * as Schema from "effect/Schema"
import { BlobInfo, type Content } from "./Blobs.js"
import type { Settings } from "./Previews.js"

/** A file's name and bytes. */
export interface Upload<E = never, R = never> {
  /** Kept for people to read. It never decides the type, and is never used as a path. */
  readonly filename: string
  readonly content: Content<E, R>
  /** The size, if known. An input past the limit is then refused unread, and one of another size after reading. */
  readonly bytes?: number | undefined
  /** `sha256:` and the hex digest, if known. A repeated submit then reads nothing, and other content is refused. */
  readonly digest?: string | undefined
}

/** What the caller says of bytes that are yet to be checked. */
export type Declared = Pick<Upload, "bytes" | "digest">

/** What a document is known by. */
export interface Labels {
  /** The same key, tenant and bytes return the same document, for ever. At most 512 characters, and not like `doc_41`. */
  readonly key?: string | undefined
  /** At most 128 characters. */
  readonly tenant?: string | undefined
  /** The caller's own reference, returned with the document and in its notifications. At most 1024 characters. */
  readonly ref?: string | undefined
}

/** For `submit`. */
export interface Submission<E = never, R = never> extends Upload<E, R>, Labels, Settings {}

/** How long bytes may wait to become a document. */
export interface Lifetime {
  /** Default 1 hour, and at most 7 days. */
  readonly ttl?: Duration.DurationInput | undefined
}

/** Bytes that are durable and not yet a document. Plain JSON, of which a submit trusts nothing but the id, an upload session's. */
export const Staged = Schema.Struct({ id: Schema.String, filename: Schema.String, ...BlobInfo.fields })
export type Staged = typeof Staged.Type

/** The tenant must be the one that the bytes were staged for. */
export interface StagedSubmission extends Labels, Settings {
  readonly staged: Pick<Staged, "id">
}
