/** What the document workflow keeps in the engine: a document's record, its runs' input, and the stages' outputs. */
import * as Schema from "effect/Schema"
import { BlobInfo } from "../Blobs.js"
import { Metadata } from "../Converter.js"
import { Rendering, Settings } from "../Previews.js"

export const DOCUMENT = "document"
/** The kind of an entry in the local event log. */
export const EVENT = "event"
/** Names the input where an artifact could be named. */
export const INPUT = "input"
/** The reason with which a run is cancelled when a newer input version takes its place. */
export const REPLACED = "replaced"

export const DocumentBody = Schema.Struct({
  filename: Schema.String,
  /** Oldest first, each with the last input version that bore it. An event may be prepared after a replace. */
  formerNames: Schema.optional(Schema.Array(Schema.Struct({ filename: Schema.String, upTo: Schema.Number }))),
  ref: Schema.optional(Schema.String),
  /** Of the bytes that came with the key, so that a repeated submit is known as one even after a replace. */
  firstDigest: Schema.String,
  /** Of the current bytes, after a replace. */
  latestDigest: Schema.optional(Schema.String),
  /** Names the call that made it from an upload session, which can thus tell itself from its rivals. */
  completion: Schema.optional(Schema.String),
  /** The runs that have rebuilt stages of the current version, oldest first. */
  rebuilds: Schema.optional(Schema.Array(Schema.String)),
  /** The last cancelled version whose artifacts have been removed. */
  discardedUpTo: Schema.optional(Schema.Number),
  /** The last replaced version that retention has given up, and the last whose files it has then removed. */
  retiredUpTo: Schema.optional(Schema.Number),
  purgedUpTo: Schema.optional(Schema.Number),
  /** Set while clean-up removes an unused artifact. */
  sweptUntil: Schema.optional(Schema.Number)
})
export type DocumentBody = typeof DocumentBody.Type

/** Why a stage is built again. */
export const Cause = Schema.Literal(
  /** The document has never had it. */
  "missing",
  /** It ended with a warning in place of its artifact. */
  "incomplete",
  /** Its transform has changed. */
  "outdated",
  /** A stage that it waits for has changed, or is about to. */
  "downstream",
  /** One of its artifacts is lost, or has other bytes. */
  "damaged",
  /** A later stage needs more of it than its result holds. */
  "prerequisite"
)
export type Cause = typeof Cause.Type

/** By stage. */
export const Transforms = Schema.Record({ key: Schema.String, value: Schema.String })
export type Transforms = typeof Transforms.Type

export const Rebuild = Schema.Struct({
  causes: Schema.Record({ key: Schema.String, value: Cause }),
  /** Those that it was asked for. */
  transforms: Transforms,
  /** For each stage, how often those that it waits for have changed. It is part of a custom stage's keys. */
  editions: Schema.Record({ key: Schema.String, value: Schema.Number }),
  /** The plan's stages before validate. */
  gates: Schema.Array(Schema.String)
})
export type Rebuild = typeof Rebuild.Type

/** Ids, versions and settings only: nothing that a user named or wrote. */
export const Input = Schema.Struct({
  schemaVersion: Schema.Literal(1),
  document: Schema.String,
  version: Schema.Number,
  blob: Schema.String,
  ...BlobInfo.fields,
  settings: Schema.optional(Settings),
  /** Set if the run builds stages of a completed document again. */
  rebuild: Schema.optional(Rebuild)
})
export type Input = typeof Input.Type

export const StoredArtifact = Schema.Struct({ key: Schema.String, ...BlobInfo.fields })
export type StoredArtifact = typeof StoredArtifact.Type

export const Validated = Schema.Struct({ mediaType: Schema.String })
/** What a stage that succeeded adds to the document's `warnings`: a code, and after a colon any remedy. */
export const Warned = Schema.Struct({ warnings: Schema.optional(Schema.Array(Schema.String)) })
export const Previewed = Schema.Struct({
  /** Absent if what would draw the document is not installed. A warning then says so. */
  artifact: Schema.optional(StoredArtifact),
  ...Warned.fields,
  /** Where pages were asked for: how many the document has, and how they are to look. */
  paging: Schema.optional(Schema.Struct({ count: Schema.Number, ...Rendering.fields }))
})
export const Described = Schema.Struct({
  artifact: StoredArtifact,
  metadata: Metadata,
  text: Schema.optional(StoredArtifact),
  ...Warned.fields
})
export const Manifested = Schema.Struct({ artifact: StoredArtifact, ...Warned.fields })
export const CustomResult = Schema.Struct({
  output: Schema.optional(Schema.Unknown),
  transform: Schema.optional(Schema.String),
  artifacts: Schema.Array(Schema.Struct({ name: Schema.String, ...StoredArtifact.fields }))
})
export const Delivered = Schema.Struct({ receipt: Schema.String })
