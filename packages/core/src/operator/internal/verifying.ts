/** Holds a document's blobs against what is on record. */
import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import * as Stream from "effect/Stream"
import type * as Blobs from "../../documents/Blobs.js"
import { artifactsOf } from "../../documents/internal/files.js"
import { MANIFEST, PAGES } from "../../documents/internal/groups.js"
import type { Dependencies } from "../../documents/internal/intake.js"
import { pagesOf } from "../../documents/internal/manifest.js"
import * as Rebuilds from "../../documents/internal/rebuilds.js"
import { retentionOf } from "../../documents/internal/retention.js"
import { DOCUMENT, Input, type StoredArtifact } from "../../documents/internal/stored.js"
import { transformIn } from "../../documents/internal/transforms.js"
import type { Reader, Store } from "../../engine/index.js"
import type { Client } from "../Docflow.js"
import type * as Verification from "../Verification.js"
import type { Queries } from "./queries.js"
import { runPages } from "./walks.js"

/** Documents whose blobs are read at once. */
export const CONCURRENCY = 8

type Finding = Pick<Verification.Checked, "condition" | "found">
export type Check = (blobs: Blobs.Service, blob: StoredArtifact) => Effect.Effect<Finding, Blobs.BlobError>

const orMissing = (look: Effect.Effect<Finding, Blobs.BlobError>): Effect.Effect<Finding, Blobs.BlobError> =>
  Effect.catchIf(
    look,
    ({ reason }) => reason === "blob_missing",
    () => Effect.succeed({ condition: "missing" })
  )

export const rehash: Check = (blobs, { digest, key }) =>
  orMissing(
    Effect.map(blobs.inspect(key), (now) =>
      now.digest === digest ? { condition: "intact" } : { condition: "damaged", found: now.digest }
    )
  )

/** Reads one byte, and so takes any blob that is there for intact. */
export const glance: Check = (blobs, { key }) =>
  orMissing(Effect.as(Stream.runDrain(blobs.read(key, { start: 0, end: 0 })), { condition: "intact" }))

export const isHurt = ({ condition }: Finding): boolean => condition === "missing" || condition === "damaged"

/** The current runs of the documents that match, newest first. */
export const documentsOf = (
  reader: Reader.Service,
  filter: Reader.RunFilter
): Stream.Stream<Rebuilds.View, Store.StoreError> =>
  runPages(reader, { ...filter, subject: { ...filter.subject, kind: DOCUMENT, current: true } }).pipe(
    Stream.mapEffect((page) => Rebuilds.attach(reader, page)),
    Stream.flattenIterables
  )

const lineageOf = (
  view: Rebuilds.View,
  stage: string,
  artifacts: ReadonlyArray<StoredArtifact>
): Array<Omit<Verification.Artifact, keyof Finding>> => {
  const origin = Rebuilds.originOf(view, stage)
  const made = { stage, run: (origin ?? view).run.id, attempt: origin?.stage.attempts ?? 0 }
  return artifacts.map(({ bytes, digest, key }) => ({ ...made, transform: transformIn(key), key, digest, bytes }))
}

/** Checks the artifacts of these stages. Page previews go with the manifest, and are known only while it is whole. */
export const checkArtifacts = Effect.fnUntraced(function* (
  blobs: Blobs.Service,
  check: Check,
  view: Rebuilds.View,
  stages: ReadonlyArray<string>
): Effect.fn.Return<Array<Verification.Artifact>, Blobs.BlobError> {
  const listed = stages.flatMap((stage) => lineageOf(view, stage, artifactsOf([stage], view.results)))
  if (retentionOf(view) !== "kept") return listed.map((artifact) => ({ ...artifact, condition: "removed" }))
  const checkAll = (artifacts: typeof listed): Effect.Effect<Array<Verification.Artifact>, Blobs.BlobError> =>
    Effect.forEach(artifacts, (artifact) =>
      Effect.map((artifact.stage === MANIFEST ? rehash : check)(blobs, artifact), (finding) => ({
        ...artifact,
        ...finding
      }))
    )
  const checked = yield* checkAll(listed)
  const manifest = checked.find(({ condition, stage }) => stage === MANIFEST && condition === "intact")
  return manifest
    ? [...checked, ...(yield* checkAll(lineageOf(view, PAGES, yield* pagesOf(blobs, manifest))))]
    : checked
})

const examine = Effect.fnUntraced(function* (
  blobs: Blobs.Service,
  check: Check,
  view: Rebuilds.View
): Effect.fn.Return<Verification.Report, Blobs.BlobError> {
  const { blob, bytes, digest, document, version } = Schema.decodeUnknownSync(Input)(view.run.input)
  const stored = { key: blob, digest, bytes }
  const input = { ...stored, ...(yield* check(blobs, stored)) }
  const artifacts = yield* checkArtifacts(
    blobs,
    check,
    view,
    Rebuilds.stagesOf(view).map(({ name }) => name)
  )
  const canRebuild = view.run.state === "completed" && !isHurt(input)
  const remedy = canRebuild
    ? `Run "docflow reprocess ${document}".`
    : `Restore it from a backup, or run "docflow replace ${document} <file>".`
  const advised = <A extends Finding>(checked: A): A => (isHurt(checked) ? { ...checked, remedy } : checked)
  const sound = ![input, ...artifacts].some(isHurt)
  return { document, inputVersion: version, sound, input: advised(input), artifacts: artifacts.map(advised) }
})

/** A document may be deleted, replaced or rebuilt after its page was read, so damage is confirmed on a fresh view. */
export const examineAll = <E>(
  { blobs, reader }: Pick<Dependencies, "blobs" | "reader">,
  check: Check,
  views: Stream.Stream<Rebuilds.View, E>
): Stream.Stream<Verification.Report, E | Blobs.BlobError | Store.StoreError> => {
  const confirmed = Effect.fnUntraced(function* (view: Rebuilds.View) {
    const report = yield* examine(blobs, check, view)
    if (report.sound) return [report]
    const fresh = yield* reader.runs({ subject: { kind: DOCUMENT, ids: [report.document], current: true } })
    return yield* Effect.forEach(yield* Rebuilds.attach(reader, fresh), (again) => examine(blobs, check, again))
  })
  return Stream.flattenIterables(Stream.mapEffect(views, confirmed, { concurrency: CONCURRENCY }))
}

export const makeVerification = (
  dependencies: Dependencies,
  { current }: Queries,
  tenant: string | undefined
): Pick<Client, "verify" | "verifyAll"> => ({
  verify: (document) => Effect.flatMap(current(document), (view) => examine(dependencies.blobs, rehash, view)),
  verifyAll: examineAll(dependencies, rehash, documentsOf(dependencies.reader, { tenant }))
})
