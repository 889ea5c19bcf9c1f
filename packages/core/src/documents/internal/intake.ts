/** Takes bytes in: a new document, or the next version of one. The bytes are durable before anything commits. */
import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import * as Stream from "effect/Stream"
import { Engine, InvalidInput, type Model, type Reader, type Store, Text } from "../../engine/index.js"
import type * as Blobs from "../Blobs.js"
import { KeyConflict, TooLarge } from "../Errors.js"
import type { Submission, Upload } from "../Upload.js"
import { DOCUMENT, DocumentBody, Input, REPLACED } from "./stored.js"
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

interface Accepted {
  readonly document: string
  readonly created: boolean
}

type Kept = Pick<Input, "blob" | "digest" | "bytes">

const decodeBody = Schema.decodeUnknownSync(DocumentBody)

const nameOf = ({ filename }: Upload<unknown, unknown>): Effect.Effect<string, InvalidInput> => {
  const name = Text.clean(filename, MAX_NAME_LENGTH)
  return name === "" ? new InvalidInput({ message: "The filename is empty." }) : Effect.succeed(name)
}

/** Streams the upload into a blob named after its run, so that rival submits never share one. */
const keep = Effect.fnUntraced(function* <E, R>(
  { blobs, maxInputBytes }: Dependencies,
  run: string,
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
  const blob = `input/${run.slice(-2)}/${run}`
  const { bytes, digest } = yield* blobs.put(blob, bounded)
  if ((upload.digest ?? digest) === digest && (upload.bytes ?? bytes) === bytes) return { blob, digest, bytes }
  yield* Effect.ignore(blobs.remove(blob))
  const message = `The content (${bytes} bytes, ${digest}) is not what was declared. It may have changed while it was read.`
  return yield* new InvalidInput({ message })
})

const duplicateOf = (record: Model.StoredRecord, digest: string): Effect.Effect<Accepted, KeyConflict> =>
  decodeBody(record.body).firstDigest === digest
    ? Effect.succeed({ document: record.id, created: false })
    : new KeyConflict({
        document: record.id,
        message: `The key ${JSON.stringify(record.key)} belongs to ${record.id}, which has other bytes. Use another key, or replace ${record.id}.`
      })

const hasCommitted = ({ reader }: Dependencies, run: string): Effect.Effect<boolean, Store.StoreError> =>
  Effect.map(reader.runs({ ids: [run] }), (views) => views.length > 0)

export const submit = Effect.fnUntraced(function* <E, R>(
  dependencies: Dependencies,
  submission: Submission<E, R>
): Effect.fn.Return<Accepted, E | IntakeError | KeyConflict, R> {
  const { blobs, engine, reader, store, workflow } = dependencies
  const { key, ref, tenant } = submission
  const filename = yield* nameOf(submission)
  yield* Effect.zipRight(Engine.checkStartOptions(submission), Engine.checkText("ref", ref, MAX_NAME_LENGTH))
  const holder = key === undefined ? Effect.succeed([]) : reader.records({ kind: DOCUMENT, key: { key, tenant } })
  const [known] = yield* holder
  if (known && submission.digest) return yield* duplicateOf(known, submission.digest)

  const run = engine.newId()
  const kept = yield* keep(dependencies, run, submission)
  // The blob goes only when it is certain that nothing points to it. After a store error, something may.
  const giveWay = (record: Model.StoredRecord): Effect.Effect<Accepted, KeyConflict> =>
    Effect.zipRight(Effect.ignore(blobs.remove(kept.blob)), duplicateOf(record, kept.digest))
  if (known) return yield* giveWay(known)

  const document = `doc_${yield* store.nextNumber}`
  const subject = { kind: DOCUMENT, id: document }
  const input: Input = { schemaVersion: 1, document, version: 1, ...kept }
  const body: DocumentBody = { filename, ref, firstDigest: kept.digest }
  const value = { document, created: true }
  return yield* engine.transact(
    Effect.fnUntraced(function* (again): Effect.fn.Return<Engine.Proposal<Accepted>, IntakeError | KeyConflict> {
      const [rival] = again ? yield* holder : []
      if (rival && rival.id !== document) return { value: yield* giveWay(rival) }
      if (again && (yield* hasCommitted(dependencies, run))) return { value }
      const { guard, run: start } = yield* engine.begin(workflow, input, { id: run, tenant, subject })
      return { change: { guard, record: { ...subject, revision: 1, tenant, key, run, body }, runs: [start] }, value }
    })
  )
})

const renamed = (body: DocumentBody, filename: string, upTo: number): DocumentBody => {
  if (filename === body.filename) return body
  const formerNames = [...(body.formerNames ?? []), { filename: body.filename, upTo }].slice(-MAX_FORMER_NAMES)
  return { ...body, filename, formerNames }
}

/** Cancels the current run and starts the next version's in one commit. `current` reads the document afresh. */
export const replace = Effect.fnUntraced(function* <E, R, E2>(
  dependencies: Dependencies,
  current: Effect.Effect<Reader.RunView & { readonly subject: Model.StoredRecord }, E2>,
  upload: Upload<E, R> & { readonly actor?: string | undefined }
): Effect.fn.Return<void, E | E2 | IntakeError, R> {
  const { engine, workflow } = dependencies
  const filename = yield* nameOf(upload)
  const run = engine.newId()
  const kept = yield* keep(dependencies, run, upload)
  yield* engine.transact(
    Effect.fnUntraced(function* (again): Effect.fn.Return<Engine.Proposal<void>, E2 | IntakeError> {
      const { run: old, subject: stored } = yield* current
      // Asked second: a first commit that lands after this read fails the next one's preconditions.
      if (again && (yield* hasCommitted(dependencies, run))) return { value: undefined }
      const before = Schema.decodeUnknownSync(Input)(old.input)
      const input: Input = { ...before, version: before.version + 1, ...kept }
      const stop = yield* engine.steer(old, { _tag: "Cancel", reason: REPLACED, actor: upload.actor })
      const next = yield* engine.begin(workflow, input, { id: run, tenant: old.tenant, subject: old.subject })
      const body = renamed(decodeBody(stored.body), filename, before.version)
      const record = { ...stored, revision: stored.revision + 1, run, body }
      return { change: { guard: next.guard, record, runs: [...stop, next.run] }, value: undefined }
    })
  )
})
