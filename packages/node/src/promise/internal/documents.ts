/** The calls on documents, as promises. */
import type { Readable } from "node:stream"
import type {
  DeadLetters,
  Docflow,
  Document,
  Event,
  EventLog,
  Events,
  Lifetime,
  Previews,
  Reprocess,
  Staged,
  StagedSubmission,
  Uploads,
  Verification
} from "docflow"
import * as Effect from "effect/Effect"
import * as Predicate from "effect/Predicate"
import { type Abortable, iterableOf, type Promised, promised, type Run, readableOf } from "./bridge.js"
import { type Given, withContent } from "./content.js"

const PLAIN = [
  "verify",
  "cancel",
  "retry",
  "delete",
  "status",
  "attempts",
  "history",
  "list",
  "why",
  "summary"
] as const
type Plain = { readonly [K in (typeof PLAIN)[number]]: Promised<Docflow.Client[K]> }
const ON_UPLOADS = ["create", "sign", "complete", "abort", "show"] as const
type Bytes = Pick<Given, "content" | "bytes">
const ON_LETTERS = ["list", "show", "stats", "retry", "remove"] as const
type Labels = Omit<StagedSubmission, "staged">

export interface Documents extends Plain {
  /** Once this resolves, the document is durable; in a transaction, once that commits. */
  readonly submit: (submission: Given<Labels & Previews.Settings> | StagedSubmission) => Promise<Docflow.Submitted>
  /** Stores the bytes alone, so that a later submit of them is quick. They become one document at most, or else expire. */
  readonly stage: (upload: Given<Pick<Labels, "tenant"> & Lifetime>) => Promise<Staged>
  readonly uploads: { readonly [K in (typeof ON_UPLOADS)[number]]: Promised<Uploads.Client[K]> } & {
    /** Stores all the bytes, once. A write that fails leaves nothing, and can be repeated. */
    readonly write: (id: string, upload: Bytes) => Promise<Uploads.Session>
  }
  /** Starts the next input version, and stops any work on the one before. */
  readonly replace: (document: string, upload: Given<Previews.Settings & Event.Author>) => Promise<Document.Document>
  /** `input`, or an artifact by its stage, as `<stage>/<name>` or by its key. A refusal comes before the stream does. */
  readonly download: (document: string, artifact: string) => Promise<Readable>
  /** The local event log so far: the notifications of an installation that has no webhook. */
  readonly eventLog: () => AsyncIterable<EventLog.Event>
  /** Every end of a document, after a position. With `follow`, it ends only by `signal`, `break` or `close`. */
  readonly events: (options?: Events.Options & Abortable) => AsyncIterable<Events.Event>
  /** The position to read after, for only what is yet to come. */
  readonly lastEvent: () => Promise<number>
  readonly deadLetters: { readonly [K in (typeof ON_LETTERS)[number]]: Promised<DeadLetters.Client[K]> } & {
    readonly export: (selection?: DeadLetters.Selection) => AsyncIterable<DeadLetters.Entry>
  }
  /** Starts a rebuild, at low priority and with no notification, for each completed document that needs one. */
  readonly reprocess: (request?: Reprocess.Request) => Promise<Reprocess.Summary>
  /** `verify` for every document, newest first. */
  readonly verifyAll: () => AsyncIterable<Verification.Report>
  /** Waits until the document is neither queued nor running. */
  readonly wait: (document: string, options?: Abortable) => Promise<Document.Document>
  /** Waits until none of the documents with these ids, or none at all, is queued, running or has an event to send. */
  readonly idle: (documents?: ReadonlyArray<string>, options?: Abortable) => Promise<void>
}

export const makeDocuments = (run: Run, docflow: Docflow.Client<unknown>): Documents => ({
  ...promised(run, docflow, PLAIN),
  submit: (given) =>
    run(() => (Predicate.hasProperty(given, "staged") ? docflow.submit(given) : withContent(given, docflow.submit))),
  stage: (given) => run(() => withContent(given, docflow.stage)),
  uploads: {
    ...promised(run, docflow.uploads, ON_UPLOADS),
    write: (id, given) =>
      run(() =>
        withContent({ ...given, filename: id }, ({ filename: _, ...upload }) => docflow.uploads.write(id, upload))
      )
  },
  replace: (document, given) => run(() => withContent(given, (upload) => docflow.replace(document, upload))),
  download: (document, artifact) =>
    run(() =>
      docflow.file(document, artifact).pipe(
        Effect.flatMap(({ open }) => open()),
        Effect.map(readableOf)
      )
    ),
  eventLog: () => iterableOf(run, docflow.eventLog),
  events: (options) => iterableOf(run, docflow.events(options), options),
  lastEvent: () => run(() => docflow.lastEvent),
  deadLetters: {
    ...promised(run, docflow.deadLetters, ON_LETTERS),
    export: (selection) => iterableOf(run, docflow.deadLetters.export(selection))
  },
  reprocess: (request) => run(() => docflow.reprocess(request)),
  verifyAll: () => iterableOf(run, docflow.verifyAll),
  wait: (document, options) => run(() => docflow.wait(document), options),
  idle: (documents, options) => run(() => docflow.idle(documents), options)
})
