/** Takes bytes in, and makes a document of them. They are durable before anything commits. */
import * as Effect from "effect/Effect"
import * as Stream from "effect/Stream"
import { type Change, Engine, InvalidInput, type Model, type Reader, Store, Text } from "../../engine/index.js"
import * as Blobs from "../Blobs.js"
import { KeyConflict, TooLarge } from "../Errors.js"
import * as Previews from "../Previews.js"
import type { Labels, Submission, Upload } from "../Upload.js"
import { stagesFor } from "./groups.js"
import { bodyOf } from "./retention.js"
import { DOCUMENT, type DocumentBody, type Input } from "./stored.js"
import { inputKey, isTombstone } from "./tombstone.js"
import type { DocumentWorkflow } from "./workflow.js"

const MAX_NAME_LENGTH = 1024
const DOCUMENT_ID = /^doc_\d+$/

export interface Dependencies {
  readonly engine: Engine.Service
  readonly store: Store.Service
  readonly reader: Reader.Service
  readonly blobs: Blobs.Service
  readonly workflow: DocumentWorkflow
  readonly maxInputBytes: number
  /** For submissions that do not give their own. */
  readonly settings?: Previews.Settings | undefined
}

export type IntakeError = InvalidInput | TooLarge | Blobs.BlobError | Store.StoreError

export interface Accepted {
  readonly document: string
  readonly created: boolean
}

type Kept = Pick<Input, "blob" | "digest" | "bytes">

export const nameOf = ({ filename }: Pick<Upload, "filename">): Effect.Effect<string, InvalidInput> => {
  const name = typeof filename === "string" ? Text.clean(filename, MAX_NAME_LENGTH) : ""
  return name === "" ? new InvalidInput({ message: "The filename is missing or empty." }) : Effect.succeed(name)
}

export const checkSize = ({ maxInputBytes }: Dependencies, bytes = 0): Effect.Effect<void, TooLarge> =>
  bytes > maxInputBytes
    ? new TooLarge({
        message: `The input is over the limit of ${maxInputBytes} bytes. DOCFLOW_MAX_INPUT_BYTES raises it.`
      })
    : Effect.void

/** Stores nothing that is over the limit. */
export const put = Effect.fnUntraced(function* <E, R>(
  dependencies: Dependencies,
  key: string,
  { bytes, content }: Pick<Upload<E, R>, "bytes" | "content">
): Effect.fn.Return<Blobs.Published, E | TooLarge | Blobs.BlobError, R> {
  yield* checkSize(dependencies, bytes)
  if (content instanceof Uint8Array) {
    return yield* Effect.zipRight(checkSize(dependencies, content.length), dependencies.blobs.put(key, content))
  }
  let seen = 0
  const bounded = Stream.mapChunksEffect(content, (chunks) => {
    for (const chunk of chunks) seen += chunk.length
    return Effect.as(checkSize(dependencies, seen), chunks)
  })
  return yield* dependencies.blobs.put(key, bounded)
})

/** Streams the upload into a blob named after a new id, so that rival submits never share one. */
export const keep = Effect.fnUntraced(function* <E, R>(
  dependencies: Dependencies,
  id: string,
  upload: Upload<E, R>
): Effect.fn.Return<Kept, E | IntakeError, R> {
  const blob = inputKey(id)
  const { bytes, digest } = yield* put(dependencies, blob, upload)
  if ((upload.digest ?? digest) === digest && (upload.bytes ?? bytes) === bytes) return { blob, digest, bytes }
  yield* Effect.ignore(dependencies.blobs.remove(blob))
  const message = `The content (${bytes} bytes, ${digest}) is not what was declared. It may have changed while it was read.`
  return yield* new InvalidInput({ message })
})

const isOwn = ({ firstDigest, latestDigest }: DocumentBody, digest: string): boolean =>
  digest === firstDigest || digest === latestDigest

export const duplicateOf = (record: Model.StoredRecord, digest: string): Effect.Effect<Accepted, KeyConflict> =>
  isOwn(bodyOf(record), digest)
    ? Effect.succeed({ document: record.id, created: false })
    : new KeyConflict({
        document: record.id,
        message: `The key ${JSON.stringify(record.key)} belongs to ${record.id}, which has other bytes. Use another key, or replace ${record.id}.`
      })

/** Fails if clean-up got there first, and took the input for an orphan. */
export const hasCommitted = ({ reader }: Dependencies, run: string): Effect.Effect<boolean, IntakeError> =>
  Effect.flatMap(reader.runs({ ids: [run] }), ([view]) => {
    if (view === undefined || !isTombstone(view.run)) return Effect.succeed(view !== undefined)
    const message = "Clean-up removed the input before it was committed. Submit it again."
    return new Blobs.BlobError({ reason: "blob_missing", message })
  })

export const refuseInTransaction = ({ store }: Dependencies, remedy: string): Effect.Effect<void, Store.StoreError> =>
  Effect.flatMap(store.inTransaction, (inside) => {
    const message = `Only a submit or a start can join a transaction. ${remedy}`
    return inside ? new Store.StoreError({ reason: "refused", message }) : Effect.void
  })

