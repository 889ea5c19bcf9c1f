/** What can happen to a run. */
import type { Job, Notes } from "./Model.js"

/** A code to search and count by, and the same for a person. */
export interface Explanation {
  readonly reason: string
  readonly message?: string | undefined
}

/** How one attempt ended: a handler's success or Outcome, or what befell its worker. */
export type Ending =
  | { readonly _tag: "Success"; readonly output: unknown }
  /** The stage's first job has listed its items. */
  | { readonly _tag: "FanOut"; readonly items: ReadonlyArray<unknown> }
  | ({ readonly _tag: "Retry" } & Explanation)
  | ({
      readonly _tag: "Snooze"
      readonly delayMs: number
      readonly hold?: "queue" | "tenant" | undefined
    } & Explanation)
  | ({ readonly _tag: "Discard"; readonly fault: "input" | "environment" } & Explanation)
  | ({ readonly _tag: "Cancel" } & Explanation)
  /** The worker gave the job back through no fault of the job's. */
  | ({ readonly _tag: "Interrupted" } & Explanation)
  /** The worker's lease was closed while it held the job. */
  | { readonly _tag: "Lost" }

/** A worker's report of one attempt. */
export interface AttemptEnded {
  readonly _tag: "AttemptEnded"
  readonly job: Job
  readonly ending: Ending
  /** A random number in [0, 1), for jitter. */
  readonly chance: number
  readonly durationMs?: number | undefined
  readonly notes?: Notes | undefined
}

/** What the history keeps of whoever asked for an action. */
export interface Author {
  /** Who is asking. */
  readonly actor?: string | undefined
  /** Why. */
  readonly message?: string | undefined
}

/** What an operator can ask of a run. */
export type Command =
  | ({ readonly _tag: "Cancel"; readonly reason: string } & Author)
  /** Gives failed stages a fresh retry budget, and ends the wait of those that are backing off. */
  | ({ readonly _tag: "Retry"; readonly stage?: string | undefined } & Author)
  /** Takes a failed run out of the dead letters. */
  | ({ readonly _tag: "Dismiss" } & Author)
  /** For an active run that has no job at all, which only damage to the store can bring about. */
  | ({ readonly _tag: "Mend" } & Author)
  /** Puts an action on record, whatever the run's state. */
  | ({ readonly _tag: "Note"; readonly action: string; readonly stage?: string | undefined } & Author)
  /** Stops the run with no hook and no event, and lets it be pruned at once. */
  | { readonly _tag: "Forget" }

/** A retry was not made, because a newer run now holds this one's unique key. */
export interface RetryRefused extends Pick<Author, "actor"> {
  readonly _tag: "RetryRefused"
  readonly holder: string
}

/** What `Rules.decide` folds. */
export type Event = AttemptEnded | Command | RetryRefused
