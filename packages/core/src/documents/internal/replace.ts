/** Starts the next input version of a document. */
import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import { type Engine, type Event, type Model, type NotFound, type Store, Text } from "../../engine/index.js"
import * as Previews from "../Previews.js"
import type { Upload } from "../Upload.js"
import { stagesFor } from "./groups.js"
import { type Dependencies, hasCommitted, type IntakeError, keep, nameOf, refuseInTransaction } from "./intake.js"
import * as Rebuilds from "./rebuilds.js"
import { bodyOf } from "./retention.js"
import { type DocumentBody, Input, REPLACED } from "./stored.js"

const MAX_FORMER_NAMES = 20

const renamed = (body: DocumentBody, filename: string, upTo: number): DocumentBody => {
  if (filename === body.filename) return body
  const formerNames = [...(body.formerNames ?? []), { filename: body.filename, upTo }].slice(-MAX_FORMER_NAMES)
  return { ...body, filename, formerNames }
}

/** Cancels the current run and starts the next version's in one commit. `find` reads a document afresh. */
export const replace = Effect.fnUntraced(function* <E, R>(
  dependencies: Dependencies,
  find: (
    document: string
  ) => Effect.Effect<Rebuilds.View & { readonly subject: Model.StoredRecord }, NotFound | Store.StoreError>,
  document: string,
  upload: Upload<E, R> & Previews.Settings & Event.Author
): Effect.fn.Return<string, E | NotFound | IntakeError, R> {
  const { blobs, engine, workflow } = dependencies
  yield* refuseInTransaction(dependencies, "Replace a document after it has ended.")
  yield* Previews.check(upload)
  const { id } = (yield* find(document)).subject
  const { actor, message } = upload
  const filename = yield* nameOf(upload)
  const run = engine.newId()
  const kept = yield* keep(dependencies, run, upload)
  yield* engine.transact(
    Effect.fnUntraced(function* (again): Effect.fn.Return<Engine.Proposal<void>, NotFound | IntakeError> {
      // An erasure that came meanwhile did not know of these bytes.
      const view = yield* Effect.tapErrorTag(find(id), "NotFound", () => Effect.ignore(blobs.remove(kept.blob)))
      const { run: old, subject: stored } = view
      // Asked second: a first commit that lands after this read fails the next one's preconditions.
      if (again && (yield* hasCommitted(dependencies, run))) return { value: undefined }
      const before = Schema.decodeUnknownSync(Input)(Rebuilds.settingRun(view).input)
      const settings = Previews.merge(upload, dependencies.settings, before.settings)
      const input: Input = { ...before, version: before.version + 1, ...kept, settings, rebuild: undefined }
      const stop = yield* engine.steer(old, { _tag: "Cancel", reason: REPLACED, actor, message })
      const stopRebuild = yield* Rebuilds.stop(engine, view, REPLACED, { actor, message })
      const next = yield* engine.begin(workflow, input, {
        id: run,
        tenant: old.tenant,
        subject: old.subject,
        include: stagesFor(input)
      })
      const body = {
        ...renamed(bodyOf(stored), filename, before.version),
        latestDigest: kept.digest,
        rebuilds: undefined
      }
      const record = { ...stored, revision: stored.revision + 1, run, label: Text.fold(filename), body }
      return { change: { guard: next.guard, record, runs: [...stop, ...stopRebuild, next.run] }, value: undefined }
    })
  )
  return id
})
