/** From the facts about a run to what stands in its way, as pure functions. Times are ISO 8601. */
import * as Schema from "effect/Schema"
import { iso } from "../../documents/internal/time.js"
import { WEBHOOK } from "../../documents/internal/webhook.js"
import { type Model, Plan, type QueueSettings, type Reader } from "../../engine/index.js"
import type { Queue } from "../Queues.js"
import { documentOf } from "./scope.js"

/** What stands in a run's way, or how it ended. */
export const Kind = Schema.Literal(
  "completed",
  "rejected",
  "failed",
  "cancelled",
  "running",
  "worker_lost",
  "missing_job",
  "retry_delay",
  "scheduled",
  "queue_paused",
  "queue_held",
  "no_worker",
  "unknown_stage",
  "no_webhook",
  "limit",
  "queued",
  "dependency"
)
export type Kind = typeof Kind.Type

/** One reason why a stage is not done. */
export const Blocker = Schema.Struct({
  kind: Kind,
  /** Set if it is about a side run of the document's, such as one that sends an event. */
  run: Schema.optional(Schema.String),
  stage: Schema.optional(Schema.String),
  message: Schema.String,
  /** A command to run. Absent where there is nothing to do but wait. */
  remedy: Schema.optional(Schema.String),
  /** When it ends by itself. */
  until: Schema.optional(Schema.String)
})
export type Blocker = typeof Blocker.Type

const OBSTACLES: ReadonlyArray<Kind> = [
  "queue_paused",
  "queue_held",
  "no_worker",
  "unknown_stage",
  "no_webhook",
  "missing_job"
]

/** Whether it keeps a job from every worker. Only an operator ends such a blocker, unless it has an `until`. */
export const isObstacle = ({ kind }: Blocker): boolean => OBSTACLES.includes(kind)

/** The installation at one moment. */
export interface Surroundings {
  readonly now: number
  readonly queues: ReadonlyArray<Queue>
  /** Each with only the bars that are in force. */
  readonly workers: ReadonlyArray<Reader.LiveWorker>
}

export interface Facts extends Surroundings {
  readonly view: Reader.RunView
  readonly plan: Plan.Plan
}

type Job = Reader.RunView["jobs"][number]

/** A side run has none, since a document's commands act on its current run. */
const retryCommand = ({ run, subject }: Reader.RunView): string | undefined => {
  const document = documentOf(run)
  if (document === undefined) return `docflow jobs retry ${run.id}`
  return subject?.run === run.id ? `docflow retry ${document}` : undefined
}

const causeOf = ({ message, reason }: Pick<Model.StageProgress, "message" | "reason">): string =>
  message === undefined ? `${reason}.` : `${reason}: ${message.replace(/\.?$/, ".")}`

const counted = (amount: number, noun: string): string => `${amount} ${noun}${amount === 1 ? "" : "s"}`

const ending = ({ run }: Reader.RunView, kind: "completed" | "rejected" | "cancelled"): Blocker => {
  if (kind === "completed") return { kind, message: "It has completed." }
  const stage = run.stages.find(({ reason, state }) => state === kind && reason === run.reason)
  const document = documentOf(run)
  return {
    kind,
    stage: stage?.name,
    message: `It was ${kind}, and cannot be retried. ${causeOf(stage ?? run)}`,
    remedy: document && `docflow replace ${document} <file>`
  }
}

const failure = (view: Reader.RunView, stage: Model.StageProgress): Blocker => {
  const { attempts, items, outcome } = stage
  const how = items
    ? `${items.failed} of its ${counted(items.total, "item")} failed`
    : outcome === "discarded"
      ? "It failed in a way that needs an operator"
      : `It gave up after ${counted(attempts, "attempt")}`
  const remedy = retryCommand(view) ?? `docflow dlq retry ${view.run.id}`
  return { kind: "failed", message: `${how}. ${causeOf(stage)}`, remedy }
}

/** What keeps every worker from a queue's jobs, or from one tenant's. */
export const closures = ({ holds, paused, queue }: Queue, tenant?: string): Array<Blocker> => {
  const remedy = `docflow queues resume ${queue}`
  const held = ({ until }: Queue["holds"][number]): Blocker => ({
    kind: "queue_held",
    message: `The queue ${queue} is held until ${until}, as after a 429.`,
    remedy,
    until
  })
  return [
    ...(paused ? [{ kind: "queue_paused", message: `The queue ${queue} is paused.`, remedy } as const] : []),
    ...holds.filter((hold) => (hold.tenant ?? tenant) === tenant).map(held)
  ]
}

/** Why no live worker could take a stage's jobs, if none could. */
const unserved = ({ plan, workers }: Facts, { name, queue }: Plan.Stage): Array<Blocker> => {
  const kind = Plan.kindOf(plan.workflow, name)
  const serving = workers.filter(({ queues }) => queues.some((each) => each.queue === queue))
  const able = serving.filter(({ queues }) => queues.some((each) => each.queue === queue && each.kinds.includes(kind)))
  if (able.some(({ bars }) => !bars.some((bar) => bar.kind === kind))) return []
  const bar = able.flatMap(({ bars }) => bars).find((each) => each.kind === kind)
  if (bar?.record.kind === WEBHOOK) {
    const message =
      'This installation has a webhook, and no live worker has it. If it is gone for good, run "docflow webhook forget".'
    return [{ kind: "no_webhook", message, remedy: "DOCFLOW_WEBHOOK_URL=<url> docflow work" }]
  }
  if (serving.length > 0) {
    const message = `No live worker of the queue ${queue} has the code for ${kind}. It needs one of the application that defines it.`
    return [{ kind: "unknown_stage", message, remedy: "<application> work" }]
  }
  const message = workers.length === 0 ? "No worker is running." : `No live worker serves the queue ${queue}.`
  return [{ kind: "no_worker", message, remedy: "docflow work" }]
}

