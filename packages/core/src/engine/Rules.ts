/** Every workflow rule, as pure functions from a plan, a run and an event to the changes that must commit together. */
import type { NewJob, NewResult, RunChange, Settlement } from "./Change.js"
import type { AttemptEnded, Author, Command, Event } from "./Event.js"
import { type Judgement, judge } from "./internal/judge.js"
import type { LedgerEntry, Run, RunEntry, StageProgress, Stopped } from "./Model.js"
import * as Plan from "./Plan.js"
import * as Text from "./Text.js"

const MAX_CODE_LENGTH = 100
const MAX_MESSAGE_LENGTH = 2000

/** The change to the run itself, then any runs that it starts. */
export type Decision = readonly [RunChange, ...ReadonlyArray<RunChange>]

/** A decision under construction. Nothing outside this module sees it change. */
interface Draft {
  readonly plan: Plan.Plan
  readonly before: Run
  readonly stages: Array<StageProgress>
  state: Run["state"]
  reason: string | undefined
  stop: boolean
  jobs: Array<NewJob>
  readonly settlements: Array<Settlement>
  readonly hurry: Array<string>
  readonly results: Array<NewResult>
  readonly ledger: Array<LedgerEntry>
  readonly spawned: Array<RunChange>
}

const draftOf = (plan: Plan.Plan, run: Run): Draft => ({
  plan,
  before: run,
  stages: [...run.stages],
  state: run.state,
  reason: run.reason,
  stop: false,
  jobs: [],
  settlements: [],
  hurry: [],
  results: [],
  ledger: [],
  spawned: []
})

const changeOf = ({ before, hurry, jobs, ledger, reason, results, settlements, ...draft }: Draft): RunChange => ({
  expected: before.revision,
  run: { ...before, revision: before.revision + 1, state: draft.state, reason, stages: draft.stages },
  settlements,
  stop: draft.stop,
  hurry,
  jobs,
  results,
  ledger
})

const bounded = (text: string | undefined, maxLength: number): string | undefined =>
  text ? Text.clean(text, maxLength) : undefined

const signed = ({ actor, message }: Author): Pick<RunEntry, "actor" | "message"> => ({
  actor: bounded(actor, MAX_CODE_LENGTH),
  message: bounded(message, MAX_MESSAGE_LENGTH)
})

const stateOf = (stages: Run["stages"], name: string): StageProgress["state"] | undefined =>
  stages.find((stage) => stage.name === name)?.state

/** Whether a job of this stage still has anything to do. */
export const isWanted = (run: Pick<Run, "stages">, stage: string): boolean => stateOf(run.stages, stage) === "pending"

const enqueue = (draft: Draft, index: number, { attempts, job, name }: StageProgress): void => {
  draft.stages[index] = { name, state: "pending", attempts, job }
  draft.jobs.push({
    stage: name,
    kind: Plan.kindOf(draft.plan.workflow, name),
    queue: Plan.stageOf(draft.plan, name).queue,
    attempt: attempts
  })
}

/** Starts each stage whose predecessors have all succeeded, or completes the run. A failed run starts nothing new. */
const advance = (draft: Draft): void => {
  if (draft.state !== "active") return
  draft.stages.forEach((stage, index) => {
    if (stage.state !== "waiting") return
    const { after } = Plan.stageOf(draft.plan, stage.name)
    if (after.every((parent) => stateOf(draft.stages, parent) === "succeeded")) enqueue(draft, index, stage)
  })
  if (draft.stages.every(({ state }) => state === "succeeded")) {
    draft.state = "completed"
    draft.ledger.push({ event: "completed" })
  }
}

/** A failure lets the other branches finish, so that a retry has less to redo. A rejection or cancel ends them. */
const halt = (draft: Draft, state: Stopped["state"], reason: string, entry: Omit<RunEntry, "event">): void => {
  if (draft.state === state) return
  draft.state = state
  draft.reason = reason
  draft.ledger.push({ ...entry, event: state, reason })
  if (state !== "failed") {
    draft.stop = true
    draft.jobs = []
    draft.stages.forEach((stage, index) => {
      if (stage.state === "pending") draft.stages[index] = { ...stage, state: "cancelled" }
    })
  }
  if (draft.plan.onStop === undefined) return
  const { id, revision, subject, tenant } = draft.before
  const input: Stopped = { run: id, state, reason }
  draft.spawned.push(begin(draft.plan.onStop, { id: `${id}-${revision}-${state}`, tenant, subject, input }))
}

