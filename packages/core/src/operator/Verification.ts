/** A document's lineage, from its input to each artifact, with the bytes hashed again. */
import * as Schema from "effect/Schema"
import { StoredArtifact } from "../documents/internal/stored.js"

/** `removed` is on purpose, by a cancel or a retention policy, and is no damage. */
export const Condition = Schema.Literal("intact", "missing", "damaged", "removed")
export type Condition = typeof Condition.Type

/** `digest` and `bytes` are those on record. */
export const Checked = Schema.Struct({
  ...StoredArtifact.fields,
  condition: Condition,
  /** The digest that damaged bytes have now. */
  found: Schema.optional(Schema.String),
  remedy: Schema.optional(Schema.String)
})
export type Checked = typeof Checked.Type

/** One artifact, with where it came from. */
export const Artifact = Schema.Struct({
  stage: Schema.String,
  /** The run, and the stage's attempt in it, that recorded the artifact. */
  run: Schema.String,
  attempt: Schema.Number,
  transform: Schema.optional(Schema.String),
  ...Checked.fields
})
export type Artifact = typeof Artifact.Type

/** What `verify` gives. */
export const Report = Schema.Struct({
  document: Schema.String,
  inputVersion: Schema.Number,
  /** Nothing is missing or damaged. */
  sound: Schema.Boolean,
  input: Checked,
  artifacts: Schema.Array(Artifact)
})
export type Report = typeof Report.Type
