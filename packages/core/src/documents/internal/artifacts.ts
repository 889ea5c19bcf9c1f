/** How any stage checks the bytes that it reads, and publishes what it makes. */
import * as Effect from "effect/Effect"
import * as Option from "effect/Option"
import { Discard, type Outcome, Retry, type Workflow } from "../../engine/index.js"
import type * as Blobs from "../Blobs.js"
import type { Input, StoredArtifact } from "./stored.js"

export const blobTrouble = ({ message, reason }: Blobs.BlobError): Retry => new Retry({ reason, message })

const measure = (blobs: Blobs.Service, key: string, path?: string): Effect.Effect<Blobs.BlobInfo, Blobs.BlobError> =>
  Effect.suspend(() => (path !== undefined && blobs.inspectLocal ? blobs.inspectLocal(path) : blobs.inspect(key)))

/** What a stage says, a verdict or an output, stands only if the bytes it read are those that were submitted. */
export const checkInput = (blobs: Blobs.Service, input: Input, localFile?: string): Effect.Effect<void, Outcome> =>
  Effect.flatMap(Effect.mapError(measure(blobs, input.blob, localFile), blobTrouble), ({ digest }) =>
    digest === input.digest
      ? Effect.void
      : new Discard({
          fault: "environment",
          reason: "input_damaged",
          message: `${input.blob} has changed since it was submitted. Restore it and retry, or replace the document.`
        })
  )

/** Reuses the artifact that an earlier attempt left, or else makes and publishes it. The key never names the attempt. */
export const artifactOf = Effect.fnUntraced(function* <R>(
  { blobs }: { readonly blobs: Blobs.Service },
  { input, note }: Pick<Workflow.Context<Input>, "input" | "note">,
  [stage, file]: readonly [stage: string, file: string],
  make: Effect.Effect<Uint8Array, Outcome, R>
): Effect.fn.Return<{ readonly artifact: StoredArtifact; readonly content: Uint8Array | undefined }, Outcome, R> {
  const key = `${stage}/${input.document}/v${input.version}/${file}`
  const found = yield* Effect.mapError(blobs.findArtifact(key, input.digest), blobTrouble)
  const made = Option.isSome(found) ? undefined : yield* make
  const { bytes, created, digest } = made
    ? yield* Effect.mapError(blobs.putArtifact(key, made, input.digest), blobTrouble)
    : { ...Option.getOrThrow(found), created: false }
  yield* note({ artifact: key, artifactReused: !created, outputBytes: bytes })
  return { artifact: { key, digest, bytes }, content: created ? made : undefined }
})
