/** Deletes a document, or all that a tenant has, for good. Only ids remain. */
import * as Schema from "effect/Schema"

const Progress = {
  /** `erasing` while a worker still holds a job that was stopped, or the blob store is failing. */
  state: Schema.Literal("erased", "erasing"),
  /** While it is `erasing`, the job on the maintenance queue that will finish it. */
  job: Schema.optional(Schema.String)
}

/** What `delete` gives. */
export const Erased = Schema.Struct({ document: Schema.String, ...Progress })
export type Erased = typeof Erased.Type

/** The counts are of what this call got to before any worker did. */
export const TenantErased = Schema.Struct({
  tenant: Schema.String,
  ...Progress,
  documents: Schema.Number,
  uploads: Schema.Number,
  jobs: Schema.Number,
  tokens: Schema.Number
})
export type TenantErased = typeof TenantErased.Type
