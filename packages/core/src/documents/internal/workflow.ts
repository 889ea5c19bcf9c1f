/** The document workflow, built on the engine's public API. */
import type * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import { Model, type Plan, RetryPolicy, Workflow } from "../../engine/index.js"
import type { Hook } from "../DeadLetterHook.js"
import { Notification } from "../Notifier.js"
import { Manifest } from "../Previews.js"
import type * as Stages from "../Stages.js"
import { MAINTENANCE_QUEUE, outcomeOf } from "./chore.js"
import * as Conversion from "./conversion.js"
import type { Ports as ConverterPorts } from "./convert.js"
import * as Custom from "./custom.js"
import * as Discarding from "./discard.js"
import { MANIFEST, PAGES } from "./groups.js"
import * as Notifying from "./notification.js"
import * as Pages from "./pages.js"
import { keepPreview } from "./rebuilds.js"
import { Delivered, Described, Input, Manifested, Previewed, type Transforms, Validated } from "./stored.js"
import { NOTIFICATION_QUEUE, webhookRef } from "./webhook.js"

export const STAGE_NAMES = ["validate", "preview", "metadata", "pages", "manifest", "finalize", "notify"] as const
export type StageName = (typeof STAGE_NAMES)[number]
export type DocumentWorkflow = Workflow.Runnable<never> &
  Workflow.Startable<Input> & { readonly transforms: Transforms }

export interface Options<R> {
  readonly name: string
  readonly onDeadLetter: Hook<R> | undefined
  readonly retry: { readonly [Stage in StageName]?: RetryPolicy.Options } | undefined
  readonly stages: Stages.Definition<R> | undefined
  /** What the custom stages' handlers need. */
  readonly context: Context.Context<R>
}

type Ports = ConverterPorts & Discarding.Ports & Notifying.Ports
/** Custom stages' names are known only at run time. */
type Growing = Workflow.Workflow<Input, Model.Results, never>

/** The built-in stages' queues, and how many jobs of each a worker runs at a time. */
export const QUEUES: Readonly<Record<string, number>> = {
  validation: 4,
  conversion: 4,
  metadata: 4,
  pages: 4,
  notification: 10
}
const CUSTOM_CONCURRENCY = 4
/** The converter keeps its own, shorter deadline; this one also covers the wait for a free converter. */
const CONVERTING: RetryPolicy.Options = { deadline: "1 hour" }
/** Rides out a receiver or a database that is down for about half an hour. */
const NOTIFYING: RetryPolicy.Options = { maxAttempts: 12 }

const samePolicy = Schema.equivalence(RetryPolicy.RetryPolicy)

const concurrencyOf = (stages: ReadonlyArray<Stages.Stage<unknown>>): Record<string, number> => ({
  ...Object.fromEntries(stages.map(({ queue }) => [queue, CUSTOM_CONCURRENCY])),
  ...QUEUES,
  ...Workflow.agreedConcurrency(stages.map(({ concurrency, queue }) => ({ [queue]: concurrency })))
})

const withCustom = <R>(
  workflow: Growing,
  added: ReadonlyArray<Stages.Stage<R>>,
  { blobs }: Ports,
  { context, stages }: Options<R>
): Growing =>
  added.reduce(
    (earlier, stage) =>
      earlier.stage(stage.name, {
        queue: stage.queue,
        retry: stage.retry,
        after: [...new Set(stage.beforeValidate ? stage.after : ["validate", ...stage.after])],
        output: Custom.resultSchemaOf(stage),
        run: (attempt) =>
          Effect.provide(Effect.scoped(Custom.run(blobs, stage, stages?.stages.length ?? 1, attempt)), context)
      }),
    workflow
  )

const withReading = (
  workflow: Growing,
  after: ReadonlyArray<string>,
  ports: Ports,
  retry: Options<never>["retry"]
): Growing => {
  const converting = (stage: StageName, queue: string): Workflow.Placement => ({
    queue,
    retry: { ...CONVERTING, ...retry?.[stage] }
  })
  return workflow
    .stage("validate", {
      ...converting("validate", "validation"),
      after,
      output: Validated,
      run: (attempt) => Conversion.validate(ports, attempt)
    })
    .stage("preview", {
      ...converting("preview", "conversion"),
      after: ["validate"],
      output: Previewed,
      run: (attempt) =>
        Effect.flatMap(Conversion.preview(ports, attempt), (result) => keepPreview(attempt.input, result))
    })
    .stage("metadata", {
      ...converting("metadata", "metadata"),
      after: ["validate"],
      output: Described,
      run: (attempt) => Conversion.metadata(ports, attempt)
    })
    .fanOut(PAGES, {
      ...converting(PAGES, "pages"),
      optional: true,
      after: ["validate", "preview"],
      // A short document's only group goes ahead of a long one's later groups.
      yields: true,
      item: Pages.Group,
      output: Manifest,
      items: Pages.list,
      run: (attempt) => Pages.renderGroup(ports, attempt)
    })
    .stage(MANIFEST, {
      ...converting(MANIFEST, "metadata"),
      optional: true,
      after: ["preview", PAGES],
      output: Manifested,
      run: (attempt) => Pages.manifest(ports, attempt)
    })
}

