/** The one service through which applications and operators handle documents. Each takes a document's id or key. */
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import type * as Stream from "effect/Stream"
import * as Tracer from "effect/Tracer"
import { type BlobError, type BlobInfo, Blobs, type Range } from "../documents/Blobs.js"
import { Converter } from "../documents/Converter.js"
import type { Document } from "../documents/Document.js"
import type { BlobsMismatch, KeyConflict } from "../documents/Errors.js"
import type * as EventLog from "../documents/EventLog.js"
import type * as Intake from "../documents/internal/intake.js"
import { pair } from "../documents/internal/pairing.js"
import { DOCUMENT } from "../documents/internal/stored.js"
import * as Transforms from "../documents/internal/transforms.js"
import { forgetWebhook, rememberWebhook, webhookEvents } from "../documents/internal/webhook.js"
import { makeWorkflow, missingFrom, type Options as WorkflowOptions } from "../documents/internal/workflow.js"
import { Notifier } from "../documents/Notifier.js"
import * as Previews from "../documents/Previews.js"
import type * as Stages from "../documents/Stages.js"
import type { Lifetime, Staged, StagedSubmission, Submission, Upload } from "../documents/Upload.js"
import {
  Engine,
  type Event,
  type InvalidInput,
  type Model,
  type NotAllowed,
  type NotFound,
  type Plan,
  Reader,
  Store,
  Worker,
  Workflow
} from "../engine/index.js"
import type { Principal } from "./Access.js"
import * as Audit from "./Audit.js"
import type * as Cleanup from "./Cleanup.js"
import type * as DeadLetters from "./DeadLetters.js"
import type * as Doctor from "./Doctor.js"
import type * as Erasure from "./Erasure.js"
import type * as Events from "./Events.js"
import type { Health } from "./Health.js"
import type * as History from "./History.js"
import { makeDoctor } from "./internal/checks.js"
import { makeCleanup } from "./internal/cleanup.js"
import { forTenant, makeClient } from "./internal/client.js"
import { actingAs } from "./internal/guard.js"
import { checkOptions } from "./internal/options.js"
import type { Generic, Guarded, NamesIn, Open } from "./internal/permissionTypes.js"
import { makeDeleteTenant } from "./internal/tenantErasure.js"
import * as Maintenance from "./Maintenance.js"
import * as Operations from "./Operations.js"
import type * as Reprocess from "./Reprocess.js"
import type * as Retention from "./Retention.js"
import type * as Search from "./Search.js"
import type * as Uploads from "./Uploads.js"
import type * as Verification from "./Verification.js"

/** @internal */
export { DOCUMENT as DEFAULT_WORKFLOW } from "../documents/internal/stored.js"
/** @internal */
export { QUEUES } from "../documents/internal/workflow.js"

/** @internal */
export const DEFAULT_MAX_INPUT_BYTES = 2 ** 30

/** `R` is what the handlers of custom stages need. */
export interface Options<R = never> extends Omit<Previews.Settings, "pages">, Operations.Options {
  /** Default 1 GiB. */
  readonly maxInputBytes?: number | undefined
  /** Events to send. `completed` always is. An installation with a webhook remembers the last list that was given. */
  readonly events?: ReadonlyArray<Model.Ended> | undefined
  /** Changes stages' retry policies, for documents submitted from now on by any process. */
  readonly retry?: WorkflowOptions<never>["retry"]
  /** Stages of the application's own, for documents submitted from now on by any process. */
  readonly stages?: Stages.Definition<R> | undefined
  /** Runs each time that a document fails, for documents submitted from now on by any process. */
  readonly onDeadLetter?: DeadLetters.Hook<R> | undefined
  /** Past this many, a worker exports the oldest dead letters to the blob store and removes them. By default there is no cap. */
  readonly maxDeadLetters?: number | undefined
  /** @internal For the demo: workers and the webhook serve only documents that were submitted under the same name. */
  readonly workflow?: string | undefined
}

/** What a submit gives. */
export interface Submitted {
  readonly document: Document
  /** False if the key already had this document. */
  readonly created: boolean
}

/** For `work`. */
export interface WorkOptions extends Worker.Options {
  /** False for a worker that is to start no scheduled maintenance. It still runs the jobs that others start. */
  readonly maintenance?: boolean | undefined
}

