/** What is written to a store. Every change names its preconditions, and applies whole or not at all. */

import type { Job, LedgerEntry, RecordRef, Run, Spent, StoredRecord } from "./Model.js"
import { QUEUE } from "./QueueSettings.js"

/** When a job may first be claimed, by the store's clock. A time that has passed means now. */
export type Due = { readonly delayMs: number } | { readonly atMs: number }

/** It takes its tenant from its run. */
export interface NewJob {
  readonly stage: string
  readonly kind: string
  readonly queue: string
  /** Attempts that the stage has already had, so that their numbers only rise. */
  readonly attempt: number
  readonly item?: Job["item"]
  /** By default its run's. */
  readonly priority?: number | undefined
  readonly due?: Due | undefined
}

/** Keeps a queue's jobs, or only one tenant's, from being claimed. It never shortens a hold that stands. */
export interface Hold {
  readonly queue: string
  readonly tenant?: string | undefined
  readonly forMs: number
}

/** Ends a claim. Requires that the job is still claimed, at this attempt. */
export interface Settlement {
  readonly job: number
  readonly attempt: number
  /** Puts the job back in its queue. Without this it is deleted. */
  readonly again?: Spent & {
    readonly delayMs: number
    /** Only a worker that is running nothing else may claim it. */
    readonly alone: boolean
    /** Nobody may claim it until its stage is hurried. */
    readonly parked?: boolean
  }
}

/** A stage's output, or one item's. A run has at most one for each. */
export interface NewResult {
  readonly stage: string
  readonly item?: number | undefined
  readonly attempt: number
  readonly output: unknown
}

/** A store applies the parts in the order in which they stand here. */
export interface RunChange {
  /** The revision that the stored run must have; 0 if it must not exist. */
  readonly expected: number
  readonly run: Run
  readonly settlements: ReadonlyArray<Settlement>
  /** Deletes the run's unclaimed jobs, and tells the workers that hold the others. */
  readonly stop: boolean
  /** Stages whose unclaimed jobs, parked or not, become due now. */
  readonly hurry: ReadonlyArray<string>
  readonly jobs: ReadonlyArray<NewJob>
  readonly results: ReadonlyArray<NewResult>
  readonly ledger: ReadonlyArray<LedgerEntry>
  /** The indexes in `ledger` of the entries that also go in the outbox. */
  readonly outbox?: ReadonlyArray<number> | undefined
  readonly holds?: ReadonlyArray<Hold> | undefined
  /** How long from now until `prune` may delete the run. Without it, never. */
  readonly pruneAfterMs?: number | undefined
}

/** One unit of a commit. */
export interface Change {
  /** A record that must have this revision, or 0 if it must not exist. It may still be rewritten before this commits. */
  readonly guard?: RecordRef & { readonly revision: number }
  /** Revision 1 requires that the id and the key are free; any other, that the stored revision is one less. */
  readonly record?: StoredRecord & { readonly remove?: boolean }
  readonly runs: ReadonlyArray<RunChange>
  /** A queue whose holds all end now. */
  readonly lift?: string | undefined
}

/** @internal True if the change only starts runs, and so locks no row that a worker could need. */
export const onlyStarts = ({ runs }: Change): boolean => runs.length > 0 && runs.every(({ expected }) => expected === 0)

/** News that saves a poll: a job was queued, a run's jobs must stop, a run ended. Never needed for correctness. */
export const HINTS = ["queued", "stop", "ended"] as const
/** One of `HINTS`. */
export type Hint = (typeof HINTS)[number]

/** The hints that a store gives its subscribers once these changes have committed. New jobs that are `claimed` in the same commit are no news. */
export const hintsOf = (changes: ReadonlyArray<Change>, claimed = false): Set<Hint> => {
  const hints = new Set<Hint>()
  for (const { lift, record, runs } of changes) {
    if (record?.kind === QUEUE || lift !== undefined) hints.add("queued")
    for (const { hurry, jobs, run, settlements, stop } of runs) {
      if ((jobs.length > 0 && !claimed) || hurry.length > 0 || settlements.some(({ again }) => again?.delayMs === 0)) {
        hints.add("queued")
      }
      if (stop) hints.add("stop")
      if (run.state !== "active") hints.add("ended")
    }
  }
  return hints
}
