/** A workflow as plain data. A run finishes on the plan it began with, so any process can steer it without its code. */
import * as Schema from "effect/Schema"
import { checkFields } from "./internal/definitions.js"
import { RetryPolicy } from "./RetryPolicy.js"

/** One stage of a plan. */
export const Stage = Schema.Struct({
  name: Schema.String,
  queue: Schema.String,
  after: Schema.Array(Schema.String),
  retry: RetryPolicy,
  /** Only in runs that ask for it. */
  optional: Schema.optional(Schema.Boolean),
  /** Its items after the first rank one priority below their run. */
  yields: Schema.optional(Schema.Boolean)
})
export type Stage = typeof Stage.Type

const Graph = Schema.Struct({
  /** Derived from everything else, so equal plans share it. */
  id: Schema.String,
  workflow: Schema.String,
  version: Schema.Finite,
  /** Each stage stands after those it waits for. */
  stages: Schema.Array(Stage),
  /** How long a run is kept once it has ended for good. Without it, for ever. */
  retainMs: Schema.optional(Schema.Number),
  /** Whether the ends of its runs go in the outbox. */
  events: Schema.optional(Schema.Boolean)
})

/** A workflow's stages, edges, queues and retry policies, with those of its hooks. */
export const Plan = Schema.Struct({
  ...Graph.fields,
  /** Started in the commit that rejects, fails or cancels a run. */
  onStop: Schema.optional(Graph),
  /** Started in the commit that records a failed attempt. */
  onFailure: Schema.optional(Graph),
  /** Started in the commit that fails a run. */
  onDeadLetter: Schema.optional(Graph)
})
export type Plan = typeof Plan.Type

const fnv1a = (text: string, prime: number): string => {
  let hash = 0x811c9dc5
  for (let i = 0; i < text.length; i++) hash = Math.imul(hash ^ text.charCodeAt(i), prime)
  return (hash >>> 0).toString(16).padStart(8, "0")
}

/** It only has to tell apart the few plans of one workflow. */
const fingerprint = (text: string): string => fnv1a(text, 0x01000193) + fnv1a(text, 0x9e3779b1)

/** @internal Throws if it could not be read back, since every worker of an installation reads every plan. */
export const make = (fields: Omit<Plan, "id">): Plan => {
  const plan = { id: `${fields.workflow}@${fingerprint(JSON.stringify(fields))}`, ...fields }
  checkFields(fields.workflow, Plan, plan)
  return plan
}

const HOOKS = ["onStop", "onFailure", "onDeadLetter"] as const

/** @internal The plans that a run of this one may start. */
export const hooksOf = (plan: Plan): Array<Plan> => HOOKS.flatMap((hook) => plan[hook] ?? [])

/** @internal What a worker must have a handler for to claim this stage's jobs. */
export const kindOf = (workflow: string, stage: string): string => `${workflow}/${stage}`

/** @internal */
export const stageOf = (plan: Plan, name: string): Stage => {
  const stage = plan.stages.find((candidate) => candidate.name === name)
  if (stage === undefined) throw new Error(`Plan ${plan.id} has no stage ${name}`)
  return stage
}

const keepsAll = (candidate: Plan | undefined, current: Plan | undefined): boolean =>
  current === undefined ||
  (candidate !== undefined &&
    HOOKS.every((hook) => keepsAll(candidate[hook], current[hook])) &&
    current.stages.every(({ name, after }) =>
      candidate.stages.some((stage) => stage.name === name && after.every((parent) => stage.after.includes(parent)))
    ))

/**
 * @internal
 * Whether `candidate` may replace an installation's current plan. Dropping a stage, an edge or a hook takes a higher version,
 * so that a process on older code cannot undo a stage that newer code added.
 */
export const supersedes = (candidate: Plan, current: Plan): boolean =>
  candidate.id !== current.id &&
  (candidate.version === current.version ? keepsAll(candidate, current) : candidate.version > current.version)
