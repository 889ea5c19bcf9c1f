/** Serves a document's bytes. */
import * as Effect from "effect/Effect"
import * as Either from "effect/Either"
import * as Schema from "effect/Schema"
import * as Stream from "effect/Stream"
import type * as Blobs from "../../documents/Blobs.js"
import { artifactsOf, checkWhole, choose } from "../../documents/internal/files.js"
import { INPUT, Input, type StoredArtifact } from "../../documents/internal/stored.js"
import { closedGate } from "../../documents/internal/workflow.js"
import { NotAllowed, NotFound } from "../../engine/index.js"
import type { Client } from "../Docflow.js"
import type { Current, Queries } from "./queries.js"

const find = (
  { results, run, subject }: Current,
  wanted: string
): Either.Either<StoredArtifact, NotFound | NotAllowed> => {
  if (wanted !== INPUT) {
    const artifacts = artifactsOf(
      run.stages.map(({ name }) => name),
      results
    )
    return Either.mapLeft(choose(artifacts, wanted), (message) => new NotFound({ message }))
  }
  const { blob, bytes, digest } = Schema.decodeUnknownSync(Input)(run.input)
  const gate = closedGate(run)
  if (gate === undefined) return Either.right({ key: blob, digest, bytes })
  const message = `The input of ${subject.id} is not served until it has passed ${gate.name}, which is ${gate.state}.`
  return Either.left(new NotAllowed({ message }))
}

export const makeDownloads = (blobs: Blobs.Service, { current }: Queries): Pick<Client, "file" | "download"> => {
  const file: Client["file"] = Effect.fnUntraced(function* (document, wanted) {
    const found = yield* find(yield* current(document), wanted)
    yield* checkWhole(blobs, found)
    return { digest: found.digest, bytes: found.bytes, content: blobs.read(found.key) }
  })
  return { file, download: (document, wanted) => Stream.flatMap(file(document, wanted), ({ content }) => content) }
}