/** For an attempt whose stage had ended before it did. Whatever it achieved is dropped. */
const overtaken = (draft: Draft, { ending }: AttemptEnded, state: StageProgress["state"]): Judgement => {
  if (ending._tag === "Lost") return { state, outcome: "worker_lost", reason: "worker_lost" }
  if (state !== "cancelled") return { state, outcome: "duplicate" }
  const message = ending._tag === "Success" ? "It finished after the run had stopped; its result was dropped." : ""
  return { state, outcome: "cancelled", reason: draft.reason ?? "cancelled", message }
}

const endAttempt = (draft: Draft, event: AttemptEnded): void => {
  const { ending, job } = event
  const index = draft.stages.findIndex(({ name }) => name === job.stage)
  const { retry } = Plan.stageOf(draft.plan, job.stage)
  const before = stateOf(draft.stages, job.stage) ?? "waiting"
  const { again, outcome, state, ...why } = before === "pending" ? judge(retry, event) : overtaken(draft, event, before)
  const reason = bounded(why.reason, MAX_CODE_LENGTH)
  const message = bounded(why.message, MAX_MESSAGE_LENGTH)

  draft.settlements.push(again ? { job: job.id, attempt: job.attempt, again } : { job: job.id, attempt: job.attempt })
  draft.ledger.push({
    event: "attempt",
    stage: job.stage,
    job: job.id,
    attempt: job.attempt,
    outcome,
    worker: job.worker,
    startedAt: job.at,
    durationMs: event.durationMs,
    reason,
    message,
    retryInMs: again?.delayMs,
    notes: event.notes
  })
  if (before !== "pending" && before !== "cancelled") return
  draft.stages[index] = { name: job.stage, state, attempts: job.attempt, job: job.id, reason, message }
  if (before === "cancelled") return

  if (ending._tag === "Success") {
    draft.results.push({ stage: job.stage, attempt: job.attempt, output: ending.output })
    advance(draft)
  } else if (state === "failed" || state === "rejected" || state === "cancelled") {
    halt(draft, state, reason ?? state, { stage: job.stage })
  }
}

const isRetryable = ({ reason, state }: StageProgress): boolean =>
  state === "failed" || (state === "pending" && reason !== undefined)

const retry = (draft: Draft, command: Extract<Command, { _tag: "Retry" }>): void => {
  draft.stages.forEach((stage, index) => {
    if (!isRetryable(stage) || (command.stage !== undefined && command.stage !== stage.name)) return
    if (stage.state === "failed") enqueue(draft, index, stage)
    else draft.hurry.push(stage.name)
    draft.ledger.push({ event: "retried", stage: stage.name, ...signed(command) })
  })
  const stillFailed = draft.stages.find(({ state }) => state === "failed")
  draft.state = stillFailed ? "failed" : "active"
  draft.reason = stillFailed?.reason
  advance(draft)
}

/** Why a command cannot apply to the run, as the end of a sentence about it, or undefined if it can. */
export const objection = (run: Run, command: Command): string | undefined => {
  if (run.state !== "active" && run.state !== "failed") {
    return run.reason === undefined ? `it is ${run.state}` : `it is ${run.state} (${run.reason})`
  }
  if (command._tag === "Cancel") return undefined
  if (command.stage === undefined) return run.stages.some(isRetryable) ? undefined : "none of its stages has failed"
  const stage = run.stages.find(({ name }) => name === command.stage)
  if (stage === undefined) return `its stages are ${run.stages.map(({ name }) => name).join(", ")}`
  return isRetryable(stage) ? undefined : `its ${stage.name} stage has not failed`
}

export type Seed = Pick<Run, "id" | "tenant" | "subject" | "input">

/** Inserts a run together with its first jobs. */
export const begin = (plan: Plan.Plan, seed: Seed): RunChange => {
  const stages = plan.stages.map(({ name }): StageProgress => ({ name, state: "waiting", attempts: 0 }))
  const draft = draftOf(plan, { ...seed, revision: 0, workflow: plan.workflow, plan: plan.id, state: "active", stages })
  draft.ledger.push({ event: "started" })
  advance(draft)
  return changeOf(draft)
}

/** Folds events into one change. A command to which there is an `objection` does nothing. */
export const decide = (plan: Plan.Plan, run: Run, ...events: ReadonlyArray<Event>): Decision => {
  const draft = draftOf(plan, run)
  for (const event of events) {
    if (event._tag === "AttemptEnded") endAttempt(draft, event)
    else if (objection(changeOf(draft).run, event) !== undefined) continue
    else if (event._tag === "Retry") retry(draft, event)
    else halt(draft, "cancelled", Text.clean(event.reason, MAX_CODE_LENGTH), signed(event))
  }
  return [changeOf(draft), ...draft.spawned]
}
