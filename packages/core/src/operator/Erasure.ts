/** Deletes a document, or all that a tenant has, for good. Only ids remain. */
import type * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import type { Event, InvalidInput, NotFound, Store } from "../engine/index.js"

const Progress = {
  /** `erasing` while a worker still holds a job that was stopped, or the blob store is failing. */
  state: Schema.Literal("erased", "erasing"),
  /** While it is `erasing`, the job on the maintenance queue that will finish it. */
  job: Schema.optional(Schema.String)
}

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

export interface Client<X = never> {
  /** Stops any work on the document and removes all of it. Once it is no longer found, the rest is certain to follow. */
  readonly delete: (document: string, by?: Event.Author) => Effect.Effect<Erased, X | NotFound | Store.StoreError>
}

export interface Service {
  /** Deletes the tokens, documents, uploads and jobs that the tenant has now. A job finishes it if this call does not. */
  readonly deleteTenant: (
    tenant: string,
    by?: Event.Author
  ) => Effect.Effect<TenantErased, InvalidInput | Store.StoreError>
}
