/** The rules for one job: what an attempt's ending costs it, and whether it runs again. */
import type { Settlement } from "../Change.js"
import type { AttemptEnded, Explanation } from "../Event.js"
import type { AttemptOutcome, Spent, StageProgress } from "../Model.js"
import * as RetryPolicy from "../RetryPolicy.js"

/** A job that has lost this many workers may be what kills them, so it runs alone from then on. */
const LOSSES_BEFORE_ALONE = 2
/** The least that a snooze counts towards its bound, so that snoozes of no length end too. */
const MIN_SNOOZE_CHARGE_MS = 1000

export interface Judgement {
  readonly reason?: string | undefined
  readonly message?: string | undefined
  readonly outcome: AttemptOutcome
  readonly state: StageProgress["state"]
  readonly again?: Settlement["again"]
}

const again = (spent: Spent, delayMs: number): Pick<Judgement, "state" | "again"> => ({
  state: "pending",
  again: { ...spent, delayMs, alone: spent.losses >= LOSSES_BEFORE_ALONE }
})

export const judge = (policy: RetryPolicy.RetryPolicy, { chance, ending, job }: AttemptEnded): Judgement => {
  if (ending._tag === "Success" || ending._tag === "FanOut") return { outcome: "succeeded", state: "succeeded" }

  const spent: Spent = { failures: job.failures, losses: job.losses, snoozedMs: job.snoozedMs }
  const why: Explanation =
    ending._tag === "Lost" ? { reason: "worker_lost" } : { reason: ending.reason, message: ending.message }
  const exhausted: Judgement = { ...why, outcome: "exhausted", state: "failed" }
  const failed = (outcome: AttemptOutcome, before: Spent): Judgement => {
    const failures = before.failures + 1
    return failures >= policy.maxAttempts
      ? exhausted
      : { ...why, outcome, ...again({ ...before, failures }, RetryPolicy.delayMs(policy, failures, chance)) }
  }

  switch (ending._tag) {
    case "Retry":
      return failed("temporary_failure", spent)
    case "Snooze": {
      const snoozedMs = spent.snoozedMs + Math.max(ending.delayMs, MIN_SNOOZE_CHARGE_MS)
      return snoozedMs > policy.maxSnoozeMs
        ? exhausted
        : { ...why, outcome: "snoozed", ...again({ ...spent, snoozedMs }, ending.delayMs) }
    }
    case "Discard":
      return { ...why, outcome: "discarded", state: ending.fault === "input" ? "rejected" : "failed" }
    case "Cancel":
      return { ...why, outcome: "cancelled", state: "cancelled" }
    case "Interrupted":
      return { ...why, outcome: "interrupted", ...again(spent, 0) }
    case "Lost": {
      const lost = { ...spent, losses: spent.losses + 1 }
      return spent.losses >= LOSSES_BEFORE_ALONE
        ? failed("worker_lost", lost)
        : { ...why, outcome: "worker_lost", ...again(lost, 0) }
    }
  }
}
