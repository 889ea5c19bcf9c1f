/** Rebuilding and backfilling the stages of completed documents. */
import * as Schema from "effect/Schema"
import type { BlobError } from "../documents/Blobs.js"
import { Cause } from "../documents/internal/stored.js"
import type { Event, InvalidInput, NotFound, Store } from "../engine/index.js"
import type * as Search from "./Search.js"

/** @internal Of a rebuild's jobs, so that new documents go first. */
export const PRIORITY = -5

export { Cause }

/** Why nothing is started for a document. */
export const Skip = Schema.Literal(
  "up_to_date",
  "not_completed",
  /** A rebuild of these stages is active. */
  "underway",
  /** A rebuild of these stages is a dead letter. */
  "failed",
  /** A stage rejected the input in a rebuild, and its transform is still the same. */
  "rejected",
  /** Clean-up is removing one of its files. */
  "busy"
)
export type Skip = typeof Skip.Type

/** What came of one document. */
export const Outcome = Schema.Struct({
  document: Schema.String,
  /** The stages that run or, in a dry run, would. */
  stages: Schema.optional(Schema.Record({ key: Schema.String, value: Cause })),
  /** The rebuild that was started. */
  run: Schema.optional(Schema.String),
  skipped: Schema.optional(Skip)
})
export type Outcome = typeof Outcome.Type

/** @internal */
export const MAX_LISTED = 100

/** What `reprocess` gives. */
export const Summary = Schema.Struct({
  matched: Schema.Number,
  /** Rebuilds that were started or, in a dry run, would be. */
  started: Schema.Number,
  skipped: Schema.partial(Schema.Record({ key: Skip, value: Schema.Number })),
  /** The first 100 of those that were not up to date. */
  documents: Schema.Array(Outcome),
  /** What the stages' results were compared with. */
  transforms: Schema.Record({ key: Schema.String, value: Schema.String })
})
export type Summary = typeof Summary.Type

/** Without `document`, it covers every document that matches. The default `state` is `completed`. */
export interface Request extends Omit<Search.Filter, "stage" | "limit" | "cursor">, Event.Author {
  /** An id or a key. It cannot go with a filter. */
  readonly document?: string | undefined
  /** Only documents that have the warning with this code, such as `preview_unavailable`. */
  readonly warning?: string | undefined
  /** The stage to rebuild. By default, each that needs it. */
  readonly stage?: string | undefined
  /** For the stage `pages`: which, as `all` or `2-9`. By default the document's setting, or else all. */
  readonly pages?: string | undefined
  /** Stops once this many rebuilds have been started. */
  readonly limit?: number | undefined
  readonly dryRun?: boolean | undefined
}

/** How `reprocess` can fail. */
export type ReprocessError = InvalidInput | NotFound | BlobError | Store.StoreError