/** Not on the notification queue, which the receiver's trouble may have held. */
const letterHook = <R>({
  context,
  onDeadLetter
}: Options<R>): Workflow.Hook<Workflow.DeadLetter<Input>, never> | undefined =>
  onDeadLetter && {
    queue: MAINTENANCE_QUEUE,
    retry: NOTIFYING,
    run: ({ input: { document, rebuild, version }, message, reason, run, stage }) =>
      Effect.provide(
        onDeadLetter({
          id: run,
          document,
          inputVersion: version,
          rebuild: rebuild !== undefined,
          stage,
          reason,
          message
        }),
        context
      )
  }

export const makeWorkflow = <R>(ports: Ports, options: Options<R>): DocumentWorkflow => {
  const { name, retry, stages } = options
  const preparing = { queue: NOTIFICATION_QUEUE, retry: { ...NOTIFYING, ...retry?.finalize } }
  const unless = ports.notifier.external ? undefined : webhookRef(name)
  const sending = { queue: NOTIFICATION_QUEUE, retry: { ...NOTIFYING, ...retry?.notify }, unless }
  // The stock plan is below any that an application defines, and one without `stages` is above none that has them.
  const version = stages?.version ?? (retry || options.onDeadLetter ? 1 : 0)

  const onStop = Workflow.make(`${name}-stopped`, { input: Model.Stopped, version, retain: "forever" })
    .stage("describe", {
      ...preparing,
      unless,
      output: Schema.NullOr(Notification),
      run: (attempt) => Notifying.describeStop(ports, attempt)
    })
    .stage("announce", {
      ...sending,
      after: ["describe"],
      run: (attempt) =>
        attempt.results.describe ? Notifying.deliver(ports, attempt, attempt.results.describe) : Effect.void
    })
    .stage("discard", {
      queue: NOTIFICATION_QUEUE,
      retry: NOTIFYING,
      run: ({ input }) => Effect.mapError(Discarding.discard(ports, input), outcomeOf)
    })

  const custom = stages?.stages ?? []
  const gates = custom.filter(({ beforeValidate }) => beforeValidate)
  const others = custom.filter(({ beforeValidate }) => !beforeValidate)
  const empty = Workflow.make(name, {
    input: Input,
    version,
    concurrency: concurrencyOf(custom),
    onStop,
    onDeadLetter: letterHook(options),
    retain: "forever"
  })
  // The order matters: a process without this code knows the gates as the stages that stand before validate.
  const gated = withCustom(empty, gates, ports, options)
  const reading = withReading(
    gated,
    gates.map((stage) => stage.name),
    ports,
    retry
  )
  const workflow = withCustom(reading, others, ports, options)
    .stage("finalize", {
      ...preparing,
      after: ["preview", "metadata", MANIFEST, ...others.map((stage) => stage.name)],
      output: Notification,
      run: ({ run }) => Notifying.finalize(ports, run)
    })
    .stage("notify", {
      ...sending,
      after: ["finalize"],
      output: Delivered,
      run: (attempt) => Notifying.deliver(ports, attempt, attempt.results.finalize)
    })
  const own = Object.fromEntries(custom.map(({ name, transform }) => [name, transform]))
  return { ...workflow, transforms: { ...ports.converter.transforms, ...own } }
}

/** What an application's code asks for, and the installation's `current` plan lacks. */
export const missingFrom = (current: Plan.Plan, own: Plan.Plan, retry: Options<never>["retry"]): Array<string> => [
  ...own.stages.flatMap(({ name, retry: policy }) => {
    const recorded = current.stages.find((stage) => stage.name === name)
    if (recorded === undefined) return [name]
    return Object.hasOwn(retry ?? {}, name) && !samePolicy(policy, recorded.retry) ? [`retry.${name}`] : []
  }),
  ...(own.onDeadLetter && !current.onDeadLetter ? ["onDeadLetter"] : [])
]

/** Those of a plan's or a run's stages that stand before validate. */
export const gatesIn = <Stage extends { readonly name: string }>(stages: ReadonlyArray<Stage>): Array<Stage> =>
  stages.slice(
    0,
    stages.findIndex(({ name }) => name === "validate")
  )

/** The first of them that has not succeeded. */
export const closedGate = ({ stages }: Model.Run): Model.StageProgress | undefined =>
  gatesIn(stages).find(({ state }) => state !== "succeeded")
