/** The port through which the engine writes. A store keeps preconditions and leases, and holds no workflow rules. */
import * as Context from "effect/Context"
import type * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import type * as Scope from "effect/Scope"
import type { Change, Hint } from "./Change.js"
import { Job, type Progress, RecordRef, Results, Run } from "./Model.js"

/** Trouble with the database. */
export class StoreError extends Schema.TaggedError<StoreError>()("StoreError", {
  /**
   * `unavailable`: no answer came, so the call may or may not have been applied. `busy`: it met another transaction
   * and was not applied. `refused`: it was not applied, and would not be if sent again.
   */
  reason: Schema.Literal("unavailable", "busy", "refused"),
  message: Schema.String,
  cause: Schema.optional(Schema.Defect)
}) {}

/** The lease is closed for good, and its jobs go to others. */
export class LeaseClosed extends Schema.TaggedError<LeaseClosed>()("LeaseClosed", {}) {}

/** A job that a worker holds, with all that its handler needs. */
export const Claim = Schema.Struct({ job: Job, queue: Schema.String, run: Run, results: Results })
export type Claim = typeof Claim.Type

/** How many jobs of one queue a worker asks for. */
export interface Demand {
  readonly queue: string
  readonly kinds: ReadonlyArray<string>
  /** May be 0, to learn `aloneWaiting` without claiming. */
  readonly limit: number
  /** How many of its jobs the worker is running. If given, a queue's `scale` less this takes the place of `limit`. */
  readonly running?: number | undefined
}

/** A worker's group commit. */
export interface Exchange {
  readonly worker: string
  /** A worker may have one call under way in each. Lane 1 claims nothing from a queue that has settings or a hold. Default 0. */
  readonly lane?: 0 | 1 | undefined
  /** Rises with each call. One that repeats its lane's last number changes nothing, and gets the first one's reply. */
  readonly sequence: number
  /** No two may touch the same run or record. */
  readonly changes: ReadonlyArray<Change>
  /**
   * Served after the changes, so successors can be claimed at once. Jobs go in order of priority, due time and id,
   * as far as the queue's holds and `QueueSettings` allow. A queue with settings gives none while a job that must run
   * alone has room in it.
   */
  readonly demands: ReadonlyArray<Demand>
  readonly bars: Offer["bars"]
  /** Claim only one job, of those that must run alone. Otherwise such jobs are passed over. */
  readonly alone: boolean
}

/** What `exchange` gives. */
export const Reply = Schema.Struct({
  /** How many changes were in the call that first used this sequence number. */
  changes: Schema.Number,
  /** The changes that were not applied. A repeated call need give only their indexes. */
  conflicts: Schema.Array(
    Schema.Struct({
      index: Schema.Number,
      /** The runs that it touches, as they stand now. */
      runs: Schema.Array(Run),
      /** The jobs whose tokens no longer hold. */
      fenced: Schema.Array(Schema.Number)
    })
  ),
  claims: Schema.Array(Claim),
  /** A job that must run alone is due in one of the demands. */
  aloneWaiting: Schema.Boolean,
  /** How soon a hold or a rate limit that is keeping jobs back will let some through. */
  reopensInMs: Schema.optional(Schema.Number)
})
export type Reply = typeof Reply.Type

/** What `renewLease` gives. */
export const Renewal = Schema.Struct({
  /** This worker's jobs whose runs have stopped. */
  stopped: Schema.Array(Schema.Number),
  /** Some lease has run out or closed, so `rescue` has work to do. */
  rescuable: Schema.Boolean
})
export type Renewal = typeof Renewal.Type

/** What a worker is ready to run, for operators to see. */
export const Offer = Schema.Struct({
  queues: Schema.Array(
    Schema.Struct({ queue: Schema.String, kinds: Schema.Array(Schema.String), limit: Schema.Number })
  ),
  /** Kinds that it does not claim while a record exists. */
  bars: Schema.Array(Schema.Struct({ kind: Schema.String, record: RecordRef }))
})
export type Offer = typeof Offer.Type

/** How many attempts of one queue began, succeeded and failed in the period from `at`. */
export const Activity = Schema.Struct({
  at: Schema.Number,
  queue: Schema.String,
  attempts: Schema.Number,
  succeeded: Schema.Number,
  failed: Schema.Number,
  /** How long those that began had waited for a worker, in all. */
  delayMs: Schema.Number
})
export type Activity = typeof Activity.Type

/** The last position in the outbox, and whether more entries are waiting for one. */
export const Published = Schema.Struct({ position: Schema.Number, more: Schema.Boolean })
export type Published = typeof Published.Type

/** `prune` forgets activity that is older. */
export const ACTIVITY_KEPT_MS = 7 * 86_400_000

/** What an adapter implements. */
export interface Service {
  /**
   * Applies each change whose preconditions hold, durably and in one transaction, and says which those were.
   * No two may touch the same run or record. Joins the caller's transaction if `inTransaction`.
   */
  readonly commit: (changes: ReadonlyArray<Change>) => Effect.Effect<ReadonlyArray<boolean>, StoreError>
  readonly inTransaction: Effect.Effect<boolean>
  /** The next of a rising series from 1, which may have gaps. For ids that people read. */
  readonly nextNumber: Effect.Effect<number, StoreError>

  /** Opening the same lease again changes nothing. */
  readonly openLease: (worker: string, durationMs: number, offer?: Offer) => Effect.Effect<void, StoreError>
  /**
   * A lease that has run out stays open, and can be renewed, until `rescue` closes it. `progress` is by job id.
   * `activity` replaces what this worker has said before of the same periods.
   */
  readonly renewLease: (
    worker: string,
    progress?: Readonly<Record<number, Progress>>,
    activity?: ReadonlyArray<Activity>
  ) => Effect.Effect<Renewal, StoreError | LeaseClosed>
  readonly closeLease: (worker: string) => Effect.Effect<void, StoreError>
  /** A worker's group commit: applies changes as `commit` does, then claims. */
  readonly exchange: (request: Exchange) => Effect.Effect<Reply, StoreError | LeaseClosed>
  /** Closes the leases that have run out, and lists the jobs still held under closed ones, in order of id. */
  readonly rescue: (page: {
    readonly afterJob: number
    readonly limit: number
  }) => Effect.Effect<ReadonlyArray<Claim>, StoreError>
  /**
   * Deletes up to `limit` runs whose time has come and that have no jobs but parked ones, oldest first, with their results, their ledger
   * and a subject that points to them. Says how many. Also forgets holds that have lapsed, and old activity.
   * With `only`, it considers no other run.
   */
  readonly prune: (limit: number, only?: string) => Effect.Effect<number, StoreError>
  /**
   * Gives the next positions in the outbox to up to `limit` of the entries that are waiting for one, and returns the
   * last position given. Since only committed entries get one, none ever appears behind a reader's cursor.
   */
  readonly publish: (limit: number) => Effect.Effect<Published, StoreError>

  /** Calls `listener` until the scope closes. `worker` is set where the hint comes from an exchange in this process. */
  readonly subscribe: (listener: (hint: Hint, worker?: string) => void) => Effect.Effect<void, never, Scope.Scope>
}

/** The port's tag. */
export class Store extends Context.Tag("docflow/Store")<Store, Service>() {}
