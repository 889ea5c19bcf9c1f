/** The one service through which applications and operators handle documents. Each takes a document's id or key. */
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import * as Stream from "effect/Stream"
import { type BlobError, Blobs } from "../documents/Blobs.js"
import { Converter } from "../documents/Converter.js"
import type { Document } from "../documents/Document.js"
import type { BlobsMismatch, KeyConflict } from "../documents/Errors.js"
import * as EventLog from "../documents/EventLog.js"
import * as Intake from "../documents/internal/intake.js"
import { pair } from "../documents/internal/pairing.js"
import { DOCUMENT } from "../documents/internal/stored.js"
import { forgetWebhook, rememberWebhook, type StopEvent, webhookEvents } from "../documents/internal/webhook.js"
import { makeWorkflow, type Options as WorkflowOptions } from "../documents/internal/workflow.js"
import { Notifier } from "../documents/Notifier.js"
import type { Submission, Upload } from "../documents/Upload.js"
import {
  Engine,
  type Event,
  type InvalidInput,
  type NotAllowed,
  type NotFound,
  Reader,
  Store,
  Worker,
  type Workflow
} from "../engine/index.js"
import type * as History from "./History.js"
import { makeActions } from "./internal/actions.js"
import { isName, makeQueries } from "./internal/queries.js"
import type * as Search from "./Search.js"

export { QUEUES } from "../documents/internal/workflow.js"

export interface Options {
  /** Default 1 GiB. */
  readonly maxInputBytes?: number | undefined
  /** Events to send besides `completed`. An installation with a webhook remembers the last list that was given. */
  readonly events?: ReadonlyArray<StopEvent> | undefined
  /** Changes stages' retry policies, for documents submitted from now on by any process. */
  readonly retry?: WorkflowOptions["retry"]
  /** Workers and the webhook serve only documents that were submitted under the same name. Default `document`. */
  readonly workflow?: string | undefined
}

export interface Submitted {
  readonly document: Document
  /** False if the key already had this document. */
  readonly created: boolean
}

type ReadError = NotFound | Store.StoreError
type AtStage = { readonly stage?: string | undefined }

export interface Service {
  /** Once this returns, the document is durable; inside a caller's SQL transaction, once that commits. */
  readonly submit: <E = never, R = never>(
    submission: Submission<E, R>
  ) => Effect.Effect<Submitted, E | Intake.IntakeError | KeyConflict, R>
  /** Starts the next input version, and stops any work on the one before. */
  readonly replace: <E = never, R = never>(
    document: string,
    upload: Upload<E, R> & Pick<Event.Author, "actor">
  ) => Effect.Effect<Document, E | Intake.IntakeError | NotFound, R>
  /** For a document that is queued, running or failed. Cancelling a cancelled one succeeds. */
  readonly cancel: (document: string, options?: Event.Author) => Effect.Effect<Document, ReadError | NotAllowed>
  /** Redoes only what failed, and ends the wait of stages that are backing off. */
  readonly retry: (
    document: string,
    options?: Event.Author & AtStage
  ) => Effect.Effect<Document, ReadError | NotAllowed>

  readonly status: (document: string) => Effect.Effect<Document, ReadError>
  /** The current input version's attempts that have ended, oldest first. */
  readonly attempts: (
    document: string,
    options?: AtStage
  ) => Effect.Effect<ReadonlyArray<History.Attempt>, ReadError | InvalidInput>
  /** Every attempt, change of state and operator's action, of every input version, oldest first. */
  readonly history: (document: string) => Effect.Effect<ReadonlyArray<History.Entry>, ReadError>
  readonly list: (filter?: Search.Filter) => Effect.Effect<Search.Page, InvalidInput | Store.StoreError>
  /** The local event log: the notifications of an installation that has no webhook. */
  readonly events: Stream.Stream<EventLog.Event, Store.StoreError>

