/** A decision under construction, and the steps that move a run as a whole. Only `Rules` sees one change. */
import type { Due, Hold, NewJob, NewResult, RunChange, Settlement } from "../Change.js"
import type { LedgerEntry, Run, RunEntry, StageProgress, Stopped } from "../Model.js"
import * as Plan from "../Plan.js"
import * as Text from "../Text.js"

export interface Draft {
  readonly plan: Plan.Plan
  readonly before: Run
  readonly stages: Array<StageProgress>
  state: Run["state"]
  reason: string | undefined
  stop: boolean
  jobs: Array<NewJob>
  holds: Array<Hold> | undefined
  readonly settlements: Array<Settlement>
  readonly hurry: Array<string>
  readonly results: Array<NewResult>
  readonly ledger: Array<LedgerEntry>
  readonly spawned: Array<RunChange>
}

export interface Seed extends Pick<Run, "id" | "tenant" | "subject" | "input" | "options"> {
  /** Of its first jobs. */
  readonly due?: Due | undefined
}

export const code = (text: string | undefined): string | undefined => (text ? Text.clean(text, 100) : undefined)
export const prose = (text: string | undefined): string | undefined => (text ? Text.clean(text, 2000) : undefined)

export const draftOf = (plan: Plan.Plan, run: Run): Draft => ({
  plan,
  before: run,
  stages: [...run.stages],
  state: run.state,
  reason: run.reason,
  stop: false,
  jobs: [],
  holds: undefined,
  settlements: [],
  hurry: [],
  results: [],
  ledger: [],
  spawned: []
})

/** A failed run is an open dead letter, and one that still holds its unique key must stay for as long as it does. */
const pruneAfterMs = ({ before, plan: { retainMs }, state }: Draft): number | undefined => {
  if (state === "active" || state === "failed" || retainMs === undefined) return undefined
  const unique = before.options?.unique
  if (!unique?.states.includes(state)) return retainMs
  return unique.periodMs === undefined ? undefined : Math.max(retainMs, unique.periodMs)
}

export const changeOf = (draft: Draft): RunChange => {
  const { before, holds, hurry, jobs, ledger, reason, results, settlements, stages, state, stop } = draft
  return {
    expected: before.revision,
    run: { ...before, revision: before.revision + 1, state, reason, stages },
    settlements,
    stop,
    hurry,
    jobs,
    results,
    ledger,
    holds,
    pruneAfterMs: pruneAfterMs(draft)
  }
}

export const jobOf = ({ plan }: Draft, stage: string, attempt: number): NewJob => ({
  stage,
  kind: Plan.kindOf(plan.workflow, stage),
  queue: Plan.stageOf(plan, stage).queue,
  attempt
})

export const enqueue = (draft: Draft, index: number, { attempts, job, name }: StageProgress): void => {
  draft.stages[index] = { name, state: "pending", attempts, job }
  draft.jobs.push(jobOf(draft, name, attempts))
}

/** Starts each stage whose predecessors have all succeeded, or completes the run. A failed run starts nothing new. */
export const advance = (draft: Draft): void => {
  if (draft.state !== "active") return
  const succeeded = (name: string): boolean =>
    draft.stages.some((stage) => stage.name === name && stage.state === "succeeded")
  draft.stages.forEach((stage, index) => {
    if (stage.state === "waiting" && Plan.stageOf(draft.plan, stage.name).after.every(succeeded)) {
      enqueue(draft, index, stage)
    }
  })
  if (draft.stages.every(({ state }) => state === "succeeded")) {
    draft.state = "completed"
    draft.ledger.push({ event: "completed" })
  }
}

/** Inserts a run together with its first jobs. */
export const begin = (plan: Plan.Plan, { due, id, input, options, subject, tenant }: Seed): RunChange => {
  const stages = plan.stages.map(({ name }): StageProgress => ({ name, state: "waiting", attempts: 0 }))
  const { id: planId, workflow } = plan
  const run: Run = { id, revision: 0, workflow, plan: planId, tenant, subject, input, options, state: "active", stages }
  const draft = draftOf(plan, run)
  draft.ledger.push({ event: "started" })
  advance(draft)
  if (due) draft.jobs = draft.jobs.map((job) => ({ ...job, due }))
  return changeOf(draft)
}

/** Starts a hook's run in the same commit. `occasion` tells it from the others that this run starts. */
export const spawn = (draft: Draft, hook: Plan.Plan | undefined, occasion: string, input: unknown): void => {
  const { id, subject, tenant } = draft.before
  if (hook) draft.spawned.push(begin(hook, { id: `${id}-${occasion}`, tenant, subject, input }))
}

/** A stage has work under way while it is pending, and a fan-out also while only some of its items have failed. */
export const isLive = ({ items, state }: StageProgress): boolean =>
  state === "pending" || (state === "failed" && items !== undefined)

/** A failure lets the other branches finish, so that a retry has less to redo. A rejection or cancel ends them. */
export const halt = (draft: Draft, state: Stopped["state"], reason: string, entry: Omit<RunEntry, "event">): void => {
  if (draft.state === state) return
  draft.state = state
  draft.reason = reason
  draft.ledger.push({ ...entry, event: state, reason })
  if (state !== "failed") {
    draft.stop = true
    draft.jobs = []
    draft.stages.forEach((stage, index) => {
      if (isLive(stage)) draft.stages[index] = { ...stage, state: "cancelled" }
    })
  }
  const input: Stopped = { run: draft.before.id, state, reason }
  spawn(draft, draft.plan.onStop, `${draft.before.revision}-${state}`, input)
}
