/** Why a run's jobs are not being claimed, and what ends that. */
import { Engine, Notifier, Plan, Queues, Reader, type Store } from "docflow"
import * as Effect from "effect/Effect"
import * as Application from "./Application.js"
import type { EngineServices } from "./installation.js"
import { heldNote, pausedNote } from "./terminal/engineViews.js"

const LACKS_WEBHOOK =
  'This installation has a webhook and this worker has none. Set DOCFLOW_WEBHOOK_URL, or run "docflow webhook forget" if it is gone for good.'

const BUILT_IN_STAGES = ["validate", "preview", "metadata", "pages", "manifest", "finalize", "notify"]

const lacksStage = (stage: string): string =>
  `This program has no code for the stage ${stage}; it needs a worker of the application that added it.`

/** This process's own worker. */
export interface Worker {
  /** Undefined if it serves every queue. */
  readonly queues: ReadonlyArray<string> | undefined
  readonly hasWebhook: boolean
}

export const ownWorker = (queues?: ReadonlyArray<string>): Effect.Effect<Worker, never, Notifier.Notifier> =>
  Effect.map(Notifier.Notifier, ({ external }) => ({ queues, hasWebhook: external }))

export const documentWorkflow: Effect.Effect<string> = Effect.map(
  Application.Current,
  ({ options }) => options?.workflow ?? "document"
)

/** Holds that end by the time `after` do not count. */
export const closures = ({ holds, paused, queue }: Queues.Queue, tenant?: string, after = 0): Array<string> => [
  ...(paused ? [pausedNote(queue)] : []),
  ...holds
    .filter((hold) => (hold.tenant ?? tenant) === tenant && Date.parse(hold.until) > after)
    .map(({ until }) => heldNote(queue, until))
]

/** For each run, what keeps its jobs from `worker`, or from any. Holds that end within `patienceMs` do not count. */
export const obstaclesOf = Effect.fnUntraced(function* (
  views: ReadonlyArray<Reader.RunView>,
  worker?: Worker,
  patienceMs = 0
): Effect.fn.Return<Array<Array<string>>, Store.StoreError, EngineServices> {
  if (views.every(({ jobs }) => jobs.length === 0)) return views.map(() => [])
  const [engine, reader, id] = yield* Effect.all([Engine.Engine, Reader.Reader, documentWorkflow])
  const [queues, now] = yield* Effect.all([(yield* Queues.make()).list, reader.now])
  const lacksWebhook = worker?.hasWebhook === false && (yield* reader.records({ kind: "webhook", id })).length > 0
  const custom = (yield* Application.Current).options?.stages?.stages ?? []
  const known = [...BUILT_IN_STAGES, ...custom.map(({ name }) => name)]
  const inQueue = (name: string, tenant: string | undefined): Array<string> => [
    ...queues.filter(({ queue }) => queue === name).flatMap((queue) => closures(queue, tenant, now + patienceMs)),
    ...(worker?.queues?.includes(name) === false ? [`This worker does not serve the queue ${name}.`] : [])
  ]
  return yield* Effect.forEach(views, ({ jobs, run }) =>
    Effect.map(engine.plan(run.plan), (plan) => {
      const sends = (stage: string): boolean =>
        run.workflow === id ? stage === "notify" : run.subject?.kind === "document"
      const notes = jobs
        .filter((job) => job.worker === undefined)
        .flatMap(({ stage }) => [
          ...inQueue(Plan.stageOf(plan, stage).queue, run.tenant),
          ...(lacksWebhook && sends(stage) ? [LACKS_WEBHOOK] : []),
          ...(worker && run.workflow === id && !known.includes(stage) ? [lacksStage(stage)] : [])
        ])
      return [...new Set(notes)]
    })
  )
})
