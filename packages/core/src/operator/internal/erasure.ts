/** Erases a document. One commit forgets it and starts the job that removes the rest, which the caller then tries itself. */
import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import { type Chore, chore, type Trouble } from "../../documents/internal/chore.js"
import { lettersOfDocument } from "../../documents/internal/exportedLetters.js"
import { type Dependencies, refuseInTransaction } from "../../documents/internal/intake.js"
import { eventKey } from "../../documents/internal/notification.js"
import { removalOf, removeRecord } from "../../documents/internal/records.js"
import { foldersOf, removeFolders } from "../../documents/internal/retention.js"
import * as Sessions from "../../documents/internal/sessions.js"
import { DOCUMENT, EVENT } from "../../documents/internal/stored.js"
import { RESWEEP_MS, removeInput } from "../../documents/internal/tombstone.js"
import { type Engine, type Reader, Rules, Snooze, type Store } from "../../engine/index.js"
import * as Audit from "../Audit.js"
import type { Client } from "../Docflow.js"
import type * as Erasure from "../Erasure.js"
import type { Queries } from "./queries.js"

/** The stored runs say what there is to remove. A stopped one can be pruned at any time, so the job names the newest too. */
const MAX_NAMED_RUNS = 200

const Remains = Schema.Struct({
  document: Schema.String,
  runs: Schema.Array(Schema.String),
  folders: Schema.Array(Schema.String)
})
type Remains = typeof Remains.Type

const remainsOf = (document: string, views: ReadonlyArray<Reader.RunView>): Remains => ({
  document,
  runs: views.map(({ run }) => run.id),
  // Without the version, so that the document's own folders go too.
  folders: [...new Set(views.flatMap(({ run }) => foldersOf(run).map((folder) => folder.replace(/\/v\d+$/, ""))))]
})

export const runsOf = (document: string): Reader.RunFilter => ({ subject: { kind: DOCUMENT, ids: [document] } })

/** For a document whose record is gone. False while a worker holds a job of it, and so may still write. */
const finish = Effect.fnUntraced(function* (
  dependencies: Dependencies,
  named: Remains
): Effect.fn.Return<boolean, Trouble> {
  const { blobs, engine, reader } = dependencies
  const { document } = named
  const idle = new Set((yield* reader.runs({ ...runsOf(document), jobless: true })).map(({ run }) => run.id))
  const views = yield* reader.runs(runsOf(document))
  const [record] = yield* reader.records({ kind: DOCUMENT, id: document })
  if (record) {
    // With the same run, a submit whose reply was lost has sent its commit again. With another, it is a new document.
    const resent = named.runs.find((run) => run === record.run)
    return resent === undefined || (yield* eraseDocument(dependencies, document, resent))?.state !== "erasing"
  }
  const found = remainsOf(document, views)
  const runs = [...new Set([...named.runs, ...found.runs])]

  const events = yield* reader.records({ kind: EVENT, keys: runs.map((run) => ({ key: eventKey(run) })) })
  yield* Effect.forEach(events, (event) => removeRecord(dependencies, event))
  yield* removeFolders(blobs, [...named.folders, ...found.folders])
  // A version's input is named after its run.
  yield* Effect.forEach(runs, (run) => removeInput(blobs, run))
  yield* Effect.forEach(views, ({ run }) => engine.remove(run.id))
  yield* blobs.removeAll(lettersOfDocument(document))
  return views.every(({ run }) => idle.has(run.id))
})

export const stillHeld = (): Snooze =>
  new Snooze({ reason: "job_still_held", message: "A worker has yet to let go of a stopped job.", delay: "2 seconds" })

export const erase = (dependencies: Dependencies): Chore<Remains> =>
  chore("erase", {
    args: Remains,
    run: (remains) => Effect.flatMap(finish(dependencies, remains), (done) => (done ? Effect.succeed({}) : stillHeld()))
  })

interface Begun {
  readonly job: string
  readonly remains: Remains
}

/** Undefined if the document is gone already, or if its current run is not `only`. */
const begin = (
  dependencies: Dependencies,
  document: string,
  only: string | undefined
): Effect.Effect<Begun | undefined, Store.StoreError> => {
  const { engine, reader } = dependencies
  const [job, later] = [engine.newId(), engine.newId()]
  const definition = erase(dependencies)
  let begun: Begun | undefined
  return engine.transact(
    Effect.fnUntraced(function* (again): Effect.fn.Return<Engine.Proposal<Begun | undefined>, Store.StoreError> {
      const views = yield* reader.runs(runsOf(document))
      const record = views[0]?.subject
      if (again && (yield* reader.runs({ ids: [later] })).length > 0) return { value: begun }
      if (record === undefined || (only ?? record.run) !== record.run) return { value: undefined }
      // These go first, since a session whose run had gone would seem to be open again.
      const sessions = yield* reader.records({ kind: Sessions.UPLOAD, ids: views.map(({ run }) => run.id) })
      yield* Effect.forEach(sessions, (session) => removeRecord(dependencies, session))

      const open = views.filter(({ run }) => Rules.isOpen(run))
      const stops = yield* Effect.forEach(open, ({ run }) => engine.steer(run, { _tag: "Forget" }))
      const remains = remainsOf(document, [...new Set([...open, ...views])].slice(0, MAX_NAMED_RUNS))
      // The second is for a frozen worker that wakes, and writes before it learns that its lease is lost.
      const seeds = [{ id: job }, { id: later, due: { delayMs: RESWEEP_MS } }]
      const starts = yield* Effect.forEach(seeds, (seed) =>
        Effect.catchTag(engine.begin(definition, remains, seed), "InvalidInput", Effect.die)
      )
      begun = { job, remains }
      const runs = [...stops.flat(), ...starts.map(({ run }) => run)]
      return { change: { ...removalOf(record), runs }, value: begun }
    })
  )
}

/** Undefined if there was nothing to begin. A failing blob store is left to the job. */
export const eraseDocument = Effect.fnUntraced(function* (
  dependencies: Dependencies,
  document: string,
  only?: string
): Effect.fn.Return<Erasure.Erased | undefined, Store.StoreError> {
  const begun = yield* begin(dependencies, document, only)
  if (begun === undefined) return undefined
  const done = yield* Effect.catchTag(finish(dependencies, begun.remains), "BlobError", () => Effect.succeed(false))
  if (!done) return { document, state: "erasing", job: begun.job }
  yield* dependencies.engine.remove(begun.job)
  return { document, state: "erased" }
})

export const makeDelete = (dependencies: Dependencies, { current }: Queries): Client["delete"] =>
  Effect.fnUntraced(function* (name, by) {
    yield* refuseInTransaction(dependencies, "Delete a document after it has ended.")
    const { id, tenant } = (yield* current(name)).subject
    const erased = yield* Audit.around(dependencies.engine, { ...by, action: "delete", target: id, tenant }, (record) =>
      Effect.zipRight(record, eraseDocument(dependencies, id))
    )
    return erased ?? { document: id, state: "erasing" }
  })
