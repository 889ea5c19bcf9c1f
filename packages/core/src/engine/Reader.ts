/** The port through which the engine and operators read. Each call sees one consistent moment. */
import * as Context from "effect/Context"
import type * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import {
  AttemptOutcome,
  Ended,
  Job,
  LedgerEntry,
  Progress,
  Results,
  Run,
  RunEntry,
  RunState,
  type StageProgress,
  StoredRecord
} from "./Model.js"
import { type Activity, Offer, Store, type StoreError } from "./Store.js"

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
        /** The record's label has this text in it, exactly. */
        readonly contains?: string | undefined
      }
    | undefined
  readonly states?: ReadonlyArray<RunState> | undefined
  /** Whether the run has changed since it was inserted, or has had a job claimed. */
  readonly started?: boolean | undefined
  readonly dismissed?: boolean | undefined
  /** One stage must match all of this. */
  readonly stage?:
    | {
        readonly name?: string | undefined
        readonly states: ReadonlyArray<StageProgress["state"]>
        readonly outcome?: AttemptOutcome | undefined
      }
    | undefined
  /** The run's reason, or that of any stage. */
  readonly reason?: string | undefined
  /** Has a job, of `stage` if that is given, that was inserted at least this long ago. */
  readonly jobAgeMs?: number | undefined
  /** Has the job with this id. */
  readonly job?: number | undefined
  /** Has a job whose time has come, one whose time has not, or one that has ever been claimed or is a fan-out's item. */
  readonly hasJob?: "due" | "scheduled" | "begun" | undefined
  /** The job that `hasJob` asks for is in one of these queues. */
  readonly queues?: ReadonlyArray<string> | undefined
  /** Only runs that have no job, if true. */
  readonly jobless?: boolean | undefined
  /** Last changed at or after this time. */
  readonly changedFrom?: number | undefined
  readonly changedBefore?: number | undefined
  /** Only ids that sort before this one. */
  readonly before?: string | undefined
  /** Sorts by the time of the last change, and then by id. */
  readonly oldestFirst?: boolean | undefined
  readonly limit?: number | undefined
}

/** A record must match every field that is given. */
export interface RecordFilter {
  readonly kind: string
  readonly id?: string | undefined
  readonly ids?: ReadonlyArray<string> | undefined
  readonly tenant?: string | undefined
  /** With `key`, no tenant means the records that have none. */
  readonly key?: { readonly key: string; readonly tenant?: string | undefined } | undefined
  /** Like `key`, for many at once. */
  readonly keys?: ReadonlyArray<{ readonly key: string; readonly tenant?: string | undefined }> | undefined
  /** Only ids that sort after this one. */
  readonly after?: string | undefined
  readonly before?: string | undefined
  /** Sorts by id, descending. */
  readonly newestFirst?: boolean | undefined
  readonly limit?: number | undefined
}

/** A run with its jobs, its results and the record that it is about. */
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

/** A ledger entry, with its run and its time. */
export const LedgerRow = Schema.Struct({ run: Schema.String, at: Schema.Number, entry: LedgerEntry })
export type LedgerRow = typeof LedgerRow.Type

/** A queue that has jobs or holds. Parked jobs are not counted. Past 20,000 waiting jobs, the counts may be estimates. */
export const QueueLoad = Schema.Struct({
  queue: Schema.String,
  due: Schema.Number,
  scheduled: Schema.Number,
  running: Schema.Number,
  /** How long the job that fell due first has waited. */
  delayMs: Schema.Number,
  /** In order of tenant. One without a tenant holds the whole queue. */
  holds: Schema.Array(Schema.Struct({ tenant: Schema.optional(Schema.String), until: Schema.Number }))
})
export type QueueLoad = typeof QueueLoad.Type

/** Runs that agree in all of this. The stage is the first that has the run's reason or, if the run has none, any. */
export const Tally = Schema.Struct({
  workflow: Schema.String,
  state: RunState,
  stage: Schema.optional(Schema.String),
  outcome: Schema.optional(AttemptOutcome),
  reason: Schema.optional(Schema.String),
  count: Schema.Number,
  /** Of their last changes. */
  oldest: Schema.Number,
  newest: Schema.Number
})
export type Tally = typeof Tally.Type

/** What a tally says of a run's trouble, if it has any. */
export const causeOf = ({ reason, stages }: Run): Pick<Tally, "stage" | "outcome" | "reason"> | undefined => {
  const stage = stages.find((each) => each.reason !== undefined && each.reason === (reason ?? each.reason))
  if (stage) return { stage: stage.name, outcome: stage.outcome, reason: stage.reason }
  return reason === undefined ? undefined : { reason }
}

/** A worker whose lease has not run out. */
export const LiveWorker = Schema.Struct({
  id: Schema.String,
  startedAt: Schema.Number,
  seenAt: Schema.Number,
  /** How many jobs it holds. */
  running: Schema.Number,
  ...Offer.fields
})
export type LiveWorker = typeof LiveWorker.Type

/** For `outbox`. */
export interface OutboxFilter extends Pick<RunFilter, "tenant" | "workflows"> {
  /** Positions above `after`, up to and including `upTo`. */
  readonly after: number
  readonly upTo: number
}

/** The end of a run, at its position in the outbox. */
export const OutboxEvent = Schema.Struct({
  position: Schema.Number,
  at: Schema.Number,
  entry: Schema.Struct({ ...RunEntry.fields, event: Ended }),
  run: Schema.String,
  ...Run.pick("workflow", "tenant", "subject", "input").fields
})
export type OutboxEvent = typeof OutboxEvent.Type

/** What the store knows of its own condition. */
export const Health = Schema.Struct({
  /** Whether this process hears of others' commits at once. While it is `down`, polling carries on. */
  hints: Schema.Literal("live", "down", "unused"),
  /** The other session whose transaction has kept vacuum from dead rows for longest. */
  oldestTransaction: Schema.optional(
    Schema.Struct({ pid: Schema.Number, ageMs: Schema.Number, application: Schema.String })
  )
})
export type Health = typeof Health.Type

/** What an adapter implements. */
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
  /** In no order. Ignores `limit`. */
  readonly tally: (filter: RunFilter) => Effect.Effect<ReadonlyArray<Tally>, StoreError>
  /** In order of position. */
  readonly outbox: (filter: OutboxFilter) => Effect.Effect<ReadonlyArray<OutboxEvent>, StoreError>
  /** Those whose leases have not run out, in order of id. */
  readonly workers: Effect.Effect<ReadonlyArray<LiveWorker>, StoreError>
  /** Over the last `sinceMs`, summed in periods of `stepMs` from the epoch, by time and then queue. Workers report by the minute. */
  readonly activity: (span: {
    readonly sinceMs: number
    readonly stepMs: number
  }) => Effect.Effect<ReadonlyArray<Activity>, StoreError>
  readonly health: Effect.Effect<Health, StoreError>
}

/** The port's tag. */
export class Reader extends Context.Tag("docflow/Reader")<Reader, Service>() {}

/** A backend's two ports, for its Layer. */
export const withStore = (backend: {
  readonly store: Store["Type"]
  readonly reader: Service
}): Context.Context<Store | Reader> => Context.add(Context.make(Store, backend.store), Reader, backend.reader)
