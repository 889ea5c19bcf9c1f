import * as Schema from "effect/Schema"

/** The key already names a document with other bytes. */
export class KeyConflict extends Schema.TaggedError<KeyConflict>()("KeyConflict", {
  document: Schema.String,
  message: Schema.String
}) {}

/** The input is past the size limit. Nothing was kept. */
export class TooLarge extends Schema.TaggedError<TooLarge>()("TooLarge", { message: Schema.String }) {}

/** The blob store and the database do not belong together. */
export class BlobsMismatch extends Schema.TaggedError<BlobsMismatch>()("BlobsMismatch", { message: Schema.String }) {}
