/** A document as users and receivers see it, derived from its record and one of its runs. */
import * as Schema from "effect/Schema"
import { Model, type Reader, Rules } from "../engine/index.js"
import { BlobInfo } from "./Blobs.js"
import { Metadata } from "./Converter.js"
import { artifactsOf, isCustom } from "./internal/files.js"
import { PAGES, pagesIn, totalOf, wantedOf } from "./internal/groups.js"
import * as Rebuilds from "./internal/rebuilds.js"
import { Retention, retentionOf } from "./internal/retention.js"
import { Delivered, Described, DocumentBody, Input, Previewed, StoredArtifact, Warned } from "./internal/stored.js"
import { iso } from "./internal/time.js"
import { Notification } from "./Notifier.js"
import { Settings } from "./Previews.js"

/** `queued` until its first attempt begins, then `running`, then how it ended. */
export const State = Model.Phase
export type State = typeof State.Type

/** One stage of a document. */
export const Stage = Schema.Struct({
  /** `waiting` for earlier stages; `queued` for a worker; `retrying` after an attempt that did not succeed. */
  state: Schema.Literal("waiting", "queued", "running", "retrying", "succeeded", "failed", "rejected", "cancelled"),
  /** How many have begun. */
  attempts: Schema.Number,
  job: Schema.optional(Schema.Number),
  /** Why the last attempt did not succeed. */
  reason: Schema.optional(Schema.String),
  message: Schema.optional(Schema.String),
  nextAttemptAt: Schema.optional(Schema.String),
  /** Of the `pages` stage, in pages. It moves a group of pages at a time. */
  progress: Schema.optional(Schema.Struct({ done: Schema.Number, total: Schema.Number }))
})
export type Stage = typeof Stage.Type

/** A file that a stage made. */
export const Artifact = Schema.Struct({
  stage: Schema.String,
  /** `text` for the text layer, or given by a custom stage. */
  name: Schema.optional(Schema.String),
  ...StoredArtifact.fields,
  /** A cancelled document's artifacts are removed, and a replaced version's if a policy says so. */
  retention: Schema.optionalWith(Retention, { default: () => "kept" }),
  /** Absolute, where blobs are local files and it is kept. */
  path: Schema.optional(Schema.String)
})
export type Artifact = typeof Artifact.Type

/** A run that builds some stages of a completed document again. The document serves each once it has succeeded. */
export const Rebuild = Schema.Struct({
  run: Schema.String,
  state: State,
  reason: Schema.optional(Schema.String),
  stages: Schema.Record({ key: Schema.String, value: Stage })
})
export type Rebuild = typeof Rebuild.Type

/** Times are ISO 8601. */
export const Document = Schema.Struct({
  document: Schema.String,
  key: Schema.optional(Schema.String),
  tenant: Schema.optional(Schema.String),
  ref: Schema.optional(Schema.String),
  filename: Schema.String,
  inputVersion: Schema.Number,
  input: BlobInfo,
  /** Those that its submitter gave. */
  settings: Schema.optional(Settings),
  /** The engine's run of this input version. */
  run: Schema.String,
  state: State,
  /** Why it was rejected, failed or cancelled: a code, and the same for a person. */
  reason: Schema.optional(Schema.String),
  message: Schema.optional(Schema.String),
  warnings: Schema.Array(Schema.String),
  /** In the workflow's order. */
  stages: Schema.Record({ key: Schema.String, value: Stage }),
  metadata: Schema.optional(Metadata),
  /** Of the custom stages that have one, by stage, as JSON. */
  outputs: Schema.optional(Model.Results),
  artifacts: Schema.Array(Artifact),
  notification: Schema.optional(
    Schema.Struct({
      key: Schema.String,
      /** `attempted` means that the receiver may have it. */
      state: Schema.Literal("prepared", "attempted", "confirmed"),
      receipt: Schema.optional(Schema.String)
    })
  ),
  /** The last that was started for this input version. */
  rebuild: Schema.optional(Rebuild),
  submittedAt: Schema.String,
  updatedAt: Schema.String
})
export type Document = typeof Document.Type

const decodeBody = Schema.decodeUnknownSync(DocumentBody)
const decodeInput = Schema.decodeUnknownSync(Input)
const isDescribed = Schema.is(Described)
const isNotification = Schema.is(Notification)
const isPreviewed = Schema.is(Previewed)
const isWarned = Schema.is(Warned)
const isDelivered = Schema.is(Delivered)

