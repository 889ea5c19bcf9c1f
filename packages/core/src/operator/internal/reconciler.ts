/** Finds, and can mend, what only damage to the database or the blob store brings about. */
import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import * as Stream from "effect/Stream"
import { type Chore, chore, type Trouble } from "../../documents/internal/chore.js"
import type { Dependencies } from "../../documents/internal/intake.js"
import type * as Rebuilds from "../../documents/internal/rebuilds.js"
import { Engine, type Event, type Reader, type Store } from "../../engine/index.js"
import type * as Verification from "../Verification.js"
import { makeCurrent } from "./queries.js"
import { makeReprocess } from "./reprocessing.js"
import { documentsOf, examineAll, glance, isHurt } from "./verifying.js"
import { runPages } from "./walks.js"

const JOBLESS: Reader.RunFilter = { states: ["active"], jobless: true }
/** Documents whose blobs one scheduled pass looks for. The next goes on from there. */
const BATCH = 2000
const PLACE = { kind: "reconciler", id: "artifacts" }
const Place = Schema.Struct({ before: Schema.optional(Schema.String) })

/** Active runs that nothing will ever move. */
export const strandedRuns = (reader: Reader.Service): Stream.Stream<string, Store.StoreError> =>
  Stream.map(Stream.flattenIterables(runPages(reader, JOBLESS)), ({ run }) => run.id)

/** The commit requires the revision at which the run had no job, so that rival mends make one set of jobs. */
export const mend = (
  { engine, reader }: Dependencies,
  run: string,
  author: Event.Author
): Effect.Effect<void, Store.StoreError> =>
  engine.transact(
    Effect.fnUntraced(function* (): Effect.fn.Return<Engine.Proposal<void>, Store.StoreError> {
      const [view] = yield* reader.runs({ ...JOBLESS, ids: [run] })
      if (view === undefined) return { value: undefined }
      return { change: { runs: yield* engine.steer(view.run, { _tag: "Mend", ...author }) }, value: undefined }
    })
  )

/** The reports of those among `views` that lack a blob. */
export const losses = (
  dependencies: Dependencies,
  views: Stream.Stream<Rebuilds.View, Store.StoreError>
): Stream.Stream<Verification.Report, Trouble> =>
  Stream.filter(examineAll(dependencies, glance, views), ({ sound }) => !sound)

/** Rebuilds only the stages that have lost an artifact. True if all of them are now on their way. */
export const restore = (
  dependencies: Dependencies,
  { artifacts, document, input }: Verification.Report,
  author: Event.Author
): Effect.Effect<boolean, Trouble> => {
  if (input.condition !== "intact") return Effect.succeed(false)
  const reprocess = makeReprocess(dependencies, { current: makeCurrent(dependencies.reader, undefined) }, undefined)
  const refused = (): Effect.Effect<boolean> => Effect.succeed(false)
  return Effect.forEach(new Set(artifacts.filter(isHurt).map(({ stage }) => stage)), (stage) =>
    reprocess({ document, stage, ...author }).pipe(
      Effect.map(({ skipped, started }) => started > 0 || skipped.underway !== undefined),
      Effect.catchTags({ InvalidInput: refused, NotFound: refused })
    )
  ).pipe(Effect.map((restored) => restored.every(Boolean)))
}

const AUTHOR = { actor: "reconciler" }

export const reconciler = (dependencies: Dependencies): Chore<null> =>
  chore("reconcile", {
    args: Schema.Null,
    single: true,
    run: Effect.fnUntraced(function* () {
      const { engine, reader } = dependencies
      const mended = yield* Stream.runCount(Stream.tap(strandedRuns(reader), (run) => mend(dependencies, run, AUTHOR)))

      const [stored] = yield* reader.records(PLACE)
      const { before } = Schema.decodeUnknownSync(Place)(stored?.body ?? {})
      const views = [...(yield* Stream.runCollect(Stream.take(documentsOf(reader, { before }), BATCH)))]
      const lacking = yield* Stream.runCollect(losses(dependencies, Stream.fromIterable(views)))
      const restored = yield* Effect.filter(lacking, (report) => restore(dependencies, report, AUTHOR))

      const record = { ...PLACE, revision: (stored?.revision ?? 0) + 1, body: { before: views[BATCH - 1]?.run.id } }
      if (record.body.before !== before) yield* Engine.commitOnce(engine, { record, runs: [] })
      return {
        mended,
        documents: views.length,
        rebuilding: restored.length,
        unmended: lacking.length - restored.length
      }
    })
  })
