/** What the end of one attempt does to its run. */
import type { Settlement } from "../Change.js"
import type { AttemptEnded } from "../Event.js"
import type { Failure, Job, StageProgress } from "../Model.js"
import * as Plan from "../Plan.js"
import { advance, code, type Draft, halt, isLive, jobOf, prose, spawn } from "./draft.js"
import { type Judgement, judge } from "./judge.js"

/** A failed item keeps its job, so that a retry redoes only such items without the run listing them. */
const PARKED: Settlement["again"] = { failures: 0, losses: 0, snoozedMs: 0, delayMs: 0, alone: false, parked: true }

export const isWanted = (stage: StageProgress | undefined, job: Pick<Job, "item">): boolean =>
  stage !== undefined && isLive(stage) && (job.item === undefined) === (stage.items === undefined)

/** For an attempt whose stage had ended before it did. Whatever it achieved is dropped. */
const overtaken = (draft: Draft, { ending, job }: AttemptEnded, state: StageProgress["state"]): Judgement => {
  if (ending._tag === "Lost") return { state, outcome: "worker_lost", reason: "worker_lost" }
  if (state !== "cancelled" && job.item === undefined) return { state, outcome: "duplicate" }
  const message = ending._tag === "Success" ? "It finished after the run had stopped; its result was dropped." : ""
  return { state, outcome: "cancelled", reason: draft.reason ?? "cancelled", message }
}

const record = (draft: Draft, { durationMs, job, notes }: AttemptEnded, judgement: Judgement): void => {
  const { again, message, outcome, reason } = judgement
  const { attempt, id, stage, worker } = job
  draft.settlements.push(again ? { job: id, attempt, again } : { job: id, attempt })
  draft.ledger.push({
    event: "attempt",
    stage,
    item: job.item?.number,
    job: id,
    attempt,
    outcome,
    worker,
    startedAt: job.at,
    durationMs,
    reason,
    message,
    retryInMs: again?.parked ? undefined : again?.delayMs,
    notes
  })
}

/** Starts the failure hook if the attempt counted against the job, and holds the queue if it asked for that. */
const react = (draft: Draft, { ending, job }: AttemptEnded, { again, message, reason, state }: Judgement): void => {
  const { before, plan } = draft
  const final = state === "failed" || state === "rejected"
  if (final || (again && again.failures > job.failures)) {
    const { attempt, stage } = job
    const failure: Failure = {
      run: before.id,
      stage,
      item: job.item?.number,
      attempt,
      reason: reason ?? state,
      message,
      final,
      input: before.input
    }
    spawn(draft, plan.onFailure, `${job.id}-${attempt}`, failure)
  } else if (again && ending._tag === "Snooze" && ending.hold) {
    const { queue } = Plan.stageOf(plan, job.stage)
    draft.holds ??= []
    draft.holds.push({ queue, tenant: ending.hold === "tenant" ? before.tenant : undefined, forMs: again.delayMs })
  }
}

/** The stage after an attempt of its own job, which may have listed items. */
const afterJob = (
  draft: Draft,
  { ending, job }: AttemptEnded,
  { message, outcome, reason, state }: Judgement
): StageProgress => {
  const { attempt, stage: name } = job
  const stage: StageProgress = { name, state, attempts: attempt, job: job.id }
  if (state !== "succeeded") return { ...stage, outcome, reason, message }
  // A job that returns nothing needs no result: its run's end says as much.
  if (ending._tag === "Success" && (ending.output !== null || draft.plan.stages.length > 1)) {
    draft.results.push({ stage: name, attempt, output: ending.output })
  }
  if (ending._tag !== "FanOut") return stage
  const template = jobOf(draft, name, 0)
  const lower = Plan.stageOf(draft.plan, name).yields ? (draft.before.options?.priority ?? 0) - 1 : undefined
  ending.items.forEach((value, index) => {
    draft.jobs.push({ ...template, item: { number: index + 1, value }, priority: index > 0 ? lower : undefined })
  })
  return joined(draft, { ...stage, state: "pending" }, { total: ending.items.length, done: 0, failed: 0 })
}

const joined = (draft: Draft, stage: StageProgress, items: NonNullable<StageProgress["items"]>): StageProgress => {
  if (items.done < items.total) return { ...stage, items }
  draft.results.push({ stage: stage.name, attempt: stage.attempts, output: items.total })
  return { name: stage.name, state: "succeeded", attempts: stage.attempts, job: stage.job, items }
}

/** The stage after an attempt of one of its items. */
const afterItem = (draft: Draft, stage: StageProgress, event: AttemptEnded, judgement: Judgement): StageProgress => {
  const { ending, job } = event
  const { message, outcome, reason, state } = judgement
  const { done = 0, failed = 0, total = 0 } = stage.items ?? {}
  if (ending._tag === "Success") {
    draft.results.push({ stage: stage.name, item: job.item?.number, attempt: job.attempt, output: ending.output })
    return joined(draft, stage, { total, done: done + 1, failed })
  }
  const items = { total, done, failed: failed + (state === "failed" ? 1 : 0) }
  // The first failure's reason stands, unless a later item stops the run.
  const stands = stage.state === "failed" && (state === "pending" || state === "failed")
  return stands ? { ...stage, items } : { ...stage, state, outcome, reason, message, items }
}

export const endAttempt = (draft: Draft, event: AttemptEnded): void => {
  const { job } = event
  const index = draft.stages.findIndex(({ name }) => name === job.stage)
  const stage = draft.stages[index]
  if (stage === undefined) throw new Error(`Run ${draft.before.id} has no stage ${job.stage}`)
  const wanted = isWanted(stage, job)
  const raw = wanted ? judge(Plan.stageOf(draft.plan, job.stage).retry, event) : overtaken(draft, event, stage.state)
  const again = wanted && job.item && raw.state === "failed" ? PARKED : raw.again
  const { outcome, state } = raw
  const judgement: Judgement = { outcome, state, again, reason: code(raw.reason), message: prose(raw.message) }
  record(draft, event, judgement)
  if (!wanted) {
    if (stage.state === "cancelled" && !stage.items) draft.stages[index] = afterJob(draft, event, judgement)
    return
  }

  react(draft, event, judgement)
  const next = job.item ? afterItem(draft, stage, event, judgement) : afterJob(draft, event, judgement)
  draft.stages[index] = next
  if (next.state === "succeeded") advance(draft)
  else if (next.state !== "pending" && next.state !== "waiting") {
    halt(draft, next.state, next.reason ?? next.state, { stage: job.stage })
  }
}
