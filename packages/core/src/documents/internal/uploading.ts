/** Opens an upload session, and takes its bytes. */
import * as Effect from "effect/Effect"
import * as Stream from "effect/Stream"
import { Engine, InvalidInput, NotAllowed, NotFound, type Store, Text } from "../../engine/index.js"
import { streamOf } from "../Blobs.js"
import type { Declared, Labels, Lifetime, Upload } from "../Upload.js"
import * as Intake from "./intake.js"
import { quoted } from "./names.js"
import * as Sessions from "./sessions.js"
import { iso, lengthOf } from "./time.js"
import { inputKey, isTombstone, removeInput } from "./tombstone.js"

/** The longest that a signed URL of S3 can last. */
const MAX_TTL_MS = 7 * 86_400_000
const DIGEST = /^sha256:[0-9a-f]{64}$/

type Opening = Pick<Upload, "filename"> & Declared & Labels & Lifetime
/** `NotAllowed` means that the session has ended, or is not ready for the call. */
export type SessionError = Intake.IntakeError | NotFound | NotAllowed

export const checkDeclared = ({ bytes, digest }: Declared): Effect.Effect<void, InvalidInput> => {
  if (bytes !== undefined && !(Number.isSafeInteger(bytes) && bytes >= 0)) {
    return new InvalidInput({ message: "The size must be a whole number of bytes." })
  }
  if (digest === undefined || DIGEST.test(digest)) return Effect.void
  return new InvalidInput({ message: 'A digest is "sha256:" and 64 lower-case hex digits.' })
}

const ttlOf = ({ ttl = "1 hour" }: Lifetime): Effect.Effect<number, InvalidInput> => {
  const ms = lengthOf(ttl)
  if (ms >= 1000 && ms <= MAX_TTL_MS) return Effect.succeed(Math.ceil(ms))
  return new InvalidInput({ message: 'An upload\'s ttl is a duration from a second to 7 days, such as "1 hour".' })
}

/** With a tenant, it finds only its sessions. */
export const find = Effect.fnUntraced(function* (
  { reader }: Intake.Dependencies,
  id: string,
  tenant?: string
): Effect.fn.Return<Sessions.Session, NotFound | Store.StoreError> {
  const [session] = typeof id === "string" && Text.isClean(id, 100) ? yield* Sessions.read(reader, { id }) : []
  if (session && (tenant === undefined || session.record.tenant === tenant)) return session
  return yield* new NotFound({ message: `There is no upload ${quoted(id)}. It may have expired.` })
})

export const ended = ({ document, expiresAt, reason, record, state }: Sessions.Session): NotAllowed => {
  if (state === "completed") return new NotAllowed({ message: `The upload ${record.id} is already ${document}.` })
  const how = { expired: `expired at ${iso(expiresAt)}`, failed: `failed (${reason})`, aborted: "was aborted" }
  const end = state === "failed" || state === "aborted" ? how[state] : how.expired
  return new NotAllowed({ message: `The upload ${record.id} ${end}. Start another.` })
}

/** A caller's transaction takes only inserts, so inside one the session is left to expire. */
export const closeUnlessJoined = (
  dependencies: Intake.Dependencies,
  { record }: Sessions.Session,
  ending: Sessions.Ending
): Effect.Effect<void, Store.StoreError> =>
  Effect.asVoid(Effect.unlessEffect(Sessions.close(dependencies, record.id, ending), dependencies.store.inTransaction))

/** Gives the time that is left, in milliseconds. */
export const checkOpen = Effect.fnUntraced(function* (
  dependencies: Intake.Dependencies,
  session: Sessions.Session
): Effect.fn.Return<number, NotAllowed | Store.StoreError> {
  if (!Sessions.isOpen(session)) return yield* ended(session)
  const leftMs = session.expiresAt - (yield* dependencies.reader.now)
  if (leftMs > 0) return leftMs
  yield* closeUnlessJoined(dependencies, session, { state: "expired" })
  return yield* ended(session)
})

