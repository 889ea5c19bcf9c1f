/** A decision under construction, and the steps that move a run as a whole. Only `Rules` sees one change. */
import type { Due, Hold, NewJob, NewResult, RunChange, Settlement } from "../Change.js"
import type { DeadLetter, Ended, LedgerEntry, Results, Run, RunEntry, StageProgress, Stopped } from "../Model.js"
import * as Plan from "../Plan.js"
import * as Text from "../Text.js"

export interface Draft {
  readonly plan: Plan.Plan
  readonly before: Run
  readonly stages: Array<StageProgress>
  state: Run["state"]
  reason: string | undefined
  dismissed: boolean | undefined
  /** It is to be pruned, and nobody told. */
  forgotten: boolean
  stop: boolean
  jobs: Array<NewJob>
  holds: Array<Hold> | undefined
  readonly settlements: Array<Settlement>
  readonly hurry: Array<string>
  readonly results: Array<NewResult>
  readonly ledger: Array<LedgerEntry>
  outbox: Array<number> | undefined
  readonly spawned: Array<RunChange>
}

/** What a run begins with. */
export interface Seed extends Pick<Run, "id" | "tenant" | "subject" | "input" | "options"> {
  /** Of its first jobs. */
  readonly due?: Due | undefined
  /** The optional stages that it has. */
  readonly include?: ReadonlyArray<string> | undefined
  /** It has just these stages. */
  readonly only?: ReadonlyArray<string> | undefined
  /** Outputs of stages that it does not have, for those that wait for them. That of a fan-out is the list. */
  readonly results?: Results | undefined
}

export const code = (text: string | undefined): string | undefined => (text ? Text.clean(text, 100) : undefined)
export const prose = (text: string | undefined): string | undefined => (text ? Text.clean(text, 2000) : undefined)

export const draftOf = (plan: Plan.Plan, run: Run): Draft => ({
  plan,
  before: run,
  stages: [...run.stages],
  state: run.state,
  reason: run.reason,
  dismissed: run.dismissed,
  forgotten: false,
  stop: false,
  jobs: [],
  holds: undefined,
  settlements: [],
  hurry: [],
  results: [],
  ledger: [],
  outbox: undefined,
  spawned: []
})

/** A failed run is an open dead letter, and one that still holds its unique key must stay for as long as it does. */
const pruneAfterMs = ({ before, dismissed, forgotten, plan: { retainMs }, state }: Draft): number | undefined => {
  if (forgotten) return 0
  if (state === "active" || (state === "failed" && !dismissed) || retainMs === undefined) return undefined
  const unique = before.options?.unique
  if (!unique?.states.includes(state)) return retainMs
  return unique.periodMs === undefined ? undefined : Math.max(retainMs, unique.periodMs)
}

