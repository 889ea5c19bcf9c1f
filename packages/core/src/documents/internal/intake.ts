/** Takes bytes in: a new document, or the next version of one. The bytes are durable before anything commits. */
import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import * as Stream from "effect/Stream"
import { Engine, InvalidInput, type Model, type Reader, Store, Text } from "../../engine/index.js"
import type * as Blobs from "../Blobs.js"
import { KeyConflict, TooLarge } from "../Errors.js"
import type { Labels, Staged, StagedSubmission, Submission, Upload } from "../Upload.js"
import { DOCUMENT, DocumentBody, Input, REPLACED, STAGED, StagedBody } from "./stored.js"
import type { DocumentWorkflow } from "./workflow.js"

const MAX_NAME_LENGTH = 1024
const MAX_FORMER_NAMES = 20

export interface Dependencies {
  readonly engine: Engine.Service
  readonly store: Store.Service
  readonly reader: Reader.Service
  readonly blobs: Blobs.Service
  readonly workflow: DocumentWorkflow
  readonly maxInputBytes: number
}

export type IntakeError = InvalidInput | TooLarge | Blobs.BlobError | Store.StoreError

export interface Accepted {
  readonly document: string
  readonly created: boolean
}

type Kept = Pick<Input, "blob" | "digest" | "bytes">

const decodeBody = Schema.decodeUnknownSync(DocumentBody)

const nameOf = ({ filename }: Upload<unknown, unknown>): Effect.Effect<string, InvalidInput> => {
  const name = typeof filename === "string" ? Text.clean(filename, MAX_NAME_LENGTH) : ""
  return name === "" ? new InvalidInput({ message: "The filename is missing or empty." }) : Effect.succeed(name)
}

/** Streams the upload into a blob named after a new id, so that rival submits never share one. */
const keep = Effect.fnUntraced(function* <E, R>(
  { blobs, maxInputBytes }: Dependencies,
  id: string,
  upload: Upload<E, R>
): Effect.fn.Return<Kept, E | IntakeError, R> {
  const tooLarge = (): TooLarge =>
    new TooLarge({
      message: `The input is over the limit of ${maxInputBytes} bytes. DOCFLOW_MAX_INPUT_BYTES raises it.`
    })
  if ((upload.bytes ?? 0) > maxInputBytes) return yield* tooLarge()
  let seen = 0
  const source = upload.content instanceof Uint8Array ? Stream.succeed(upload.content) : upload.content
  const bounded = Stream.mapChunksEffect(source, (chunks) => {
    for (const chunk of chunks) seen += chunk.length
    return seen > maxInputBytes ? Effect.fail(tooLarge()) : Effect.succeed(chunks)
  })
  // The id's random end spreads the inputs over 256 folders.
  const blob = `input/${id.slice(-2)}/${id}`
  const { bytes, digest } = yield* blobs.put(blob, bounded)
  if ((upload.digest ?? digest) === digest && (upload.bytes ?? bytes) === bytes) return { blob, digest, bytes }
  yield* Effect.ignore(blobs.remove(blob))
  const message = `The content (${bytes} bytes, ${digest}) is not what was declared. It may have changed while it was read.`
  return yield* new InvalidInput({ message })
})

/** Nothing points to the blob until it has a number, so without one it goes. */
const numberFor = ({ blobs, store }: Dependencies, { blob }: Kept): Effect.Effect<number, Store.StoreError> =>
  Effect.tapError(store.nextNumber, () => Effect.ignore(blobs.remove(blob)))

const isOwn = ({ firstDigest, latestDigest }: DocumentBody, digest: string): boolean =>
  digest === firstDigest || digest === latestDigest

const duplicateOf = (record: Model.StoredRecord, digest: string): Effect.Effect<Accepted, KeyConflict> =>
  isOwn(decodeBody(record.body), digest)
    ? Effect.succeed({ document: record.id, created: false })
    : new KeyConflict({
        document: record.id,
        message: `The key ${JSON.stringify(record.key)} belongs to ${record.id}, which has other bytes. Use another key, or replace ${record.id}.`
      })

const hasCommitted = ({ reader }: Dependencies, run: string): Effect.Effect<boolean, Store.StoreError> =>
  Effect.map(reader.runs({ ids: [run] }), (views) => views.length > 0)