/** With `content`, the bytes are stored first and the session's time starts once they are. */
export const open = Effect.fnUntraced(function* <E, R>(
  dependencies: Intake.Dependencies,
  request: Opening,
  content?: Upload<E, R>["content"]
): Effect.fn.Return<Sessions.Session, E | Intake.IntakeError, R> {
  const { engine, reader, store } = dependencies
  const { bytes, digest, key, ref, tenant } = request
  yield* Intake.refuseInTransaction(dependencies, "Stage the bytes before it begins.")
  const names = { filename: yield* Intake.nameOf(request), key, ref }
  yield* Effect.all([Intake.checkLabels(request), checkDeclared(request), Intake.checkSize(dependencies, bytes)])
  const ttlMs = yield* ttlOf(request)
  const id = engine.newId()
  const document = `doc_${yield* store.nextNumber}`
  const kept = content && (yield* Intake.keep(dependencies, id, { ...request, content }))
  const createdAt = yield* reader.now
  const body: Sessions.Body = {
    state: kept ? "uploading" : "signed",
    createdAt,
    expiresAt: createdAt + ttlMs,
    document,
    names,
    declared: { bytes, digest },
    received: kept && { digest: kept.digest, bytes: kept.bytes }
  }
  const record = { kind: Sessions.UPLOAD, id, revision: 1, tenant, body }
  // Nobody else has this id, so a conflict is with its own first commit.
  yield* Engine.commitOnce(engine, { record, runs: [] })
  return { ...body, record, used: false }
})

/** Fails before it ends unless it has this size, so that content which was cut short is not stored. */
const ofSize = <E, R>(
  content: Upload<E, R>["content"],
  bytes: number | undefined
): Stream.Stream<Uint8Array, E | InvalidInput, R> => {
  if (bytes === undefined) return streamOf(content)
  const wrong = (): InvalidInput => new InvalidInput({ message: `The content is not the ${bytes} bytes declared.` })
  let seen = 0
  const counted = Stream.tap(streamOf(content), ({ length }) => {
    seen += length
    return seen > bytes ? wrong() : Effect.void
  })
  return Stream.concat(counted, Stream.execute(Effect.suspend(() => (seen < bytes ? wrong() : Effect.void))))
}

/** Changes the session if it is still open, and gives it as it then is. */
const update = (
  dependencies: Intake.Dependencies,
  id: string,
  changes: Partial<Sessions.Body>
): Effect.Effect<Sessions.Session, NotFound | Store.StoreError> =>
  dependencies.engine.transact(() =>
    Effect.map(find(dependencies, id), (session) =>
      Sessions.isOpen(session)
        ? { change: { record: Sessions.rewrite(session, changes), runs: [] }, value: { ...session, ...changes } }
        : { value: session }
    )
  )

export const write = Effect.fnUntraced(function* <E, R>(
  dependencies: Intake.Dependencies,
  session: Sessions.Session,
  { bytes, content }: Pick<Upload<E, R>, "content" | "bytes">
): Effect.fn.Return<Sessions.Session, E | SessionError, R> {
  const { blobs, reader } = dependencies
  const { declared, record } = session
  const { id } = record
  yield* Intake.refuseInTransaction(dependencies, "Write the bytes before it begins.")
  yield* Effect.zipRight(checkOpen(dependencies, session), checkDeclared({ bytes }))
  if (session.state === "signed") yield* update(dependencies, id, { state: "uploading" })
  const sized = { bytes, content: ofSize(content, declared.bytes ?? bytes) }
  const { created, ...received } = yield* Intake.put(dependencies, inputKey(id), sized)
  const after = yield* Effect.catchTag(update(dependencies, id, { received }), "NotFound", () => Effect.void)
  if (after && Sessions.isOpen(after)) {
    // The first writer won. Only a declared digest tells that these bytes were meant to be the same.
    if (created || declared.digest === received.digest) return after
    const message = `The upload ${id} already has its bytes (${received.digest}). Complete it, or start another.`
    return yield* new NotAllowed({ message })
  }
  // It ended meanwhile, and the sweep of its bytes may be over.
  const [view] = yield* reader.runs({ ids: [id] })
  if (view === undefined || isTombstone(view.run)) yield* Effect.ignore(removeInput(blobs, id))
  return yield* ended(after ?? session)
})