const stageOf = ({ name, state, ...last }: Model.StageProgress, jobs: ReadonlyArray<Model.Job>): Stage => {
  const job = jobs.find(({ stage }) => stage === name)
  const stage = { ...last, attempts: job?.attempt ?? last.attempts, job: job?.id ?? last.job }
  if (state !== "pending") return { state, ...stage }
  if (job?.worker !== undefined) return { state: "running", ...stage }
  return last.reason === undefined
    ? { state: "queued", ...stage }
    : { state: "retrying", ...stage, nextAttemptAt: job && iso(job.at) }
}

/** Once it has fanned out, its jobs are its groups of pages, which a view of the run does not list. */
const pagesStageOf = (
  { items, ...stage }: Stage & Pick<Model.StageProgress, "items">,
  input: Input,
  { preview }: Model.Results
): Stage => {
  const [wanted, paging] = [wantedOf(input), isPreviewed(preview) ? preview.paging : undefined]
  if (wanted === undefined || paging === undefined) return stage
  const total = totalOf(wanted, paging.count)
  const state = items && stage.state === "queued" ? "running" : stage.state
  return { ...stage, state, progress: { done: items ? pagesIn(items.done, total) : 0, total } }
}

const notificationOf = ({ finalize, notify }: Model.Results, attempts: number): Document["notification"] => {
  if (!isNotification(finalize)) return undefined
  if (isDelivered(notify)) return { key: finalize.key, state: "confirmed", receipt: notify.receipt }
  return { key: finalize.key, state: attempts > 0 ? "attempted" : "prepared" }
}

const outputsOf = (stages: ReadonlyArray<string>, results: Model.Results): Document["outputs"] => {
  const outputs = stages.flatMap((stage) => {
    const result = results[stage]
    return isCustom(result) && result.output !== undefined ? [[stage, result.output] as const] : []
  })
  return outputs.length > 0 ? Object.fromEntries(outputs) : undefined
}

const stagesIn = (
  progress: ReadonlyArray<Model.StageProgress>,
  { jobs, results, run }: Reader.RunView
): Document["stages"] => {
  const stages = Object.fromEntries(progress.map((stage) => [stage.name, stageOf(stage, jobs)]))
  if (stages[PAGES]) stages[PAGES] = pagesStageOf(stages[PAGES], decodeInput(run.input), results)
  return stages
}

const rebuildOf = (view: Reader.RunView): Rebuild => {
  const { id, reason, stages } = view.run
  return { run: id, state: Rules.phaseOf(view), reason, stages: stagesIn(stages, view) }
}

const rejectedLater = ({ stage: { name, reason } }: Rebuilds.Origin): string =>
  `rejected_later: The stage ${name} rejected the input (${reason}) after the document had completed.`

/** @internal `view` must be of a run whose subject is a document. */
export const fromRun = (view: Rebuilds.View, pathOf: (key: string) => string | undefined): Document => {
  const { results, run, subject } = view
  const { filename, formerNames, ref } = decodeBody(subject?.body)
  const paged = Rebuilds.settingRun(view)
  const { bytes, digest, document, settings, version } = decodeInput(paged.input)
  const stages = stagesIn(Rebuilds.stagesOf(view), { ...view, run: paged })
  const rebuild = view.rebuilds?.at(-1)
  const names = Object.keys(stages)
  const retention = retentionOf(view)
  return {
    document,
    key: subject?.key,
    tenant: run.tenant,
    ref,
    filename: formerNames?.find(({ upTo }) => version <= upTo)?.filename ?? filename,
    inputVersion: version,
    input: { digest, bytes },
    settings,
    run: run.id,
    state: Rules.phaseOf(view),
    reason: run.reason,
    message: run.stages.find(({ reason, state }) => state === run.state && reason === run.reason)?.message,
    warnings: names
      .map((name) => results[name])
      .flatMap((result) => (isWarned(result) ? (result.warnings ?? []) : []))
      .concat(Rebuilds.rejectionsOf(view).map(rejectedLater)),
    stages,
    metadata: isDescribed(results.metadata) ? results.metadata.metadata : undefined,
    outputs: outputsOf(names, results),
    artifacts: artifactsOf(names, results).map((artifact) => ({
      ...artifact,
      retention,
      path: retention === "kept" ? pathOf(artifact.key) : undefined
    })),
    notification: notificationOf(results, stages.notify?.attempts ?? 0),
    rebuild: rebuild && rebuildOf(rebuild),
    submittedAt: iso(view.createdAt),
    updatedAt: iso(view.updatedAt)
  }
}
