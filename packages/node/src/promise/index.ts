/** docflow for code that knows no Effect: promises, async functions and streams over the same services. */
import { Blobs, Cron, type Docflow, type Document as Documents, type EventLog, Store, type Uploads } from "docflow"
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
export { type Client, migrate, type Options, open, type TenantClient, type Transaction, type Worker } from "./client.js"
export {
  type Context,
  type Definition,
  defineJob,
  defineSchedule,
  defineWorkflow,
  type Workflow
} from "./definitions.js"
export type { Content } from "./internal/content.js"
export type { Validator } from "./internal/validation.js"
export { defineStages, type StageAttempt, type Stages } from "./stages.js"
export { runTool } from "./tool.js"

export const { BlobError } = Blobs
export type BlobError = Blobs.BlobError
export const { StoreError } = Store
export type StoreError = Store.StoreError
export const { SchemaError } = PgStore
export type SchemaError = PgStore.SchemaError
export const { EmbeddedError } = Embedded
export type EmbeddedError = Embedded.EmbeddedError

export const { slotOf } = Cron

export type Document = Documents.Document
export type Event = EventLog.Event
export type Query = PgTransaction.Query
export type Submitted = Docflow.Submitted
export type UploadSession = Uploads.Session
