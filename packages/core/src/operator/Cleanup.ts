/** Reclaims space: what has expired, what the retention policy gives up, and files that nothing points to. */
import type * as Duration from "effect/Duration"
import * as Schema from "effect/Schema"
import type { Event } from "../engine/index.js"
import type * as Retention from "./Retention.js"

/** Why a thing can be removed. */
export const Kind = Schema.Literal(
  "overdue_upload",
  "ended_upload",
  "expired_document",
  "replaced_version",
  "cancelled_artifact",
  "orphan_input",
  "orphan_artifact",
  "set_aside"
)
export type Kind = typeof Kind.Type

/** One thing that was removed, or would be. */
export const Item = Schema.Struct({
  kind: Kind,
  /** An upload's id, a document's id or a blob's key. */
  target: Schema.String,
  /** As far as is known without listing its files. */
  bytes: Schema.Number
})
export type Item = typeof Item.Type

/** @internal */
export const MAX_ITEMS = 1000

/** What `cleanup` gives. */
export const Report = Schema.Struct({
  /** False for a preview. */
  applied: Schema.Boolean,
  /** What was removed, or would be. A kind of which there is none is absent. */
  totals: Schema.Array(Schema.Struct({ kind: Kind, count: Schema.Number, bytes: Schema.Number })),
  /** The first 1000. Set-aside files are only counted. */
  items: Schema.Array(Item),
  /** Found, and then left because it had come into use. */
  spared: Schema.Number,
  /** Could not be removed. Each is logged. */
  errors: Schema.Number
})
export type Report = typeof Report.Type

/** For `cleanup`. */
export interface Options extends Event.Author {
  /** Without it, nothing is changed. */
  readonly apply?: boolean | undefined
  /** Unused inputs and set-aside files that are younger are left. Default 1 hour. */
  readonly olderThan?: Duration.DurationInput | undefined
  /** Changes the retention policy for this call only. */
  readonly keep?: Retention.Changes | undefined
}
