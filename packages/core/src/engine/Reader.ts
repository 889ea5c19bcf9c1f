/** The port through which the engine and operators read. Each call sees one consistent moment. */
import * as Context from "effect/Context"
import type * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import { Job, LedgerEntry, Progress, Results, Run, type RunState, type StageProgress, StoredRecord } from "./Model.js"
import type { StoreError } from "./Store.js"

/** A run must match every field that is given. */
export interface RunFilter {
  readonly ids?: ReadonlyArray<string> | undefined
  readonly workflows?: ReadonlyArray<string> | undefined
  readonly tenant?: string | undefined
  readonly tag?: string | undefined
  readonly subject?:
    | {
        readonly kind: string
        readonly ids?: ReadonlyArray<string> | undefined
        /** Only the run that the record points to. */
        readonly current?: boolean | undefined
      }
    | undefined
  readonly states?: ReadonlyArray<RunState> | undefined
  /** Whether the run has changed since it was inserted, or has had a job claimed. */
  readonly started?: boolean | undefined
  readonly stage?: { readonly name: string; readonly states: ReadonlyArray<StageProgress["state"]> } | undefined
  /** The run's reason, or that of any stage. */
  readonly reason?: string | undefined
  /** Has a job, of `stage` if that is given, that was inserted at least this long ago. */
  readonly jobAgeMs?: number | undefined
  /** Only ids that sort before this one. */
  readonly before?: string | undefined
  readonly limit?: number | undefined
}

export interface RecordFilter {
  readonly kind: string
  readonly id?: string | undefined
  /** With `key`, no tenant means the records that have none. */
  readonly key?: { readonly key: string; readonly tenant?: string | undefined } | undefined
  /** Like `key`, for many at once. */
  readonly keys?: ReadonlyArray<{ readonly key: string; readonly tenant?: string | undefined }> | undefined
  /** Only ids that sort after this one. */
  readonly after?: string | undefined
  readonly limit?: number | undefined
}

export const RunView = Schema.Struct({
  run: Run,
  createdAt: Schema.Number,
  updatedAt: Schema.Number,
  subject: Schema.optional(StoredRecord),
  /** Without the items of a fan-out. `progress` is as of the worker's last renewal. */
  jobs: Schema.Array(Schema.Struct({ ...Job.fields, progress: Schema.optional(Progress) })),
  results: Results
})
export type RunView = typeof RunView.Type

export const LedgerRow = Schema.Struct({ run: Schema.String, at: Schema.Number, entry: LedgerEntry })
export type LedgerRow = typeof LedgerRow.Type

/** A queue that has jobs or holds. Parked jobs are not counted. */
export const QueueLoad = Schema.Struct({
  queue: Schema.String,
  due: Schema.Number,
  scheduled: Schema.Number,
  running: Schema.Number,
  /** In order of tenant. One without a tenant holds the whole queue. */
  holds: Schema.Array(Schema.Struct({ tenant: Schema.optional(Schema.String), until: Schema.Number }))
})
export type QueueLoad = typeof QueueLoad.Type

export interface Service {
  /** The clock that decides schedules and leases. */
  readonly now: Effect.Effect<number, StoreError>
  /** In order of name. */
  readonly queues: Effect.Effect<ReadonlyArray<QueueLoad>, StoreError>
  /** The outputs of a fan-out's items that have succeeded, in their order. */
  readonly items: (run: string, stage: string) => Effect.Effect<ReadonlyArray<unknown>, StoreError>
  /** Newest first: by id, descending. */
  readonly runs: (filter: RunFilter) => Effect.Effect<ReadonlyArray<RunView>, StoreError>
  /** By id, ascending. */
  readonly records: (filter: RecordFilter) => Effect.Effect<ReadonlyArray<StoredRecord>, StoreError>
  /** In the order of writing. */
  readonly ledger: (runs: ReadonlyArray<string>) => Effect.Effect<ReadonlyArray<LedgerRow>, StoreError>
}

export class Reader extends Context.Tag("docflow/Reader")<Reader, Service>() {}
