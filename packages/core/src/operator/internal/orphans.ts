/** Finds the blobs that nothing points to, or ever will. A key that docflow would not have made is never one. */
import * as Arr from "effect/Array"
import * as Effect from "effect/Effect"
import * as Stream from "effect/Stream"
import type * as Blobs from "../../documents/Blobs.js"
import type { Trouble } from "../../documents/internal/chore.js"
import { artifactsOf } from "../../documents/internal/files.js"
import { MANIFEST, PAGES } from "../../documents/internal/groups.js"
import type { Dependencies } from "../../documents/internal/intake.js"
import { type FindPage, makeFindPage } from "../../documents/internal/manifest.js"
import { amended, bodyOf, inputOf, isBeingSwept, isDiscarded, isPurged } from "../../documents/internal/retention.js"
import { UPLOAD } from "../../documents/internal/sessions.js"
import { DOCUMENT, type StoredArtifact } from "../../documents/internal/stored.js"
import { bury, inputKey, isTombstone, stagingKey } from "../../documents/internal/tombstone.js"
import { type Engine, type Reader, Rules, type Store } from "../../engine/index.js"
import type * as Cleanup from "../Cleanup.js"
import { runsOf } from "./erasure.js"
import type { Finding, Findings } from "./findings.js"
import { PAGE } from "./walks.js"

export const DEFAULT_MIN_AGE_MS = 3_600_000
/** How long the removal of one file may keep rebuilds of its document from starting, if its process dies. */
const SWEEP_MS = 600_000

/** `<stage>/<document>/v<version>/...` */
const ARTIFACT = /^[^/]+\/(doc_\d+)\/v(\d+)\/./

type Views = ReadonlyArray<Reader.RunView>

const documentOf = (key: string): string => ARTIFACT.exec(key)?.[1] ?? ""
const idOf = (key: string): string => key.slice(key.lastIndexOf("/") + 1)
const isInput = (key: string): boolean => key === inputKey(idOf(key)) || key === stagingKey(idOf(key))

/** An upload session's bytes are left to the session. Others are needed by the run of that name, which is yet to commit if absent. */
const orphanInputs = Effect.fnUntraced(function* (
  dependencies: Dependencies,
  listed: ReadonlyArray<Blobs.Listed>
): Effect.fn.Return<Array<Finding>, Store.StoreError> {
  const { blobs, reader } = dependencies
  if (listed.length === 0) return []
  const ids = listed.map(({ key }) => idOf(key))
  const sessions = new Set((yield* reader.records({ kind: UPLOAD, ids })).map(({ id }) => id))
  const views = new Map((yield* reader.runs({ ids })).map((view) => [view.run.id, view]))
  return listed.flatMap(({ bytes, key }): Array<Finding> => {
    const id = idOf(key)
    const view = views.get(id)
    if (sessions.has(id) || (view && key === inputKey(id) && !isTombstone(view.run) && !isPurged(view))) return []
    const doomed = view ? Effect.succeed(true) : Effect.map(bury(dependencies, id), (how) => how === "buried")
    const remove = Effect.tap(doomed, (isDoomed) => (isDoomed ? blobs.remove(key) : Effect.void))
    return [{ kind: "orphan_input", target: key, bytes, remove }]
  })
})

/** `all` are the runs of the key's document. Undefined if the key is in use, or an attempt may yet commit it. */
const verdictOn = (key: string, all: Views, findPage: FindPage): Effect.Effect<Cleanup.Kind | undefined> => {
  const version = Number(ARTIFACT.exec(key)?.[2])
  const views = all.filter(({ run }) => inputOf(run)?.version === version)
  if (views.some(({ run }) => Rules.isOpen(run))) return Effect.succeed(undefined)
  if (views.some(({ run }) => isDiscarded(run))) return Effect.succeed("cancelled_artifact")
  const named = views.flatMap((view) => (isPurged(view) ? [] : artifactsOf(Object.keys(view.results), view.results)))
  if (named.some((artifact) => artifact.key === key)) return Effect.succeed(undefined)
  const manifests = key.startsWith(`${PAGES}/`) ? named.filter(({ stage }) => stage === MANIFEST) : []
  // A manifest that cannot be read may list anything.
  const lists = (manifest: StoredArtifact): Effect.Effect<boolean> =>
    Effect.match(findPage(manifest, key), { onSuccess: Boolean, onFailure: () => true })
  return Effect.map(Effect.exists(manifests, lists), (isListed) => (isListed ? undefined : "orphan_artifact"))
}