/** A document's input or one of its artifacts, of which nothing has been read yet. */
export interface File extends BlobInfo {
  /** The document's own for its input, and the end of its key for an artifact. */
  readonly filename: string
  /** Its bytes are the submitter's, and not docflow's. */
  readonly isInput: boolean
  /** Checks the digest first, except for a part of a file of over 8 MiB. */
  readonly open: (range?: Range) => Effect.Effect<Stream.Stream<Uint8Array, BlobError>, BlobError>
}

type ReadError = NotFound | Store.StoreError
type DownloadError = ReadError | NotAllowed | BlobError
type AtStage = { readonly stage?: string | undefined }

/** The calls on documents. Any of them can also fail with `X`. */
export interface Client<X = never> extends Operations.Client {
  /** Once this returns, the document is durable; inside a caller's SQL transaction, once that commits. */
  readonly submit: <E = never, R = never>(
    submission: Submission<E, R> | StagedSubmission
  ) => Effect.Effect<Submitted, E | Intake.IntakeError | KeyConflict, R>
  /** Stores the bytes alone, so that a later submit of them is quick. They become one document at most, or else expire. */
  readonly stage: <E = never, R = never>(
    upload: Upload<E, R> & Pick<Submission, "tenant"> & Lifetime
  ) => Effect.Effect<Staged, E | Intake.IntakeError, R>
  readonly uploads: Uploads.Client
  /** Starts the next input version, and stops any work on the one before. Settings that are not given carry over. */
  readonly replace: <E = never, R = never>(
    document: string,
    upload: Upload<E, R> & Previews.Settings & Event.Author
  ) => Effect.Effect<Document, E | Intake.IntakeError | NotFound, R>
  /** For a document that is queued, running or failed. Cancelling a cancelled one succeeds. */
  readonly cancel: (document: string, options?: Event.Author) => Effect.Effect<Document, X | ReadError | NotAllowed>
  /** Redoes only what failed, and ends the wait of stages that are backing off. */
  readonly retry: (
    document: string,
    options?: Event.Author & AtStage
  ) => Effect.Effect<Document, X | ReadError | NotAllowed>
  /** Stops any work on the document and removes all of it. Once it is no longer found, the rest is certain to follow. */
  readonly delete: (document: string, by?: Event.Author) => Effect.Effect<Erasure.Erased, X | ReadError>
  /**
   * Starts a rebuild, at low priority and with no notification, for each completed document that needs one.
   * `each` hears of every document that matches, as it is dealt with.
   */
  readonly reprocess: <E = never>(
    request?: Reprocess.Request,
    each?: (outcome: Reprocess.Outcome) => Effect.Effect<void, E>
  ) => Effect.Effect<Reprocess.Summary, E | Reprocess.ReprocessError>

  readonly status: (document: string) => Effect.Effect<Document, X | ReadError>
  /** The current input version's attempts that have ended, oldest first. */
  readonly attempts: (
    document: string,
    options?: AtStage
  ) => Effect.Effect<ReadonlyArray<History.Attempt>, ReadError | InvalidInput>
  /** Every attempt, change of state and operator's action, of every input version, oldest first. */
  readonly history: (document: string) => Effect.Effect<ReadonlyArray<History.Entry>, X | ReadError>
  readonly list: (filter?: Search.Filter) => Effect.Effect<Search.Page, InvalidInput | Store.StoreError>
  /**
   * Each completion, rejection, failure and cancellation, whatever is notified. A reader that resumes after the last
   * position it has handled misses none.
   */
  readonly events: (options?: Events.Options) => Stream.Stream<Events.Event, InvalidInput | Store.StoreError>
  /** The position to read after, for only what is yet to come. */
  readonly lastEvent: Effect.Effect<number, X | Store.StoreError>
  /** The notifications that were logged for want of a webhook. */
  readonly eventLog: Stream.Stream<EventLog.Event, X | Store.StoreError>
  /**
   * The bytes of `input`, or of an artifact: by its stage if that has only one, as `<stage>/<name>`, or by its key.
   * The text layer is `text`, and the preview of page 7 is `pages/7`.
   * The input is refused until every stage before validate has succeeded. Damaged bytes are never served.
   */
  readonly download: (document: string, artifact: string) => Stream.Stream<Uint8Array, X | DownloadError>
  /** Like `download`, for a server that must know of a refusal, and the size, before it answers. */
  readonly file: (document: string, artifact: string) => Effect.Effect<File, X | DownloadError>
  /** Reads the current input and every artifact in full. */
  readonly verify: (document: string) => Effect.Effect<Verification.Report, X | ReadError | BlobError>
  /** The same for every document, newest first. */
  readonly verifyAll: Stream.Stream<Verification.Report, X | BlobError | Store.StoreError>

