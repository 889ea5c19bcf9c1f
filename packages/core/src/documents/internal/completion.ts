/** Turns an upload session into a document. */
import * as Effect from "effect/Effect"
import * as Either from "effect/Either"
import { InvalidInput, NotAllowed } from "../../engine/index.js"
import type { BlobInfo } from "../Blobs.js"
import type { KeyConflict } from "../Errors.js"
import * as Previews from "../Previews.js"
import type { Declared, Labels } from "../Upload.js"
import * as Intake from "./intake.js"
import { bodyOf } from "./retention.js"
import * as Sessions from "./sessions.js"
import { DOCUMENT } from "./stored.js"
import { inputKey, stagingKey } from "./tombstone.js"
import { checkDeclared, checkOpen, closeUnlessJoined, ended, find, type SessionError } from "./uploading.js"

type Completing = Effect.fn.Return<Intake.Accepted, SessionError | KeyConflict>

const isMissing = (error: Intake.IntakeError): boolean => error._tag === "BlobError" && error.reason === "blob_missing"

/** What is at the input's key, which nobody can change. Bytes that came by a signed URL are copied there first. */
const seal = (
  dependencies: Intake.Dependencies,
  { received, record: { id } }: Sessions.Session
): Effect.Effect<BlobInfo, SessionError> => {
  const { blobs } = dependencies
  if (received) return Effect.succeed(received)
  return Intake.put(dependencies, inputKey(id), { content: blobs.read(stagingKey(id)) }).pipe(
    // A write or a rival completion has put them there, and has not said so yet.
    Effect.catchIf(isMissing, () => blobs.inspect(inputKey(id))),
    Effect.catchIf(isMissing, () => new NotAllowed({ message: `The upload ${id} has no bytes yet.` }))
  )
}

/** Bytes that are too large, or are not those declared, fail the session. */
const verify = Effect.fnUntraced(function* (
  dependencies: Intake.Dependencies,
  session: Sessions.Session,
  given: Declared
): Effect.fn.Return<BlobInfo, SessionError> {
  const fail = (reason: string): Effect.Effect<void, SessionError> =>
    closeUnlessJoined(dependencies, session, { state: "failed", reason })
  const { bytes, digest } = yield* Effect.tapErrorTag(seal(dependencies, session), "TooLarge", () => fail("too_large"))
  const claims = [session.declared, given]
  const sizeAgrees = claims.every((claim) => (claim.bytes ?? bytes) === bytes)
  if (sizeAgrees && claims.every((claim) => (claim.digest ?? digest) === digest)) return { digest, bytes }
  yield* fail(sizeAgrees ? "digest_mismatch" : "size_mismatch")
  const message = `The upload (${bytes} bytes, ${digest}) is not what was declared. Start another.`
  return yield* new InvalidInput({ message })
})

/** The answer for a session that has ended, by this call (which `nonce` names) or by another. */
const conclude = Effect.fnUntraced(function* (
  dependencies: Intake.Dependencies,
  session: Sessions.Session,
  labels: Labels,
  nonce?: string
): Completing {
  if (session.state !== "completed") return yield* ended(session)
  const { document, record, used } = session
  const [made] = yield* dependencies.reader.records({ kind: DOCUMENT, id: document })
  if (made === undefined) return yield* new NotAllowed({ message: `The upload became ${document}, which was deleted.` })
  const { completion, firstDigest } = bodyOf(made)
  if (!used || made.key === labels.key) return { document, created: nonce !== undefined && completion === nonce }
  const holder = yield* Intake.holderOf(dependencies, labels)
  if (holder) return yield* Intake.duplicateOf(holder, firstDigest)
  const message = `The upload ${record.id} is already ${document}, under another key. Upload again for a second document.`
  return yield* new InvalidInput({ message })
})

/** Where the key already has these bytes, it gives that document and leaves the session open. */
export const submit = Effect.fnUntraced(function* (
  dependencies: Intake.Dependencies,
  session: Sessions.Session,
  given: Declared & Labels & Previews.Settings
): Completing {
  const { blobs, engine, store } = dependencies
  const { document, names, record } = session
  const labels = {
    ...Previews.merge(given),
    tenant: record.tenant,
    key: given.key ?? names?.key,
    ref: given.ref ?? names?.ref
  }
  yield* Effect.zipRight(Intake.checkLabels(labels), checkDeclared(given))
  if (names === undefined || !Sessions.isOpen(session)) return yield* conclude(dependencies, session, labels)
  yield* checkOpen(dependencies, session)

  const completion = engine.newId()
  const info = yield* verify(dependencies, session, given)
  const offer = {
    ...info,
    blob: inputKey(record.id),
    document,
    filename: names.filename,
    completion,
    session: { kind: record.kind, id: record.id }
  }
  const outcome = yield* Effect.either(Intake.accept(dependencies, record.id, offer, labels, Effect.void))
  // An error may have aborted a caller's transaction, in which nothing more can be read.
  if (Either.isLeft(outcome) && (yield* store.inTransaction)) return yield* outcome
  // A rival completion or a sweep may have got in first, whatever this call was told.
  const after = yield* find(dependencies, record.id)
  if (Sessions.isOpen(after)) return yield* outcome
  if (after.used && session.received === undefined) yield* Effect.ignore(blobs.remove(stagingKey(record.id)))
  return yield* conclude(dependencies, after, labels, completion)
})
