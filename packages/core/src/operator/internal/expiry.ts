/** Finds what the retention policy gives up, and runs it daily. */
import * as Effect from "effect/Effect"
import { sumAll } from "effect/Number"
import * as Schema from "effect/Schema"
import * as Stream from "effect/Stream"
import { type Chore, chore, type Trouble } from "../../documents/internal/chore.js"
import { discard } from "../../documents/internal/discard.js"
import { artifactsOf } from "../../documents/internal/files.js"
import type { Dependencies } from "../../documents/internal/intake.js"
import {
  amended,
  bodyOf,
  foldersOf,
  inputOf,
  isDiscarded,
  removeFolders,
  retentionOf
} from "../../documents/internal/retention.js"
import { DOCUMENT } from "../../documents/internal/stored.js"
import { type Engine, type Reader, Rules, type Store } from "../../engine/index.js"
import * as Audit from "../Audit.js"
import * as Retention from "../Retention.js"
import { eraseDocument, runsOf } from "./erasure.js"
import { carryOut, countsOf, type Finding, type Findings } from "./findings.js"
import { recordPages, runPages } from "./walks.js"

/** For so long, the daily pass sweeps a cancelled version again: an attempt may have published after the first sweep. */
const RESWEEP_FOR_MS = 7 * 86_400_000

type Views = ReadonlyArray<Reader.RunView>

const versionOf = ({ run }: Reader.RunView): number => inputOf(run)?.version ?? 0

const bytesOf = (views: Views): number => {
  const sizes = views.flatMap((view) => {
    const input = inputOf(view.run)
    const kept = retentionOf(view) === "removed" ? [] : artifactsOf(Object.keys(view.results), view.results)
    return input ? [{ key: input.blob, bytes: input.bytes }, ...kept] : []
  })
  return sumAll(new Map(sizes.map(({ bytes, key }) => [key, bytes])).values())
}

/** A failed document is an open dead letter, and stays. */
const expiredDocuments = (dependencies: Dependencies, cutoff: number): Findings =>
  runPages(dependencies.reader, {
    subject: { kind: DOCUMENT, current: true },
    states: ["completed", "rejected", "cancelled"],
    changedBefore: cutoff + 1
  }).pipe(
    Stream.flattenIterables,
    Stream.map((view): Finding => {
      const { id, subject } = view.run
      const target = subject?.id ?? ""
      const remove = Effect.map(eraseDocument(dependencies, target, id), Boolean)
      return { kind: "expired_document", target, bytes: bytesOf([view]), remove }
    })
  )

/** Commits the tombstone, which stops any rebuild of those versions, and only then removes their files. */
const retire = Effect.fnUntraced(function* (
  { blobs, engine, reader }: Dependencies,
  document: string,
  upTo: number
): Effect.fn.Return<boolean, Trouble> {
  const mark = (field: "retiredUpTo" | "purgedUpTo"): Effect.Effect<Views, Store.StoreError> =>
    engine.transact(
      Effect.fnUntraced(function* (): Effect.fn.Return<Engine.Proposal<Views>, Store.StoreError> {
        const value = (yield* reader.runs(runsOf(document))).filter(
          (view) => versionOf(view) > 0 && versionOf(view) <= upTo
        )
        const record = value[0]?.subject
        if (record === undefined || (bodyOf(record)[field] ?? 0) >= upTo) return { value }
        const stops = yield* Effect.forEach(
          value.filter(({ run }) => Rules.isOpen(run)),
          ({ run }) => engine.steer(run, { _tag: "Cancel", reason: "version_removed" })
        )
        return { change: { record: amended(record, { [field]: upTo }), runs: stops.flat() }, value }
      })
    )
  const runs = (yield* mark("retiredUpTo")).map(({ run }) => run)
  yield* removeFolders(blobs, runs.flatMap(foldersOf))
  yield* Effect.forEach(new Set(runs.flatMap((run) => inputOf(run)?.blob ?? [])), blobs.remove)
  return (yield* mark("purgedUpTo")).length > 0
})

/** A version was replaced when the next one began. One whose removal was cut short is found again. */
const replacedVersions = (dependencies: Dependencies, cutoff: number): Findings =>
  recordPages(dependencies.reader, { kind: DOCUMENT }).pipe(
    Stream.flattenIterables,
    Stream.filter((record) => bodyOf(record).latestDigest !== undefined),
    Stream.mapConcatEffect((record) =>
      Effect.map(dependencies.reader.runs(runsOf(record.id)), (views): Array<Finding> => {
        const { purgedUpTo = 0, retiredUpTo = 0 } = bodyOf(record)
        const upTo = views.reduce(
          (most, view) => (view.createdAt <= cutoff ? Math.max(most, versionOf(view) - 1) : most),
          retiredUpTo
        )
        if (upTo <= purgedUpTo) return []
        const bytes = bytesOf(views.filter((view) => versionOf(view) > purgedUpTo && versionOf(view) <= upTo))
        return [{ kind: "replaced_version", target: record.id, bytes, remove: retire(dependencies, record.id, upTo) }]
      })
    )
  )

export const expired = (
  dependencies: Dependencies,
  { documentsMs, replacedMs }: Retention.Policy,
  now: number
): Findings =>
  Stream.concat(
    documentsMs === undefined ? Stream.empty : expiredDocuments(dependencies, Math.max(now - documentsMs, -1)),
    replacedMs === undefined ? Stream.empty : replacedVersions(dependencies, now - replacedMs)
  )

const resweep = (dependencies: Dependencies, now: number): Effect.Effect<void, Trouble> =>
  runPages(dependencies.reader, {
    subject: { kind: DOCUMENT },
    states: ["cancelled"],
    changedFrom: Math.max(now - RESWEEP_FOR_MS, 0)
  }).pipe(
    Stream.flattenIterables,
    Stream.filter(({ run }) => isDiscarded(run)),
    Stream.runForEach(({ run }) => discard(dependencies, { run: run.id, state: "cancelled" }))
  )

export const applyRetention = (dependencies: Dependencies): Chore<null> =>
  chore("retention", {
    args: Schema.Null,
    single: true,
    run: Effect.fnUntraced(function* () {
      const { engine, reader } = dependencies
      const [policy, now] = yield* Effect.all([Retention.make(engine, reader).get, reader.now])
      const report = yield* Audit.around(
        engine,
        { action: "retention", actor: "docflow" },
        (begin) =>
          carryOut(
            Stream.tap(expired(dependencies, policy, now), () => begin),
            true
          ),
        ({ totals }) => countsOf(totals)
      )
      yield* resweep(dependencies, now)
      return { ...countsOf(report.totals), errors: report.errors }
    })
  })
