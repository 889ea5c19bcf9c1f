/** What the engine stores: runs, their jobs, results and ledger, and small revisioned records. Times are epoch ms. */
import * as Schema from "effect/Schema"
import * as Struct from "effect/Struct"

/** Names a record. */
export const RecordRef = Schema.Struct({ kind: Schema.String, id: Schema.String })
export type RecordRef = typeof RecordRef.Type

/** A small value that changes in the same commits as runs do. */
export const StoredRecord = Schema.Struct({
  ...RecordRef.fields,
  /** 1 when inserted, and one more with each write. */
  revision: Schema.Number,
  tenant: Schema.optional(Schema.String),
  /** Unique within the kind and tenant. Neither key nor tenant ever changes. */
  key: Schema.optional(Schema.String),
  /** The record's current run, if it is the subject of any. */
  run: Schema.optional(Schema.String),
  /** What a search by text looks in. */
  label: Schema.optional(Schema.String),
  body: Schema.Unknown
})
export type StoredRecord = typeof StoredRecord.Type

/** The ways in which a run can end. Only `failed` can be undone, by a retry. */
export const Ended = Schema.Literal("completed", "rejected", "failed", "cancelled")
export type Ended = typeof Ended.Type

/** A run's state as it is stored. */
export const RunState = Schema.Literal("active", ...Ended.literals)
export type RunState = typeof RunState.Type

/** How an attempt is recorded. */
export const AttemptOutcome = Schema.Literal(
  "succeeded",
  "temporary_failure",
  "snoozed",
  "discarded",
  "cancelled",
  "exhausted",
  "worker_lost",
  /** Handed back by a worker that was shutting down or could not renew its lease. */
  "interrupted",
  /** The stage had already ended through another job. */
  "duplicate"
)
export type AttemptOutcome = typeof AttemptOutcome.Type

/** Where one stage of a run stands. */
export const StageProgress = Schema.Struct({
  name: Schema.String,
  /** `waiting` for other stages; `pending` while it has a job. */
  state: Schema.Literal("waiting", "pending", "succeeded", "failed", "rejected", "cancelled"),
  /** The number of the last attempt that ended; the other fields describe that attempt. */
  attempts: Schema.Number,
  job: Schema.optional(Schema.Number),
  /** Absent after a success. */
  outcome: Schema.optional(AttemptOutcome),
  reason: Schema.optional(Schema.String),
  message: Schema.optional(Schema.String),
  /** Once the stage has fanned out. The items themselves are jobs, and are never listed here. */
  items: Schema.optional(Schema.Struct({ total: Schema.Number, done: Schema.Number, failed: Schema.Number }))
})
export type StageProgress = typeof StageProgress.Type

/** A run's state as users see it: an active run is `queued` until its first attempt begins. */
export const Phase = Schema.Literal("queued", "running", ...Ended.literals)
export type Phase = typeof Phase.Type

/** While the run is in one of `states`, and younger than `periodMs`, no other of its workflow and tenant gets `key`. */
export const Uniqueness = Schema.Struct({
  key: Schema.String,
  states: Schema.Array(Phase),
  periodMs: Schema.optional(Schema.Number)
})
export type Uniqueness = typeof Uniqueness.Type

/** What a run was started with, besides its input. */
export const RunOptions = Schema.Struct({
  /** Of all its jobs. Higher goes first; absent is 0. */
  priority: Schema.optional(Schema.Number),
  tags: Schema.optional(Schema.Array(Schema.String)),
  unique: Schema.optional(Uniqueness),
  /** Its end starts no `onStop` run, and is not in the outbox. */
  quiet: Schema.optional(Schema.Boolean),
  /** The W3C `traceparent` of the span that started it. */
  trace: Schema.optional(Schema.String)
})
export type RunOptions = typeof RunOptions.Type

/** One pass of one input through a plan. */
export const Run = Schema.Struct({
  id: Schema.String,
  revision: Schema.Number,
  workflow: Schema.String,
  plan: Schema.String,
  tenant: Schema.optional(Schema.String),
  subject: Schema.optional(RecordRef),
  input: Schema.Unknown,
  options: Schema.optional(RunOptions),
  state: RunState,
  /** Why it was rejected, failed or cancelled. */
  reason: Schema.optional(Schema.String),
  /** It has failed, and has been taken out of the dead letters. It can still be retried. */
  dismissed: Schema.optional(Schema.Boolean),
  stages: Schema.Array(StageProgress)
})
export type Run = typeof Run.Type

