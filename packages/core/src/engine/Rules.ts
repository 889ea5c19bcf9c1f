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

/** @internal Whether this job still has anything to do. */
export const isWanted = (run: Pick<Run, "stages">, job: Pick<Job, "stage" | "item">): boolean =>
  Attempt.isWanted(
    run.stages.find(({ name }) => name === job.stage),
    job
  )

/** A run's state as users see it. */
export const phaseOf = ({ jobs, run }: Pick<RunView, "jobs" | "run">): Phase => {
  if (run.state !== "active") return run.state
  return run.revision > 1 || jobs.some(({ worker }) => worker !== undefined) ? "running" : "queued"
}

/** @internal Whether a run that has a unique key still keeps others from it. */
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
  draft.dismissed = undefined
  advance(draft)
}

const ITEMS_LOST = { reason: "items_lost", message: "The jobs of its unfinished items are gone. Start a new run." }

/** A run keeps no list of a fan-out's items, so their jobs cannot be made again. */
const mend = (draft: Draft, author: Author): void => {
  draft.ledger.push({ event: "mended", ...signed(author) })
  draft.stages.forEach((stage, index) => {
    if (stage.state !== "pending") return
    if (!stage.items) return enqueue(draft, index, stage)
    draft.stages[index] = { ...stage, state: "failed", outcome: "discarded", ...ITEMS_LOST }
    halt(draft, "failed", ITEMS_LOST.reason, { stage: stage.name })
  })
  advance(draft)
}

/** Whether a run can still change: a failed one can be retried. */
export const isOpen = ({ state }: Pick<Run, "state">): boolean => state === "active" || state === "failed"

/** Why a command cannot apply to the run, as the end of a sentence about it, or undefined if it can. */
export const objection = (
  run: Pick<Run, "state" | "reason" | "dismissed" | "stages">,
  command: Command
): string | undefined => {
  const standing = run.reason === undefined ? `it is ${run.state}` : `it is ${run.state} (${run.reason})`
  if (command._tag === "Note" || command._tag === "Forget") return undefined
  if (command._tag === "Mend") return run.state === "active" ? undefined : standing
  if (command._tag === "Dismiss")
    return run.state === "failed" && !run.dismissed ? undefined : "it is not a dead letter"
  if (!isOpen(run)) return standing
  if (command._tag === "Cancel") return undefined
  if (command.stage === undefined) return run.stages.some(isRetryable) ? undefined : "none of its stages has failed"
  const stage = run.stages.find(({ name }) => name === command.stage)
  if (stage === undefined) return `its stages are ${run.stages.map(({ name }) => name).join(", ")}`
  return isRetryable(stage) ? undefined : `its ${stage.name} stage has not failed`
}

const obey = (draft: Draft, command: Command): void => {
  switch (command._tag) {
    case "Cancel":
      halt(draft, "cancelled", code(command.reason) ?? "cancelled", signed(command))
      break
    case "Retry":
      retry(draft, command)
      break
    case "Mend":
      mend(draft, command)
      break
    case "Dismiss":
      draft.dismissed = true
      draft.ledger.push({ event: "dismissed", ...signed(command) })
      break
    case "Note":
      draft.ledger.push({
        event: "noted",
        reason: code(command.action),
        stage: code(command.stage),
        ...signed(command)
      })
      break
    case "Forget":
      draft.forgotten = true
      if (isOpen(draft)) halt(draft, "cancelled", "removed", {})
  }
}

const fold = (draft: Draft, event: Event): void => {
  if (event._tag === "AttemptEnded") {
    Attempt.endAttempt(draft, event)
  } else if (event._tag === "RetryRefused") {
    const message = `Run ${event.holder} now holds its unique key.`
    draft.ledger.push({ event: "retry_refused", reason: "unique_key_taken", actor: code(event.actor), message })
  } else if (objection(draft, event) === undefined) {
    obey(draft, event)
  }
}

/** Folds events into one change. A command to which there is an `objection` does nothing. */
export const decide = (plan: Plan.Plan, run: Run, ...events: ReadonlyArray<Event>): Decision => {
  const draft = draftOf(plan, run)
  for (const event of events) fold(draft, event)
  return [changeOf(draft), ...draft.spawned]
}
