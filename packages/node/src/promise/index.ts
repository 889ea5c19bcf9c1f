/** docflow for code that knows no Effect: promises, async functions and streams over the same services. */
import {
  Blobs,
  Cron,
  type Docflow,
  type Document as Documents,
  type EventLog,
  type Events,
  Store,
  type Uploads
} from "docflow"
import { Embedded, PgStore, type PgTransaction } from "docflow/store-pg"

export {
  BlobsMismatch,
  Cancel,
  Discard,
  InvalidInput,
  KeyConflict,
  NotAllowed,
  NotCompleted,
  NotFound,
  Retry,
  Snooze,
  type Staged,
  TooLarge
} from "docflow"
export { SettingError } from "../NodeDocflow.js"
export type { Tools } from "../ToolConverter.js"
export { WebhookConfigError } from "../WebhookNotifier.js"
export { type Client, migrate, open, type TenantClient, type Transaction, type Worker } from "./client.js"
export {
  type Context,
  type Definition,
  defineJob,
  defineSchedule,
  defineWorkflow,
  type Workflow
} from "./definitions.js"
export type { Content } from "./internal/content.js"
export type { Options } from "./internal/options.js"
export type { Validator } from "./internal/validation.js"
export { defineStages, type StageAttempt, type Stages } from "./stages.js"
export { runTool } from "./tool.js"

export const { BlobError } = Blobs
/** Trouble with the blob store. */
export type BlobError = Blobs.BlobError
export const { StoreError } = Store
/** Trouble with the database. */
export type StoreError = Store.StoreError
export const { SchemaError } = PgStore
/** The schema is missing, or is of another version. */
export type SchemaError = PgStore.SchemaError
export const { EmbeddedError } = Embedded
/** The embedded database could not be started. */
export type EmbeddedError = Embedded.EmbeddedError

/** The slot for which a handler's run was started. Undefined if no schedule started it. */
export const slotOf: typeof Cron.slotOf = Cron.slotOf

/** A document, as `status` gives it. */
export type Document = Documents.Document
/** What `events` gives. */
export type Event = Events.Event
/** A notification's body and its idempotency key, as `eventLog` gives them. */
export type Notification = EventLog.Event
/** Runs one statement in the caller's transaction, for `inTransaction`. */
export type Query = PgTransaction.Query
/** What `submit` gives. */
export type Submitted = Docflow.Submitted
/** What the calls of `uploads` give. */
export type UploadSession = Uploads.Session
