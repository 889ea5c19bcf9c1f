/** The calls on upload sessions. Staged bytes are a session that was opened with its content. */
import * as Effect from "effect/Effect"
import type { KeyConflict } from "../../documents/Errors.js"
import * as Completion from "../../documents/internal/completion.js"
import * as Intake from "../../documents/internal/intake.js"
import * as Sessions from "../../documents/internal/sessions.js"
import { iso } from "../../documents/internal/time.js"
import { removeInput, stagingKey } from "../../documents/internal/tombstone.js"
import * as Uploading from "../../documents/internal/uploading.js"
import * as Previews from "../../documents/Previews.js"
import type { Lifetime, Staged, StagedSubmission, Submission, Upload } from "../../documents/Upload.js"
import { InvalidInput, NotAllowed } from "../../engine/index.js"
import * as Audit from "../Audit.js"
import type { Submitted } from "../Docflow.js"
import type * as Uploads from "../Uploads.js"

const viewOf = (session: Sessions.Session): Uploads.Session => {
  const { declared, names, reason, received, record, state } = session
  return {
    id: record.id,
    state,
    reason,
    tenant: record.tenant,
    ...names,
    ...declared,
    received,
    document: state === "completed" ? session.document : undefined,
    createdAt: iso(session.createdAt),
    expiresAt: iso(session.expiresAt)
  }
}

export const stage = Effect.fnUntraced(function* <E, R>(
  dependencies: Intake.Dependencies,
  { bytes, content, digest, filename, tenant, ttl }: Upload<E, R> & Pick<Submission, "tenant"> & Lifetime
): Effect.fn.Return<Staged, E | Intake.IntakeError, R> {
  const { names, received, record } = yield* Uploading.open(
    dependencies,
    { bytes, digest, filename, tenant, ttl },
    content
  )
  if (names && received) return { id: record.id, filename: names.filename, ...received }
  return yield* new InvalidInput({ message: "The content is missing." })
})

export const submitStaged = (
  dependencies: Intake.Dependencies,
  { key, ref, staged, tenant, ...given }: StagedSubmission
): Effect.Effect<Intake.Accepted, Intake.IntakeError | KeyConflict> => {
  const unknown = (): InvalidInput =>
    new InvalidInput({ message: "Nothing is staged with that id for this tenant. It may have expired." })
  return Uploading.find(dependencies, staged?.id).pipe(
    Effect.filterOrFail(({ record }) => record.tenant === tenant, unknown),
    Effect.flatMap((session) => Completion.submit(dependencies, session, { key, ref, ...Previews.merge(given) })),
    Effect.catchTags({ NotFound: unknown, NotAllowed: ({ message }) => new InvalidInput({ message }) })
  )
}

/** With a tenant, they open sessions for it and find only its own. */
export const makeUploads = (
  dependencies: Intake.Dependencies,
  tenant: string | undefined,
  present: (accepted: Intake.Accepted) => Effect.Effect<Submitted, Uploads.SessionError>
): Uploads.Client => {
  const { blobs, engine } = dependencies
  const find = (id: string): ReturnType<typeof Uploading.find> => Uploading.find(dependencies, id, tenant)
  /** The bytes go at once if they can. The scheduled jobs see to it otherwise. */
  const discard = Effect.fnUntraced(function* (id: string, ending: Sessions.Ending) {
    const outcome = yield* Sessions.close(dependencies, id, ending)
    if (outcome === "closed") yield* Effect.ignore(removeInput(blobs, id))
    return outcome
  })
  const abort = Effect.fnUntraced(function* (id: string) {
    const outcome = yield* discard(id, { state: "aborted" })
    if (outcome === "busy") return yield* new NotAllowed({ message: `The upload ${id} is being completed.` })
    const after = yield* find(id)
    return after.state === "completed" ? yield* Uploading.ended(after) : viewOf(after)
  })
  return {
    show: (id) => Effect.map(find(id), viewOf),
    create: (request) =>
      Effect.map(Uploading.open<never, never>(dependencies, { ...request, tenant: tenant ?? request.tenant }), viewOf),
    write: (id, upload) =>
      Effect.flatMap(find(id), (session) => Effect.map(Uploading.write(dependencies, session, upload), viewOf)),
    sign: Effect.fnUntraced(function* (id) {
      const session = yield* find(id)
      const expiresIn = yield* Uploading.checkOpen(dependencies, session)
      return blobs.signUpload && (yield* blobs.signUpload(stagingKey(id), { expiresIn, bytes: session.declared.bytes }))
    }),
    complete: Effect.fnUntraced(function* (id, completion = {}) {
      const accepted = yield* Completion.submit(dependencies, yield* find(id), completion)
      if (!(accepted.created || (yield* dependencies.store.inTransaction))) {
        yield* discard(id, { state: "completed", document: accepted.document })
      }
      return yield* present(accepted)
    }),
    abort: Effect.fnUntraced(function* (id, author) {
      yield* Intake.refuseInTransaction(dependencies, "Abort an upload after it has ended.")
      const before = yield* find(id)
      const deed = { ...author, action: "upload abort", target: id, tenant: before.record.tenant }
      const isAudited = author?.actor !== undefined && Sessions.isOpen(before)
      return yield* Audit.around(engine, deed, (begin) => Effect.zipRight(isAudited ? begin : Effect.void, abort(id)))
    })
  }
}
