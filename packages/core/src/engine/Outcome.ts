/**
 * The four ways in which a stage can end other than by succeeding. Each has a `reason`, a short code to search and
 * count by, and may have a `message` for a person. Both are stored, so keep document content out of them.
 */
import * as Data from "effect/Data"
import type * as Duration from "effect/Duration"

interface Explained {
  readonly reason: string
  readonly message?: string
}

/** Try again after the stage's backoff. Uses one of its attempts. */
export class Retry extends Data.TaggedError("Retry")<Explained> {}

/**
 * Try again after `delay`. Uses no attempt, but counts towards the stage's `maxSnooze`. With `hold`, no other job of the
 * queue, or of this tenant in the queue, starts until then either. A run that has no tenant can only hold the queue.
 */
export class Snooze extends Data.TaggedError("Snooze")<
  Explained & { readonly delay: Duration.DurationInput; readonly hold?: "queue" | "tenant" }
> {}

/**
 * Do not try again. A fault in the `input` rejects the run for good; one in the `environment` fails it,
 * and an operator can retry.
 */
export class Discard extends Data.TaggedError("Discard")<Explained & { readonly fault: "input" | "environment" }> {}

/** Stop the whole run: nobody wants it any more. */
export class Cancel extends Data.TaggedError("Cancel")<Explained> {}

/** All that a handler may fail with. */
export type Outcome = Retry | Snooze | Discard | Cancel