const refuseInTransaction = ({ store }: Dependencies, remedy: string): Effect.Effect<void, Store.StoreError> =>
  Effect.flatMap(store.inTransaction, (inside) => {
    const message = `Only a submit or a start can join a transaction. ${remedy}`
    return inside ? new Store.StoreError({ reason: "refused", message }) : Effect.void
  })

const checkLabels = ({ key, ref, tenant }: Labels): Effect.Effect<void, InvalidInput> =>
  Effect.zipRight(Engine.checkStartOptions({ key, tenant }), Engine.checkText("ref", ref, MAX_NAME_LENGTH))

const holderOf = (
  { reader }: Dependencies,
  { key, tenant }: Labels
): Effect.Effect<Model.StoredRecord | undefined, Store.StoreError> =>
  key === undefined
    ? Effect.succeed(undefined)
    : Effect.map(reader.records({ kind: DOCUMENT, key: { key, tenant } }), ([record]) => record)

/** Commits the document and its first run. After a conflict, `rival` says what stands in its place, if anything does. */
const admit = (
  dependencies: Dependencies,
  run: string,
  { document, filename, staged, ...kept }: StagedBody & Pick<DocumentBody, "staged">,
  { key, ref, tenant }: Labels,
  rival: Effect.Effect<Effect.Effect<Accepted, IntakeError | KeyConflict> | undefined, Store.StoreError>
): Effect.Effect<Accepted, IntakeError | KeyConflict> => {
  const { engine, workflow } = dependencies
  const subject = { kind: DOCUMENT, id: document }
  const input: Input = { schemaVersion: 1, document, version: 1, ...kept }
  const body: DocumentBody = { filename, ref, firstDigest: kept.digest, staged }
  const value = { document, created: true }
  return engine.transact(
    Effect.fnUntraced(function* (again): Effect.fn.Return<Engine.Proposal<Accepted>, IntakeError | KeyConflict> {
      const giveWay = again ? yield* rival : undefined
      // Asked second, so that a first commit which lands late is not taken for a rival.
      if (again && (yield* hasCommitted(dependencies, run))) return { value }
      if (giveWay) return { value: yield* giveWay }
      const { guard, run: start } = yield* engine.begin(workflow, input, { id: run, tenant, subject })
      return { change: { guard, record: { ...subject, revision: 1, tenant, key, run, body }, runs: [start] }, value }
    })
  )
}

export const submit = Effect.fnUntraced(function* <E, R>(
  dependencies: Dependencies,
  submission: Submission<E, R>
): Effect.fn.Return<Accepted, E | IntakeError | KeyConflict, R> {
  const { blobs, engine, reader } = dependencies
  const filename = yield* nameOf(submission)
  yield* checkLabels(submission)
  const holder = holderOf(dependencies, submission)
  const known = yield* holder
  if (known && submission.digest) return yield* duplicateOf(known, submission.digest)

  const run = engine.newId()
  const kept = yield* keep(dependencies, run, submission)
  // The blob goes only when it is certain that nothing points to it. After a store error, something may.
  const giveWay = (record: Model.StoredRecord): Effect.Effect<Accepted, KeyConflict> =>
    Effect.zipRight(Effect.ignore(blobs.remove(kept.blob)), duplicateOf(record, kept.digest))
  if (known) return yield* giveWay(known)

  const admitAs = (number: number): Effect.Effect<Accepted, IntakeError | KeyConflict> => {
    const document = `doc_${number}`
    const rival = Effect.gen(function* () {
      const record = yield* holder
      if (record) return giveWay(record)
      // A crash can set the series back, so that a number drawn before it is given out again.
      const [namesake] = yield* reader.records({ kind: DOCUMENT, id: document })
      return namesake && Effect.flatMap(numberFor(dependencies, kept), admitAs)
    })
    return admit(dependencies, run, { document, filename, ...kept }, submission, rival)
  }
  return yield* admitAs(yield* numberFor(dependencies, kept))
})

