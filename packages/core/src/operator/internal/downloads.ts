/** Serves a document's bytes. */
import * as Effect from "effect/Effect"
import * as Either from "effect/Either"
import * as Schema from "effect/Schema"
import * as Stream from "effect/Stream"
import type * as Blobs from "../../documents/Blobs.js"
import * as Document from "../../documents/Document.js"
import { artifactsOf, checkWhole, choose } from "../../documents/internal/files.js"
import { MANIFEST, PAGES } from "../../documents/internal/groups.js"
import { makeFindPage } from "../../documents/internal/manifest.js"
import * as Rebuilds from "../../documents/internal/rebuilds.js"
import { isDiscarded } from "../../documents/internal/retention.js"
import { INPUT, Input, type StoredArtifact } from "../../documents/internal/stored.js"
import { closedGate } from "../../documents/internal/workflow.js"
import { NotAllowed, NotFound } from "../../engine/index.js"
import type { Client, File } from "../Docflow.js"
import type { Current, Queries } from "./queries.js"

/** A reader of many parts would otherwise have the whole file hashed for each. */
const MAX_CHECKED_FOR_A_PART = 8 * 2 ** 20

const find = (view: Current, wanted: string): Either.Either<StoredArtifact, NotFound | NotAllowed> => {
  const { results, run, subject } = view
  if (wanted !== INPUT) {
    if (isDiscarded(run)) {
      return Either.left(new NotFound({ message: `${subject.id} was cancelled, so its artifacts are not kept.` }))
    }
    const artifacts = artifactsOf(
      Rebuilds.stagesOf(view).map(({ name }) => name),
      results
    )
    return Either.mapLeft(choose(artifacts, wanted), (message) => new NotFound({ message }))
  }
  const { blob, bytes, digest } = Schema.decodeUnknownSync(Input)(run.input)
  const gate = closedGate(run) ?? Rebuilds.closedGate(view)
  if (gate === undefined) return Either.right({ key: blob, digest, bytes })
  const message = `The input of ${subject.id} is not served until it has passed ${gate.name}, which is ${gate.state}.`
  return Either.left(new NotAllowed({ message }))
}

export const makeDownloads = (blobs: Blobs.Service, { current }: Queries): Pick<Client, "file" | "download"> => {
  const findPage = makeFindPage(blobs)
  const findAny = Effect.fnUntraced(function* (view: Current, wanted: string) {
    const [manifest] = artifactsOf([MANIFEST], view.results)
    const isPage = String(wanted).startsWith(`${PAGES}/`)
    if (!isPage || manifest === undefined || isDiscarded(view.run)) return yield* find(view, wanted)
    const message = `That page has no preview. The artifact "${MANIFEST}" lists those that have.`
    return (yield* findPage(manifest, wanted)) ?? (yield* new NotFound({ message }))
  })
  const file: Client["file"] = Effect.fnUntraced(function* (document, wanted) {
    const view = yield* current(document)
    const found = yield* findAny(view, wanted)
    const { bytes, digest, key } = found
    const isInput = wanted === INPUT
    const filename = isInput ? Document.fromRun(view, blobs.pathOf).filename : key.slice(key.lastIndexOf("/") + 1)
    const open: File["open"] = (range) => {
      const isPart = range !== undefined && range.end - range.start + 1 < bytes
      const checked = isPart && bytes > MAX_CHECKED_FOR_A_PART ? Effect.void : checkWhole(blobs, found)
      return Effect.map(checked, () => blobs.read(key, range))
    }
    return { digest, bytes, filename, isInput, open }
  })
  return {
    file,
    download: (document, wanted) => Stream.unwrap(Effect.flatMap(file(document, wanted), ({ open }) => open()))
  }
}
