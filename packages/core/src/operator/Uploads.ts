/** Upload sessions: bytes that arrive first, and become a document or else expire. */
import type * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import { BlobInfo, type SignedUpload } from "../documents/Blobs.js"
import type { KeyConflict } from "../documents/Errors.js"
import type { IntakeError } from "../documents/internal/intake.js"
import { State } from "../documents/internal/sessions.js"
import type { SessionError } from "../documents/internal/uploading.js"
import type { Settings } from "../documents/Previews.js"
import type { Declared, Labels, Lifetime, Upload } from "../documents/Upload.js"
import type { Event, InvalidInput, NotFound, Store } from "../engine/index.js"
import type { Submitted } from "./Docflow.js"

export { type Declared, type SessionError, State }

/** Times are ISO 8601. */
export const Session = Schema.Struct({
  id: Schema.String,
  /** `signed` until a `write` begins. The last four are final. */
  state: State,
  /** Why it failed: `size_mismatch`, `digest_mismatch` or `too_large`. */
  reason: Schema.optional(Schema.String),
  tenant: Schema.optional(Schema.String),
  /** The three names are forgotten when it ends with no document of its own. */
  filename: Schema.optional(Schema.String),
  key: Schema.optional(Schema.String),
  ref: Schema.optional(Schema.String),
  /** As declared. */
  bytes: Schema.optional(Schema.Number),
  digest: Schema.optional(Schema.String),
  /** What `write` has stored. */
  received: Schema.optional(BlobInfo),
  /** Once it has completed. */
  document: Schema.optional(Schema.String),
  createdAt: Schema.String,
  expiresAt: Schema.String
})
export type Session = typeof Session.Type

/** For `create`. */
export interface Request extends Pick<Upload, "filename">, Declared, Labels, Lifetime {}

/** A key or ref takes the place of the session's. A size or digest is checked as well as the session's. */
export interface Completion extends Declared, Omit<Labels, "tenant">, Settings {}

/** The `uploads` of `Docflow`. */
export interface Client {
  readonly create: (request: Request) => Effect.Effect<Session, IntakeError>
  /** Stores all the bytes, once. A write that fails leaves nothing, and can be repeated. */
  readonly write: <E = never, R = never>(
    id: string,
    upload: Pick<Upload<E, R>, "content" | "bytes">
  ) => Effect.Effect<Session, E | SessionError, R>
  /** A request that stores the bytes in place of `write`, until the deadline. Undefined if the blob store has no URLs. */
  readonly sign: (id: string) => Effect.Effect<SignedUpload | undefined, SessionError>
  /** Checks the deadline, size and digest, and submits. It can be repeated, and joins a caller's SQL transaction. */
  readonly complete: (id: string, completion?: Completion) => Effect.Effect<Submitted, SessionError | KeyConflict>
  /** Succeeds for any session that has not completed. */
  readonly abort: (id: string, options?: Event.Author) => Effect.Effect<Session, SessionError>
  readonly show: (id: string) => Effect.Effect<Session, InvalidInput | NotFound | Store.StoreError>
}