export const stage = Effect.fnUntraced(function* <E, R>(
  dependencies: Dependencies,
  upload: Upload<E, R> & Pick<Labels, "tenant">
): Effect.fn.Return<Staged, E | IntakeError, R> {
  const { engine } = dependencies
  const { tenant } = upload
  yield* refuseInTransaction(dependencies, "Stage the bytes before it begins.")
  const filename = yield* nameOf(upload)
  yield* checkLabels({ tenant })
  const id = engine.newId()
  const kept = yield* keep(dependencies, id, upload)
  const body: StagedBody = { filename, document: `doc_${yield* numberFor(dependencies, kept)}`, ...kept }
  const value = { id, filename, digest: kept.digest, bytes: kept.bytes }
  const change = { record: { kind: STAGED, id, revision: 1, tenant, body }, runs: [] }
  // Nobody else has this id, so a conflict is with its own first commit.
  return yield* engine.transact((again) => Effect.succeed(again ? { value } : { change, value }))
})

/** Never removes the blob: another submit of it may be under way, or the key's holder may yet be rolled back. */
export const submitStaged = Effect.fnUntraced(function* (
  dependencies: Dependencies,
  submission: StagedSubmission
): Effect.fn.Return<Accepted, IntakeError | KeyConflict> {
  const { engine, reader } = dependencies
  yield* checkLabels(submission)
  const id = submission.staged?.id ?? ""
  yield* Engine.checkText("staged upload's id", id, 100)
  const [record] = yield* reader.records({ kind: STAGED, id })
  if (record === undefined || record.tenant !== submission.tenant) {
    return yield* new InvalidInput({ message: `Nothing is staged as ${JSON.stringify(id)} for this tenant.` })
  }
  const staged = Schema.decodeUnknownSync(StagedBody)(record.body)
  const { digest, document } = staged
  const rival = Effect.gen(function* () {
    const [made] = yield* reader.records({ kind: DOCUMENT, id: document })
    const holder = yield* holderOf(dependencies, submission)
    if (holder) return duplicateOf(holder, digest)
    if (made === undefined) return undefined
    // A crash can set the series of numbers back, so that this one went to another document too.
    if (decodeBody(made.body).staged !== id) {
      return Effect.fail(new InvalidInput({ message: "A database crash spoiled this staged upload. Stage it again." }))
    }
    if (made.key === submission.key) return duplicateOf(made, digest)
    const message = `These staged bytes are already ${document}, under another key. Stage them again for a second document.`
    return Effect.fail(new InvalidInput({ message }))
  })
  return yield* admit(dependencies, engine.newId(), { ...staged, staged: id }, submission, rival)
})

const renamed = (body: DocumentBody, filename: string, upTo: number): DocumentBody => {
  if (filename === body.filename) return body
  const formerNames = [...(body.formerNames ?? []), { filename: body.filename, upTo }].slice(-MAX_FORMER_NAMES)
  return { ...body, filename, formerNames }
}

/** Cancels the current run and starts the next version's in one commit. `find` reads a document afresh. */
export const replace = Effect.fnUntraced(function* <E, R, E2>(
  dependencies: Dependencies,
  find: (document: string) => Effect.Effect<Reader.RunView & { readonly subject: Model.StoredRecord }, E2>,
  document: string,
  upload: Upload<E, R> & { readonly actor?: string | undefined }
): Effect.fn.Return<string, E | E2 | IntakeError, R> {
  const { engine, workflow } = dependencies
  yield* refuseInTransaction(dependencies, "Replace a document after it has ended.")
  const { id } = (yield* find(document)).subject
  const filename = yield* nameOf(upload)
  const run = engine.newId()
  const kept = yield* keep(dependencies, run, upload)
  yield* engine.transact(
    Effect.fnUntraced(function* (again): Effect.fn.Return<Engine.Proposal<void>, E2 | IntakeError> {
      const { run: old, subject: stored } = yield* find(id)
      // Asked second: a first commit that lands after this read fails the next one's preconditions.
      if (again && (yield* hasCommitted(dependencies, run))) return { value: undefined }
      const before = Schema.decodeUnknownSync(Input)(old.input)
      const input: Input = { ...before, version: before.version + 1, ...kept }
      const stop = yield* engine.steer(old, { _tag: "Cancel", reason: REPLACED, actor: upload.actor })
      const next = yield* engine.begin(workflow, input, { id: run, tenant: old.tenant, subject: old.subject })
      const body = { ...renamed(decodeBody(stored.body), filename, before.version), latestDigest: kept.digest }
      const record = { ...stored, revision: stored.revision + 1, run, body }
      return { change: { guard: next.guard, record, runs: [...stop, next.run] }, value: undefined }
    })
  )
  return id
})
