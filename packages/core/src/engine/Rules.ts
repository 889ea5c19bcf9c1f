/** Every workflow rule, as pure functions from a plan, a run and an event to the changes that must commit together. */
import type { RunChange } from "./Change.js"
import type { Author, Command, Event } from "./Event.js"
import * as Attempt from "./internal/attempt.js"
import { advance, changeOf, code, type Draft, draftOf, enqueue, halt, prose } from "./internal/draft.js"
import type { Job, Phase, Run, RunEntry, StageProgress } from "./Model.js"
import type * as Plan from "./Plan.js"
import type { RunView } from "./Reader.js"

export { begin, type Seed } from "./internal/draft.js"

/** The change to the run itself, then any runs that it starts. */
export type Decision = readonly [RunChange, ...ReadonlyArray<RunChange>]

const signed = ({ actor, message }: Author): Pick<RunEntry, "actor" | "message"> => ({
  actor: code(actor),
  message: prose(message)
})

/** Whether this job still has anything to do. */
export const isWanted = (run: Pick<Run, "stages">, job: Pick<Job, "stage" | "item">): boolean =>
  Attempt.isWanted(
    run.stages.find(({ name }) => name === job.stage),
    job
  )

export const phaseOf = ({ jobs, run }: Pick<RunView, "jobs" | "run">): Phase => {
  if (run.state !== "active") return run.state
  return run.revision > 1 || jobs.some(({ worker }) => worker !== undefined) ? "running" : "queued"
}

/** Whether a run that has a unique key still keeps others from it. */
export const holdsKey = (view: RunView, now: number): boolean => {
  const { periodMs = Number.POSITIVE_INFINITY, states = [] } = view.run.options?.unique ?? {}
  return states.includes(phaseOf(view)) && now < view.createdAt + periodMs
}

const isRetryable = ({ reason, state }: StageProgress): boolean =>
  state === "failed" || (state === "pending" && reason !== undefined)

const retry = (draft: Draft, command: Extract<Command, { _tag: "Retry" }>): void => {
  draft.stages.forEach((stage, index) => {
    if (!isRetryable(stage) || (command.stage !== undefined && command.stage !== stage.name)) return
    const { attempts, items, job, name } = stage
    if (stage.state === "failed" && !items) enqueue(draft, index, stage)
    else draft.hurry.push(name)
    if (items) draft.stages[index] = { name, state: "pending", attempts, job, items: { ...items, failed: 0 } }
    draft.ledger.push({ event: "retried", stage: name, ...signed(command) })
  })
  const stillFailed = draft.stages.find(({ state }) => state === "failed")
  draft.state = stillFailed ? "failed" : "active"
  draft.reason = stillFailed?.reason
  advance(draft)
}

/** Why a command cannot apply to the run, as the end of a sentence about it, or undefined if it can. */
export const objection = (run: Pick<Run, "state" | "reason" | "stages">, command: Command): string | undefined => {
  if (run.state !== "active" && run.state !== "failed") {
    return run.reason === undefined ? `it is ${run.state}` : `it is ${run.state} (${run.reason})`
  }
  if (command._tag === "Cancel") return undefined
  if (command.stage === undefined) return run.stages.some(isRetryable) ? undefined : "none of its stages has failed"
  const stage = run.stages.find(({ name }) => name === command.stage)
  if (stage === undefined) return `its stages are ${run.stages.map(({ name }) => name).join(", ")}`
  return isRetryable(stage) ? undefined : `its ${stage.name} stage has not failed`
}

const fold = (draft: Draft, event: Event): void => {
  if (event._tag === "AttemptEnded") {
    Attempt.endAttempt(draft, event)
  } else if (event._tag === "RetryRefused") {
    const message = `Run ${event.holder} now holds its unique key.`
    draft.ledger.push({ event: "retry_refused", reason: "unique_key_taken", actor: code(event.actor), message })
  } else if (objection(draft, event) === undefined) {
    if (event._tag === "Retry") retry(draft, event)
    else halt(draft, "cancelled", code(event.reason) ?? "cancelled", signed(event))
  }
}

/** Folds events into one change. A command to which there is an `objection` does nothing. */
export const decide = (plan: Plan.Plan, run: Run, ...events: ReadonlyArray<Event>): Decision => {
  const draft = draftOf(plan, run)
  for (const event of events) fold(draft, event)
  return [changeOf(draft), ...draft.spawned]
}