  /** Waits until the document is neither queued nor running. */
  readonly wait: (document: string) => Effect.Effect<Document, X | ReadError>
  /** Waits until none of the documents with these ids, or none at all, is queued, running or has an event to send. */
  readonly idle: (documents?: ReadonlyArray<string>) => Effect.Effect<void, X | Store.StoreError>
}

/** Every call, for the whole installation. */
export interface Service extends Client, Operations.Service {
  /** Submits for this tenant only, and finds no other's documents, keys or events. With no valid tenant, every call fails. */
  readonly forTenant: (tenant: string) => Client<InvalidInput>
  /** Runs a worker until it is interrupted. It also serves any `workflows` and jobs of the application's own. */
  readonly work: <W extends Workflow.Runnable<unknown> = never>(
    options?: WorkOptions & { readonly workflows?: ReadonlyArray<W> | undefined }
  ) => Effect.Effect<never, InvalidInput | Store.StoreError, Worker.Needs<W>>
  readonly jobs: Operations.Service["jobs"]
  /** Checks each call against the principal's roles, keeps it within their tenant, and records their name as the actor. */
  readonly as: (principal: Principal) => Operator
  /** Deletes the tokens, documents, uploads and jobs that the tenant has now. A job finishes it if this call does not. */
  readonly deleteTenant: (
    tenant: string,
    by?: Event.Author
  ) => Effect.Effect<Erasure.TenantErased, InvalidInput | Store.StoreError>
  /** Shows what can be reclaimed, or with `apply` removes it. */
  readonly cleanup: (
    options?: Cleanup.Options
  ) => Effect.Effect<Cleanup.Report, InvalidInput | BlobError | Store.StoreError>
  readonly retention: Retention.Service
  /** Runs every check, and looks for each document's blobs. Trouble with the database or blob store is a finding. */
  readonly doctor: (options?: Doctor.Options) => Effect.Effect<Doctor.Report, InvalidInput>
  /** Cheap enough for a probe every few seconds. */
  readonly health: Effect.Effect<Health>
  /** Lets workers that have no webhook deliver notifications again, to the event log. */
  readonly forgetWebhook: (by?: Event.Author) => Effect.Effect<void, Store.StoreError>
  /** @internal The queues that a worker serves, and how many jobs of each it runs at a time, unless it is told otherwise. */
  readonly concurrency: Readonly<Record<string, number>>
  /** @internal The built-in jobs and schedules, which `work` serves. */
  readonly maintenance: Maintenance.Maintenance
}

/** The name of a call that a principal can be allowed, such as `list` or `queues.pause`. */
export type Call = NamesIn<Open>

/** What `Service.as` gives. Any call can also fail with `Forbidden`. */
export type Operator = Generic &
  Guarded<Open> & {
    readonly principal: Principal
    /** The calls that it will not be forbidden. */
    readonly may: ReadonlyArray<Call>
    /** The same within one tenant. For another tenant's principal, every call is forbidden. */
    readonly forTenant: (tenant: string) => Operator
  }

/** The service's tag. */
export class Docflow extends Context.Tag("docflow/Docflow")<Docflow, Service>() {}

/** Why the service may refuse to start. */
export type OpenError = BlobsMismatch | BlobError | Store.StoreError
/** The services that an adapter provides. */
export type Ports = Store.Store | Reader.Reader | Blobs | Converter | Notifier

const WEBHOOK_MISSING =
  "This installation has a webhook and this worker has none, so notifications will wait for one that has. " +
  'Set DOCFLOW_WEBHOOK_URL, or run "docflow webhook forget" if the webhook is gone for good.'