/** Calls take an id or a key, and would act on the document with that id. */
const checkUnlikeId = (key = ""): Effect.Effect<void, InvalidInput> =>
  DOCUMENT_ID.test(key)
    ? new InvalidInput({
        message: `The key ${key} has the form of a document's id. Add a prefix, as in upload-${key}.`
      })
    : Effect.void

export const checkLabels = ({
  key,
  ref,
  tenant,
  ...settings
}: Labels & Previews.Settings): Effect.Effect<void, InvalidInput> =>
  Effect.all(
    [
      Engine.checkStartOptions({ key, tenant }),
      checkUnlikeId(key),
      Engine.checkText("ref", ref, MAX_NAME_LENGTH),
      Previews.check(settings)
    ],
    { discard: true }
  )

export const holderOf = (
  { reader }: Dependencies,
  { key, tenant }: Labels
): Effect.Effect<Model.StoredRecord | undefined, Store.StoreError> =>
  key === undefined
    ? Effect.succeed(undefined)
    : Effect.map(reader.records({ kind: DOCUMENT, key: { key, tenant } }), ([record]) => record)

/** Stored bytes, and the id that their document is to have if it is free. */
export interface Offer extends Kept, Pick<DocumentBody, "filename" | "completion"> {
  readonly document?: string | undefined
  /** The upload session that holds the bytes. */
  readonly session?: Model.RecordRef | undefined
}

type Guard = NonNullable<Change.Change["guard"]>

/**
 * An erasure removes a session before it frees the ids at which rival completions meet, so a late one must require
 * the session. A change has one guard, so the plan's is checked here, and is sent only to fail and be renewed.
 */
const guardFor = Effect.fnUntraced(function* (
  { reader }: Dependencies,
  session: Model.RecordRef,
  plan: Guard
): Effect.fn.Return<Guard, InvalidInput | Store.StoreError> {
  const [[stored], [current]] = yield* Effect.all([
    reader.records(session),
    reader.records({ kind: plan.kind, id: plan.id })
  ])
  if (stored === undefined) return yield* new InvalidInput({ message: `The upload ${session.id} has been deleted.` })
  return (current?.revision ?? 0) === plan.revision ? { ...session, revision: stored.revision } : plan
})

/** Commits the document and its first run. `release` is run once it is certain that nothing points to the blob. */
export const accept = Effect.fnUntraced(function* (
  dependencies: Dependencies,
  run: string,
  { completion, document: wanted, filename, session, ...kept }: Offer,
  labels: Labels & Previews.Settings,
  release: Effect.Effect<void>
): Effect.fn.Return<Accepted, IntakeError | KeyConflict> {
  const { engine, reader, store, workflow } = dependencies
  const { key, ref, tenant } = labels
  const draw = Effect.map(store.nextNumber, (number) => `doc_${number}`)
  const body: DocumentBody = { filename, ref, firstDigest: kept.digest, completion }
  let document = wanted ?? (yield* Effect.tapError(draw, () => release))
  return yield* engine.transact(
    Effect.fnUntraced(function* (again): Effect.fn.Return<Engine.Proposal<Accepted>, IntakeError | KeyConflict> {
      if (again) {
        const holder = yield* holderOf(dependencies, labels)
        const [namesake] = holder ? [] : yield* reader.records({ kind: DOCUMENT, id: document })
        // Asked last, so that a first commit which lands late is not taken for a rival.
        if (yield* hasCommitted(dependencies, run)) return { value: { document, created: true } }
        if (holder) return { value: yield* Effect.zipRight(release, duplicateOf(holder, kept.digest)) }
        // A crash can set the series back, so that a number drawn before it is given out again.
        if (namesake) document = yield* Effect.tapError(draw, () => release)
      }
      const subject = { kind: DOCUMENT, id: document }
      const input: Input = {
        schemaVersion: 1,
        document,
        version: 1,
        ...kept,
        settings: Previews.merge(labels, dependencies.settings)
      }
      const { guard: planned, run: start } = yield* engine.begin(workflow, input, {
        id: run,
        tenant,
        subject,
        include: stagesFor(input)
      })
      const guard = session ? yield* guardFor(dependencies, session, planned) : planned
      const record = { ...subject, revision: 1, tenant, key, run, label: Text.fold(filename), body }
      return { change: { guard, record, runs: [start] }, value: { document, created: true } }
    })
  )
})

export const submit = Effect.fnUntraced(function* <E, R>(
  dependencies: Dependencies,
  submission: Submission<E, R>
): Effect.fn.Return<Accepted, E | IntakeError | KeyConflict, R> {
  const { blobs, engine } = dependencies
  const filename = yield* nameOf(submission)
  yield* checkLabels(submission)
  const known = yield* holderOf(dependencies, submission)
  if (known && submission.digest) return yield* duplicateOf(known, submission.digest)

  const run = engine.newId()
  const kept = yield* keep(dependencies, run, submission)
  // After a store error something may point to the blob, so then it stays.
  const release = Effect.ignore(blobs.remove(kept.blob))
  if (known) return yield* Effect.zipRight(release, duplicateOf(known, kept.digest))
  return yield* accept(dependencies, run, { filename, ...kept }, submission, release)
})