/** What a job has used of its retry policy. */
export const Spent = Schema.Struct({ failures: Schema.Number, losses: Schema.Number, snoozedMs: Schema.Number })
export type Spent = typeof Spent.Type

/** What a handler reports of its work so far. */
export const Progress = Schema.Struct({
  done: Schema.Number,
  total: Schema.optional(Schema.Number),
  message: Schema.optional(Schema.String)
})
export type Progress = typeof Progress.Type

/** One stage of a run, or one item of a fan-out, that is waiting or running. */
export const Job = Schema.Struct({
  id: Schema.Number,
  stage: Schema.String,
  /** Set if this is one item of a fan-out. They count from 1. */
  item: Schema.optional(Schema.Struct({ number: Schema.Number, value: Schema.Unknown })),
  /** Rises with each claim. With `id`, it is the token that a commit must show. */
  attempt: Schema.Number,
  ...Spent.fields,
  /** When it may be claimed or, while a worker holds it, when it was. */
  at: Schema.Number,
  /** When it falls, or fell, due. */
  dueAt: Schema.Number,
  worker: Schema.optional(Schema.String)
})
export type Job = typeof Job.Type

/** Each finished stage's encoded output, by stage name. That of a fan-out is its number of items. */
export const Results = Schema.Record({ key: Schema.String, value: Schema.Unknown })
export type Results = typeof Results.Type

/** Facts that a handler adds to its attempt's record. */
export const Notes = Schema.Record({
  key: Schema.String,
  value: Schema.Union(Schema.String, Schema.Number, Schema.Boolean)
})
export type Notes = typeof Notes.Type

/** The ledger's record of one attempt. */
export const AttemptEntry = Schema.Struct({
  event: Schema.Literal("attempt"),
  stage: Schema.String,
  item: Schema.optional(Schema.Number),
  job: Schema.Number,
  attempt: Schema.Number,
  outcome: AttemptOutcome,
  worker: Schema.optional(Schema.String),
  startedAt: Schema.Number,
  durationMs: Schema.optional(Schema.Number),
  reason: Schema.optional(Schema.String),
  message: Schema.optional(Schema.String),
  retryInMs: Schema.optional(Schema.Number),
  notes: Schema.optional(Notes)
})
export type AttemptEntry = typeof AttemptEntry.Type

/** The ledger's record of a change of state, or of an operator's action. */
export const RunEntry = Schema.Struct({
  event: Schema.Literal("started", ...Ended.literals, "retried", "retry_refused", "dismissed", "mended", "noted"),
  stage: Schema.optional(Schema.String),
  /** For `noted`, the action. */
  reason: Schema.optional(Schema.String),
  /** Who asked for it, and why, where an operator did. */
  actor: Schema.optional(Schema.String),
  message: Schema.optional(Schema.String)
})
export type RunEntry = typeof RunEntry.Type

/** One entry of a run's history. */
export const LedgerEntry = Schema.Union(AttemptEntry, RunEntry)
export type LedgerEntry = typeof LedgerEntry.Type

/** The input of a plan's `onStop` run. */
export const Stopped = Schema.Struct({
  run: Schema.String,
  state: Schema.Literal("rejected", "failed", "cancelled"),
  reason: Schema.String
})
export type Stopped = typeof Stopped.Type

/** The input of a plan's `onFailure` run. */
export const Failure = Schema.Struct({
  run: Schema.String,
  stage: Schema.String,
  /** The number, from 1, of the item that failed, in a fan-out. */
  item: Schema.optional(Schema.Number),
  attempt: Schema.Number,
  reason: Schema.String,
  message: Schema.optional(Schema.String),
  /** True if the job will not be tried again unless an operator asks. */
  final: Schema.Boolean,
  input: Schema.Unknown
})
export type Failure = typeof Failure.Type

/** The input of a plan's `onDeadLetter` run. */
export const DeadLetter = Schema.Struct(Struct.pick(Failure.fields, "run", "stage", "reason", "message", "input"))
export type DeadLetter = typeof DeadLetter.Type