/** The engine warns of a plan that has more than this code; this is one that has less. */
const warnOfDropped = (own: Plan.Plan, current: Plan.Plan, retry: Options["retry"]): Effect.Effect<void> => {
  const dropped = missingFrom(current, own, retry)
  const message = `New documents go without ${dropped.join(", ")}: they follow the installation's plan, at version ${current.version}. To put this code's in its place, give it \`stages\` at a higher version.`
  return dropped.length > 0 ? Effect.logWarning(message) : Effect.void
}

/** The service that `layer` provides. It registers the document workflow, and starts no worker. */
export const make = Effect.fnUntraced(function* <R = never>(
  options: Options<R> = {}
): Effect.fn.Return<Service, OpenError, Ports | Engine.Engine | NoInfer<R>> {
  const [engine, store, reader, blobs] = yield* Effect.all([Engine.Engine, Store.Store, Reader.Reader, Blobs])
  const [converter, notifier] = yield* Effect.all([Converter, Notifier])
  yield* checkOptions(options)
  const { maxInputBytes = DEFAULT_MAX_INPUT_BYTES, retry, stages, workflow: name = DOCUMENT } = options
  const events = options.events?.filter((event) => event !== "completed")
  const settings = Previews.merge({ ...options, pages: undefined })
  const remembered = webhookEvents(reader, name)
  const wanted = notifier.external
    ? Effect.map(remembered, (list) => list ?? events ?? [])
    : Effect.succeed(events ?? [])
  // The span in which the service is made must not take the place of an attempt's.
  const context = Context.omit(Tracer.ParentSpan)(yield* Effect.context<R>()) as Context.Context<R>
  const workflow = makeWorkflow(
    { blobs, converter, engine, notifier, reader, settings, wanted },
    { name, onDeadLetter: options.onDeadLetter, retry, stages, context }
  )

  yield* pair(engine, reader, blobs)
  if (notifier.external) yield* rememberWebhook(engine, reader, name, events)
  yield* warnOfDropped(workflow.plan, yield* engine.register(workflow), retry)

  const intake: Intake.Dependencies = { engine, store, reader, blobs, workflow, maxInputBytes, settings }
  const warnOfWebhook = notifier.external
    ? Effect.void
    : Effect.flatMap(remembered, (webhook) => (webhook ? Effect.logWarning(WEBHOOK_MISSING) : Effect.void))
  const maintenance = Maintenance.make(intake, options)
  const operations = yield* Operations.make({ knownQueues: [Maintenance.QUEUE, ...(options.knownQueues ?? [])] })
  const service: Service = {
    ...makeClient(intake, undefined),
    ...operations,
    ...makeCleanup(intake),
    deleteTenant: makeDeleteTenant(intake),
    ...makeDoctor({ ...intake, converter, queues: operations.queues }),
    forTenant: (tenant) => forTenant(intake, tenant),
    work: (settings = {}) => {
      const { cron, jobs } = Maintenance.shareOf(maintenance, settings)
      const served = [...jobs, workflow, ...(settings.workflows ?? [])]
      const working = Worker.run(served, { ...settings, cron: [...cron, ...(settings.cron ?? [])] })
      return warnOfWebhook.pipe(
        Effect.zipRight(Transforms.declare(intake, settings.queues)),
        Effect.zipRight(working),
        Effect.provide(
          Context.make(Engine.Engine, engine).pipe(Context.add(Store.Store, store), Context.add(Reader.Reader, reader))
        )
      )
    },
    as: (principal) => actingAs(service, principal),
    concurrency: Workflow.agreedConcurrency([workflow.concurrency, { [Maintenance.QUEUE]: Maintenance.CONCURRENCY }]),
    maintenance,
    forgetWebhook: (by) =>
      Audit.transact(engine, { ...by, action: "webhook forget" }, () => forgetWebhook(reader, name))
  }
  return service
})

/** Refuses to start if the blob store and the database do not belong together. An option out of range is a defect. */
export const layer = <R = never>(
  options: Options<R> = {}
): Layer.Layer<Docflow | Engine.Engine, OpenError, Ports | NoInfer<Exclude<R, Engine.Engine>>> =>
  Layer.provideMerge(Layer.effect(Docflow, make(options)), Engine.layer)