/** The store does not say which limit kept a job back, so these are the ones that could have. */
const limits = ({ concurrency, queue, rate, running, tenantConcurrency, tenantRate }: Queue): Array<Blocker> => {
  const per = ({ count, perMs }: QueueSettings.Rate): string => `${counted(count, "attempt")} in ${perMs / 1000}s`
  const atOnce = (most: number | undefined): string | false =>
    most !== undefined && running >= most && `${counted(most, "job")} at a time`
  const candidates = [
    ["concurrency", atOnce(concurrency), ""],
    ["rate", rate && per(rate), ""],
    ["tenant-concurrency", atOnce(tenantConcurrency), " for each tenant"],
    ["tenant-rate", tenantRate && per(tenantRate), " for each tenant"]
  ] as const
  return candidates.flatMap(([flag, limit, whose]): Array<Blocker> => {
    const message = `The queue ${queue} is limited to ${limit}${whose}.`
    return limit ? [{ kind: "limit", message, remedy: `docflow queues limit ${queue} --${flag} none` }] : []
  })
}

const turn = ({ workers }: Facts, { queue, running, scale }: Queue, job: Job): Blocker => {
  const offers = workers.flatMap(({ queues }) => queues.filter((each) => each.queue === queue))
  const places = offers.reduce((sum, { limit }) => sum + (scale ?? limit), 0)
  const isFull = running >= places
  const wait = isFull ? `the ${counted(places, "place")} on its workers to have room` : "a worker to take it"
  return {
    kind: "queued",
    message: `It has been due in the queue ${queue} since ${iso(job.dueAt)}, and waits for ${wait}.`,
    remedy: isFull ? `docflow queues scale ${queue} ${2 * Math.ceil(places / offers.length)}` : undefined
  }
}

const claimed = ({ workers }: Facts, { at, attempt, worker }: Job): Blocker =>
  workers.some(({ id }) => id === worker)
    ? { kind: "running", message: `Attempt ${attempt} has been running on ${worker} since ${iso(at)}.` }
    : {
        kind: "worker_lost",
        message: `The worker ${worker} went silent during attempt ${attempt}. Any live worker will hand the job on.`,
        remedy: workers.length === 0 ? "docflow work" : undefined
      }

const delay = ({ view }: Facts, stage: Model.StageProgress, job: Job): Blocker => {
  const until = iso(job.at)
  if (stage.reason === undefined) return { kind: "scheduled", message: `It is scheduled for ${until}.`, until }
  const message = `Attempt ${stage.attempts} did not succeed, and the next is due at ${until}. ${causeOf(stage)}`
  return { kind: "retry_delay", message, remedy: retryCommand(view), until }
}

const MISSING: Blocker = {
  kind: "missing_job",
  message: "Its job is missing from the database.",
  remedy: "docflow doctor --fix"
}

const pending = (facts: Facts, stage: Model.StageProgress): Array<Blocker> => {
  const { now, plan, queues, view } = facts
  const job = view.jobs.find((each) => each.stage === stage.name)
  if (job?.worker !== undefined) return [claimed(facts, job)]
  const planned = Plan.stageOf(plan, stage.name)
  const queue = queues.find((each) => each.queue === planned.queue)
  const obstacles = [...(queue ? closures(queue, view.run.tenant) : []), ...unserved(facts, planned)]
  if (job === undefined) {
    if (stage.items === undefined) return [MISSING]
    const message = `${stage.items.done} of its ${counted(stage.items.total, "item")} are done.`
    return [...obstacles, ...(queue ? limits(queue) : []), { kind: "running", message }]
  }
  if (job.at > now) return [delay(facts, stage, job), ...obstacles]
  if (obstacles.length > 0 || queue === undefined) return obstacles
  const limited = limits(queue)
  return limited.length > 0 ? limited : [turn(facts, queue, job)]
}

const waiting = ({ plan, view: { run } }: Facts, name: string): Array<Blocker> => {
  const unfinished = (child: string): Array<string> => {
    const { after } = Plan.stageOf(plan, child)
    const own = run.stages.filter((stage) => after.includes(stage.name) && stage.state !== "succeeded")
    if (own.length > 0) return own.map((stage) => stage.name)
    // A stage that the run does not have passes on the wait for its own predecessors.
    return after.filter((parent) => !run.stages.some((stage) => stage.name === parent)).flatMap(unfinished)
  }
  const parents = [...new Set(unfinished(name))]
  if (parents.length > 0) return [{ kind: "dependency", message: `It waits for ${parents.join(", ")}.` }]
  // A failed run starts nothing new.
  return run.state === "active" ? [MISSING] : []
}

/** Causes come first, and then the stages that only wait for them. */
export const blockersOf = (facts: Facts): Array<Blocker> => {
  const { view } = facts
  const { stages, state } = view.run
  if (state !== "active" && state !== "failed") return [ending(view, state)]
  const at = (
    wanted: Model.StageProgress["state"],
    of: (stage: Model.StageProgress) => Array<Blocker>
  ): Array<Blocker> =>
    stages.flatMap((stage) => (stage.state === wanted ? of(stage).map((each) => ({ stage: stage.name, ...each })) : []))
  return [
    ...at("failed", (stage) => [failure(view, stage)]),
    ...at("pending", (stage) => pending(facts, stage)),
    ...at("waiting", ({ name }) => waiting(facts, name))
  ]
}
