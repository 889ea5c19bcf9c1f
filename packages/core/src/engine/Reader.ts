/** The port through which the engine and operators read. Each call sees one consistent moment. */
import * as Context from "effect/Context"
import type * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import { Job, LedgerEntry, Results, Run, type RunState, type StageProgress, StoredRecord } from "./Model.js"
import type { StoreError } from "./Store.js"

/** A run must match every field that is given. */
export interface RunFilter {
  readonly ids?: ReadonlyArray<string> | undefined
  readonly workflows?: ReadonlyArray<string> | undefined
  readonly tenant?: string | undefined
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
  /** Only ids that sort after this one. */
  readonly after?: string | undefined
  readonly limit?: number | undefined
}

export const RunView = Schema.Struct({
  run: Run,
  createdAt: Schema.Number,
  updatedAt: Schema.Number,
  subject: Schema.optional(StoredRecord),
  jobs: Schema.Array(Job),
  results: Results
})
export type RunView = typeof RunView.Type

export const LedgerRow = Schema.Struct({ run: Schema.String, at: Schema.Number, entry: LedgerEntry })
export type LedgerRow = typeof LedgerRow.Type

export interface Service {
  /** Newest first: by id, descending. */
  readonly runs: (filter: RunFilter) => Effect.Effect<ReadonlyArray<RunView>, StoreError>
  /** By id, ascending. */
  readonly records: (filter: RecordFilter) => Effect.Effect<ReadonlyArray<StoredRecord>, StoreError>
  /** In the order of writing. */
  readonly ledger: (runs: ReadonlyArray<string>) => Effect.Effect<ReadonlyArray<LedgerRow>, StoreError>
}

export class Reader extends Context.Tag("docflow/Reader")<Reader, Service>() {}