export const changeOf = (draft: Draft): RunChange => {
  const { before, dismissed, holds, hurry, jobs, ledger, outbox, reason, results, settlements, stages, state, stop } =
    draft
  const { id, input, options, plan, revision, subject, tenant, workflow } = before
  return {
    expected: revision,
    run: {
      id,
      revision: revision + 1,
      workflow,
      plan,
      tenant,
      subject,
      input,
      options,
      state,
      reason,
      dismissed,
      stages
    },
    settlements,
    stop,
    hurry,
    jobs,
    results,
    ledger,
    outbox,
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

const isQuiet = ({ before, forgotten }: Draft): boolean => forgotten || before.options?.quiet === true

const end = (draft: Draft, entry: RunEntry & { readonly event: Ended }): void => {
  draft.state = entry.event
  draft.reason = entry.reason
  draft.dismissed = undefined
  const index = draft.ledger.push(entry) - 1
  if (draft.plan.events && !isQuiet(draft)) draft.outbox = [...(draft.outbox ?? []), index]
}

/** A stage that the run does not have passes on the wait for its own predecessors. */
const mayStart = (draft: Draft, name: string): boolean =>
  Plan.stageOf(draft.plan, name).after.every((parent) => {
    const stage = draft.stages.find((each) => each.name === parent)
    return stage ? stage.state === "succeeded" : mayStart(draft, parent)
  })

/** Starts each stage whose predecessors have all succeeded, or completes the run. A failed run starts nothing new. */
export const advance = (draft: Draft): void => {
  if (draft.state !== "active") return
  draft.stages.forEach((stage, index) => {
    if (stage.state === "waiting" && mayStart(draft, stage.name)) enqueue(draft, index, stage)
  })
  if (draft.stages.every(({ state }) => state === "succeeded")) end(draft, { event: "completed" })
}

const opening = (
  plan: Plan.Plan,
  { include, only, results }: Pick<Seed, "include" | "only" | "results">
): RunChange => {
  const stages = plan.stages
    .filter(({ name, optional }) => (only ? only.includes(name) : !optional || include?.includes(name)))
    .map(({ name }): StageProgress => ({ name, state: "waiting", attempts: 0 }))
  const { id, workflow } = plan
  const draft = draftOf(plan, { id: "", revision: 0, workflow, plan: id, input: null, state: "active", stages })
  draft.ledger.push({ event: "started" })
  for (const [stage, output] of results ? Object.entries(results) : []) {
    if (!stages.some(({ name }) => name === stage)) draft.results.push({ stage, attempt: 0, output })
  }
  advance(draft)
  return changeOf(draft)
}

/** Most runs of a plan begin alike, and share all but their own fields. */
const usualOpenings = new WeakMap<Plan.Plan, RunChange>()

/** Inserts a run together with its first jobs. */
export const begin = (plan: Plan.Plan, seed: Seed): RunChange => {
  const { due, id, include, input, only, options, results, subject, tenant } = seed
  const isUsual = !include?.length && !only && !results
  const known = isUsual ? usualOpenings.get(plan) : undefined
  const change = known ?? opening(plan, seed)
  if (isUsual && !known) usualOpenings.set(plan, change)
  const { dismissed, reason, revision, stages, state, workflow } = change.run
  return {
    ...change,
    run: { id, revision, workflow, plan: plan.id, tenant, subject, input, options, state, reason, dismissed, stages },
    jobs: due ? change.jobs.map((job) => ({ ...job, due })) : change.jobs
  }
}

/** Starts a hook's run in the same commit. `occasion` tells it from the others that this run starts. */
export const spawn = (draft: Draft, hook: Plan.Plan | undefined, occasion: string, input: unknown): void => {
  if (hook === undefined) return
  const { id, options, subject, tenant } = draft.before
  const own = { quiet: true, trace: options?.trace }
  draft.spawned.push(begin(hook, { id: `${id}-${occasion}`, tenant, subject, input, options: own }))
}

/** A stage has work under way while it is pending, and a fan-out also while only some of its items have failed. */
export const isLive = ({ items, state }: StageProgress): boolean =>
  state === "pending" || (state === "failed" && items !== undefined)

/** A failure lets the other branches finish, so that a retry has less to redo. A rejection or cancel ends them. */
export const halt = (draft: Draft, state: Stopped["state"], reason: string, entry: Omit<RunEntry, "event">): void => {
  if (draft.state === state) return
  end(draft, { ...entry, event: state, reason })
  const { id: run, input, revision } = draft.before
  if (state === "failed") {
    const { message, name = "" } = draft.stages.find((stage) => stage.name === entry.stage) ?? {}
    const letter: DeadLetter = { run, stage: name, reason, message, input }
    spawn(draft, draft.plan.onDeadLetter, `${revision}-letter`, letter)
  } else {
    draft.stop = true
    draft.jobs = []
    draft.stages.forEach((stage, index) => {
      if (isLive(stage)) draft.stages[index] = { ...stage, state: "cancelled" }
    })
  }
  const stopped: Stopped = { run, state, reason }
  if (!isQuiet(draft)) spawn(draft, draft.plan.onStop, `${revision}-${state}`, stopped)
}