/** A rebuild could reuse the file, so the document's record keeps any from starting while it is removed. */
const removeArtifact = Effect.fnUntraced(function* (
  { blobs, engine, reader }: Dependencies,
  key: string,
  findPage: FindPage
): Effect.fn.Return<boolean, Trouble> {
  const document = documentOf(key)
  const now = yield* reader.now
  let sweptUntil = now + SWEEP_MS
  let shared = false
  const doomed = yield* engine.transact(
    Effect.fnUntraced(function* (): Effect.fn.Return<Engine.Proposal<boolean>, Store.StoreError> {
      const views = yield* reader.runs(runsOf(document))
      const [value, record] = [(yield* verdictOn(key, views, findPage)) !== undefined, views[0]?.subject]
      shared = record !== undefined && isBeingSwept(record, now)
      // It must differ from the other pass's, which that pass would lift.
      sweptUntil = Math.max(sweptUntil, ((record && bodyOf(record).sweptUntil) ?? 0) + 1)
      return value && record ? { change: { record: amended(record, { sweptUntil }), runs: [] }, value } : { value }
    })
  )
  if (!doomed) return false
  yield* blobs.remove(key)
  // Another pass may still need the mark, so it is left to run out.
  if (shared) return true
  return yield* engine.transact(() =>
    Effect.map(
      reader.records({ kind: DOCUMENT, id: document }),
      ([record]): Engine.Proposal<boolean> =>
        record && bodyOf(record).sweptUntil === sweptUntil
          ? { change: { record: amended(record, { sweptUntil: undefined }), runs: [] }, value: true }
          : { value: true }
    )
  )
})

/** The runs are read after the files were listed, so any attempt that made one is seen. */
const orphanArtifacts = Effect.fnUntraced(function* (
  dependencies: Dependencies,
  listed: ReadonlyArray<Blobs.Listed>
): Effect.fn.Return<Array<Finding>, Store.StoreError> {
  if (listed.length === 0) return []
  const ids = [...new Set(listed.map(({ key }) => documentOf(key)))]
  const views = yield* dependencies.reader.runs({ subject: { kind: DOCUMENT, ids } })
  const byDocument = Arr.groupBy(views, ({ run }) => run.subject?.id ?? "")
  const findPage = makeFindPage(dependencies.blobs)
  const findings: Array<Finding> = []
  for (const { bytes, key } of listed) {
    const kind = yield* verdictOn(key, byDocument[documentOf(key)] ?? [], findPage)
    if (kind) findings.push({ kind, target: key, bytes, remove: removeArtifact(dependencies, key, findPage) })
  }
  return findings
})

/** Changes nothing until a finding's `remove` is run. An input that is younger than `minAgeMs` is left to its submit. */
export const findOrphans = (dependencies: Dependencies, minAgeMs: number = DEFAULT_MIN_AGE_MS): Findings =>
  Stream.flatMap(dependencies.reader.now, (now) =>
    Stream.mapConcatEffect(Stream.grouped(dependencies.blobs.list(""), PAGE), (chunk) => {
      const listed = [...chunk]
      const inputs = listed.filter(({ key, modifiedAt }) => isInput(key) && modifiedAt <= now - minAgeMs)
      const artifacts = listed.filter(({ key }) => ARTIFACT.test(key))
      return Effect.map(
        Effect.all([orphanInputs(dependencies, inputs), orphanArtifacts(dependencies, artifacts)]),
        Arr.flatten
      )
    })
  )
