/**
 * An upload session's record. Its id is also that of its input's blob and of the run that is to use it, so it has
 * completed exactly when that run exists. Completing thus only inserts, and can join a caller's transaction.
 */
import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import type { Change, Model, Reader, Store } from "../../engine/index.js"
import { BlobInfo } from "../Blobs.js"
import type { Dependencies } from "./intake.js"
import { bury, isTombstone } from "./tombstone.js"

export const UPLOAD = "upload"

/** Of an upload session. */
export const State = Schema.Literal("signed", "uploading", "completed", "expired", "aborted", "failed")
export type State = typeof State.Type

const Body = Schema.Struct({
  state: State,
  reason: Schema.optional(Schema.String),
  createdAt: Schema.Number,
  expiresAt: Schema.Number,
  /** Chosen at the start, so that rival completions meet at the document's record. */
  document: Schema.String,
  /** Dropped when the session ends with no document of its own. */
  names: Schema.optional(
    Schema.Struct({ filename: Schema.String, key: Schema.optional(Schema.String), ref: Schema.optional(Schema.String) })
  ),
  declared: Schema.partial(BlobInfo),
  /** What is at the input's key, where that is known. */
  received: Schema.optional(BlobInfo)
})
export type Body = typeof Body.Type

export interface Session extends Body {
  readonly record: Model.StoredRecord
  /** True if its bytes are a document's input. */
  readonly used: boolean
}

const decodeBody = Schema.decodeUnknownSync(Body)

export const isOpen = ({ state }: Body): boolean => state === "signed" || state === "uploading"

const sessionOf = (record: Model.StoredRecord, run: Model.Run | undefined): Session => {
  const session = { ...decodeBody(record.body), record, used: false }
  if (run === undefined || !isOpen(session)) return session
  if (isTombstone(run)) return { ...session, state: "expired" }
  return { ...session, state: "completed", document: run.subject?.id ?? session.document, used: true }
}

export const read = Effect.fnUntraced(function* (
  reader: Reader.Service,
  filter: Omit<Reader.RecordFilter, "kind">
): Effect.fn.Return<Array<Session>, Store.StoreError> {
  const records = yield* reader.records({ ...filter, kind: UPLOAD })
  const views = records.length > 0 ? yield* reader.runs({ ids: records.map(({ id }) => id) }) : []
  const runs = new Map(views.map(({ run }) => [run.id, run]))
  return records.map((record) => sessionOf(record, runs.get(record.id)))
})

export const rewrite = ({ record }: Session, changes: Partial<Body>): NonNullable<Change.Change["record"]> => ({
  ...record,
  revision: record.revision + 1,
  body: { ...decodeBody(record.body), ...changes }
})

export type Ending = Pick<Body, "state"> & Partial<Pick<Body, "reason" | "document">>

/** Ends an open session under a tombstone, after which its bytes can never become a document. */
export const close = Effect.fnUntraced(function* (
  dependencies: Dependencies,
  id: string,
  ending: Ending
): Effect.fn.Return<"closed" | "ended" | "busy", Store.StoreError> {
  const { reader } = dependencies
  while (true) {
    const [session] = yield* read(reader, { id })
    if (session === undefined || !isOpen(session)) return "ended"
    const record = rewrite(session, { ...ending, names: undefined })
    const outcome = yield* bury(dependencies, id, { record, openMs: session.expiresAt - (yield* reader.now) })
    if (outcome === "busy") return outcome
    if (outcome === "taken") continue
    const facts = { upload: id, from: session.state, to: ending.state }
    yield* Effect.annotateLogs(Effect.logInfo(`docflow.upload.${ending.state}`), facts)
    return "closed"
  }
})
