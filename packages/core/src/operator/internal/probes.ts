/** Tries the blob store and the converter on samples of docflow's own. */
import * as Effect from "effect/Effect"
import * as Either from "effect/Either"
import * as Encoding from "effect/Encoding"
import * as Stream from "effect/Stream"
import type * as Blobs from "../../documents/Blobs.js"
import type * as Converter from "../../documents/Converter.js"
import { checkWhole } from "../../documents/internal/files.js"
import type { Dependencies } from "../../documents/internal/intake.js"

/** One blank page. */
const PDF = new TextEncoder().encode(`%PDF-1.4
1 0 obj<</Type/Catalog/Pages 2 0 R>>endobj
2 0 obj<</Type/Pages/Kids[3 0 R]/Count 1>>endobj
3 0 obj<</Type/Page/Parent 2 0 R/MediaBox[0 0 200 9]>>endobj
trailer<</Root 1 0 R/Size 4>>
%%EOF
`)
/** White, 6 by 8 pixels. */
const PNG = Either.getOrThrow(
  Encoding.decodeBase64(
    "iVBORw0KGgoAAAANSUhEUgAAAAYAAAAICAIAAABVpBlvAAAACXBIWXMAAAPoAAAD6AG1e1JrAAAAD0lEQVQImWP4jwEYBoMQAJhOj3GyJeZJAAAAAElFTkSuQmCC"
  )
)

const withBlob = <E>(
  { blobs, engine }: Dependencies,
  content: Uint8Array,
  use: (blob: Blobs.BlobInfo & { readonly key: string }) => Effect.Effect<unknown, E>
): Effect.Effect<void, E | Blobs.BlobError> =>
  Effect.suspend(() => {
    const key = `probe/${engine.newId()}`
    return Effect.flatMap(blobs.put(key, Stream.succeed(content)), (info) => use({ key, ...info })).pipe(
      Effect.onError(() => Effect.ignore(blobs.remove(key))),
      Effect.zipRight(blobs.remove(key))
    )
  })

/** Writes a blob, reads it back and removes it. */
export const probeBlobs = (dependencies: Dependencies): Effect.Effect<void, Blobs.BlobError> =>
  withBlob(dependencies, PDF, (blob) => checkWhole(dependencies.blobs, blob))

/** An application's converter need not take either type. */
export const probeConverter = (
  dependencies: Dependencies,
  converter: Converter.Service
): Effect.Effect<void, Blobs.BlobError | Converter.ConverterError> => {
  const render = Effect.fnUntraced(function* (key: string, bytes: number) {
    const source = { path: yield* dependencies.blobs.localFile(key), bytes }
    yield* converter.preview({ ...source, ...(yield* converter.validate(source)) })
  }, Effect.scoped)
  return Effect.forEach(
    [PDF, PNG],
    (sample) =>
      withBlob(dependencies, sample, ({ bytes, key }) =>
        Effect.catchAll(render(key, bytes), (error) =>
          error.reason === "unsupported_type" ? Effect.void : Effect.fail(error)
        )
      ),
    { discard: true }
  )
}