  /** Waits until the document is neither queued nor running. */
  readonly wait: (document: string) => Effect.Effect<Document, ReadError>
  /** Waits until none of the documents with these ids, or none at all, is queued, running or has an event to send. */
  readonly idle: (documents?: ReadonlyArray<string>) => Effect.Effect<void, Store.StoreError>
  /** Runs a worker until it is interrupted. It also serves any `workflows` and jobs of the application's own. */
  readonly work: <W extends Workflow.Runnable<unknown> = never>(
    options?: Worker.Options & { readonly workflows?: ReadonlyArray<W> | undefined }
  ) => Effect.Effect<never, InvalidInput | Store.StoreError, Worker.Needs<W>>
  /** The queues that a worker serves, and how many jobs of each it runs at a time, unless it is told otherwise. */
  readonly queues: Readonly<Record<string, number>>
  /** Lets workers that have no webhook deliver notifications again, to the event log. */
  readonly forgetWebhook: Effect.Effect<void, Store.StoreError>
}

export class Docflow extends Context.Tag("docflow/Docflow")<Docflow, Service>() {}

export type OpenError = BlobsMismatch | BlobError | Store.StoreError
export type Ports = Store.Store | Reader.Reader | Blobs | Converter | Notifier

const WEBHOOK_MISSING =
  "This installation has a webhook and this worker has none, so notifications will wait for one that has. " +
  'Set DOCFLOW_WEBHOOK_URL, or run "docflow webhook forget" if the webhook is gone for good.'

export const make = Effect.fnUntraced(function* (
  options: Options = {}
): Effect.fn.Return<Service, OpenError, Ports | Engine.Engine> {
  const [engine, store, reader, blobs] = yield* Effect.all([Engine.Engine, Store.Store, Reader.Reader, Blobs])
  const [converter, notifier] = yield* Effect.all([Converter, Notifier])
  const { events, maxInputBytes = 2 ** 30, retry, workflow: name = DOCUMENT } = options
  if (!(maxInputBytes > 0)) return yield* Effect.die(new RangeError("maxInputBytes must be a positive number"))
  const remembered = webhookEvents(reader, name)
  const wanted = notifier.external
    ? Effect.map(remembered, (list) => list ?? events ?? [])
    : Effect.succeed(events ?? [])
  const workflow = makeWorkflow({ blobs, converter, notifier, reader, wanted }, { name, retry })

  yield* pair(engine, reader, blobs)
  if (notifier.external) yield* rememberWebhook(engine, reader, name, events)
  yield* engine.register(workflow)

  const intake: Intake.Dependencies = { engine, store, reader, blobs, workflow, maxInputBytes }
  const queries = makeQueries(reader, blobs)
  const { current, ...reads } = queries
  const workflows = [name, ...(workflow.plan.onStop ? [workflow.plan.onStop.workflow] : [])]
  const warnOfWebhook = notifier.external
    ? Effect.void
    : Effect.flatMap(remembered, (webhook) => (webhook ? Effect.logWarning(WEBHOOK_MISSING) : Effect.void))
  return {
    ...reads,
    ...makeActions(engine, reader, queries),
    submit: Effect.fn("Docflow.submit")(function* (submission) {
      const { created, document } = yield* Intake.submit(intake, submission)
      return { created, document: yield* Effect.catchTag(reads.status(document), "NotFound", Effect.die) }
    }),
    replace: Effect.fn("Docflow.replace")(function* (document, upload) {
      const { id } = (yield* current(document)).subject
      yield* Intake.replace(intake, current(id), upload)
      return yield* reads.status(id)
    }),
    events: Stream.provideService(EventLog.entries, Reader.Reader, reader),
    idle: (ids) => engine.idle(ids ? { subject: { kind: DOCUMENT, ids: ids.filter(isName) } } : { workflows }),
    work: (settings) =>
      Effect.zipRight(warnOfWebhook, Worker.run([workflow, ...(settings?.workflows ?? [])], settings)).pipe(
        Effect.provide(
          Context.make(Engine.Engine, engine).pipe(Context.add(Store.Store, store), Context.add(Reader.Reader, reader))
        )
      ),
    queues: workflow.concurrency,
    forgetWebhook: forgetWebhook(engine, reader, name)
  }
})

/** Refuses to start if the blob store and the database do not belong together. An option out of range is a defect. */
export const layer = (options: Options = {}): Layer.Layer<Docflow | Engine.Engine, OpenError, Ports> =>
  Layer.provideMerge(Layer.effect(Docflow, make(options)), Engine.layer)
