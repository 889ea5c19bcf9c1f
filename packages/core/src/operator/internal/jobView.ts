/** A run of a job or workflow, as its users see it. Times are ISO 8601. */
import * as Schema from "effect/Schema"
import { iso } from "../../documents/internal/time.js"
import { Job, Model, type Reader } from "../../engine/index.js"

/** `scheduled` waits for its time, `queued` for a worker, and `retrying` for either after an attempt that did not succeed. */
export const Underway = Schema.Literal("scheduled", "queued", "running", "retrying")

/** Of a run: one of the four under way, or how it ended. */
export const State = Schema.Literal(...Underway.literals, "completed", "rejected", "failed", "cancelled")
export type State = typeof State.Type

const Standing = {
  /** Those that have begun. */
  attempts: Schema.Number,
  /** Why it stopped, or why its last attempt did not succeed. */
  reason: Schema.optional(Schema.String),
  message: Schema.optional(Schema.String),
  /** While it is scheduled or retrying. */
  nextAttemptAt: Schema.optional(Schema.String),
  /** While it is running, as of its worker's last heartbeat. */
  progress: Schema.optional(Model.Progress)
}

/** One stage of a run. */
export const Stage = Schema.Struct({
  /** `waiting` for other stages. */
  state: Schema.Literal("waiting", ...Underway.literals, "succeeded", "rejected", "failed", "cancelled"),
  ...Standing,
  /** Once it has fanned out. */
  items: Model.StageProgress.fields.items
})
export type Stage = typeof Stage.Type

/** A workflow's attempts, reason and progress are those of the stage that gives it its state. */
export const View = Schema.Struct({
  id: Schema.String,
  /** Of the job or workflow. */
  name: Schema.String,
  state: State,
  ...Standing,
  tenant: Schema.optional(Schema.String),
  priority: Schema.Number,
  tags: Schema.Array(Schema.String),
  /** Encoded, as is `output`. */
  input: Schema.Unknown,
  /** A job's output, or a workflow's by stage, once it has completed. That of a fan-out is its number of items. */
  output: Schema.optional(Schema.Unknown),
  stages: Schema.Record({ key: Schema.String, value: Stage }),
  createdAt: Schema.String,
  updatedAt: Schema.String
})
export type View = typeof View.Type

/** An attempt, a change of state or an operator's action. */
export const Entry = Schema.Union(
  Schema.Struct({ ...Model.AttemptEntry.fields, at: Schema.String, startedAt: Schema.String }),
  Schema.Struct({ ...Model.RunEntry.fields, at: Schema.String })
)
export type Entry = typeof Entry.Type

export const entryOf = ({ at, entry }: Reader.LedgerRow): Entry =>
  entry.event === "attempt" ? { at: iso(at), ...entry, startedAt: iso(entry.startedAt) } : { at: iso(at), ...entry }

const stageOf = (progress: Model.StageProgress, { jobs }: Reader.RunView, now: number): Stage => {
  const { items, message, name, reason, state } = progress
  const job = jobs.find(({ stage }) => stage === name)
  const stage = { attempts: job?.attempt ?? progress.attempts, reason, message, items }
  if (state !== "pending") return { state, ...stage }
  // A stage that has fanned out has no job of its own.
  if (job === undefined || job.worker !== undefined) return { state: "running", ...stage, progress: job?.progress }
  if (reason === undefined && job.at <= now) return { state: "queued", ...stage }
  return { state: reason === undefined ? "scheduled" : "retrying", ...stage, nextAttemptAt: iso(job.at) }
}

const BY_PRECEDENCE: ReadonlyArray<State> = ["running", "retrying", "queued", "scheduled"]

export const viewOf = (view: Reader.RunView, now: number): View => {
  const { results, run } = view
  const stages = Object.fromEntries(run.stages.map((stage) => [stage.name, stageOf(stage, view, now)]))
  const all = Object.values(stages)
  const underway = BY_PRECEDENCE.find((state) => all.some((stage) => stage.state === state)) ?? "queued"
  const state = run.state === "active" ? underway : run.state
  const telling = all.find((stage) => stage.state === state) ?? all.at(-1)
  const isJob = all.length === 1 && Object.hasOwn(stages, Job.STAGE)
  const reason = run.reason ?? telling?.reason
  return {
    id: run.id,
    name: run.workflow,
    state,
    attempts: telling?.attempts ?? 0,
    reason,
    message: reason === telling?.reason ? telling?.message : undefined,
    nextAttemptAt: telling?.nextAttemptAt,
    progress: telling?.progress,
    tenant: run.tenant,
    priority: run.options?.priority ?? 0,
    tags: run.options?.tags ?? [],
    input: run.input,
    output: state !== "completed" ? undefined : isJob ? (results[Job.STAGE] ?? null) : results,
    stages,
    createdAt: iso(view.createdAt),
    updatedAt: iso(view.updatedAt)
  }
}
