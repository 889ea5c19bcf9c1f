/** A document's artifacts: finding them in stages' results, choosing one by name, and checking it before it is read. */
import * as Effect from "effect/Effect"
import * as Either from "effect/Either"
import * as Schema from "effect/Schema"
import { type Model, Text } from "../../engine/index.js"
import * as Blobs from "../Blobs.js"
import { quoted } from "./names.js"
import { CustomResult, Described, type StoredArtifact } from "./stored.js"

export type Listed = StoredArtifact & { readonly stage: string; readonly name?: string | undefined }

const isBuiltIn = Schema.is(Described.pick("artifact", "text"))
export const isCustom = Schema.is(CustomResult)

export const artifactsOf = (stages: ReadonlyArray<string>, results: Model.Results): Array<Listed> =>
  stages.flatMap((stage) => {
    const result = results[stage]
    if (isCustom(result)) return result.artifacts.map((artifact) => ({ stage, ...artifact }))
    if (!isBuiltIn(result)) return []
    return [{ stage, ...result.artifact }, ...(result.text ? [{ stage, name: "text", ...result.text }] : [])]
  })

const labelOf = ({ name, stage }: Listed): string => (name === undefined ? stage : `${stage}/${name}`)

/** By key or `<stage>/<name>`; else by a stage, or else a name, that only one has. On the left, a sentence that says what there is. */
export const choose = (artifacts: ReadonlyArray<Listed>, wanted: string): Either.Either<Listed, string> => {
  const [first, second] =
    [
      artifacts.filter((each) => each.key === wanted || labelOf(each) === wanted),
      artifacts.filter(({ stage }) => stage === wanted),
      artifacts.filter(({ name }) => name === wanted)
    ].find(({ length }) => length > 0) ?? []
  if (first && !second) return Either.right(first)
  const known = Text.clean(["input", ...artifacts.map(labelOf)].join(", "), 300)
  return Either.left(`${first ? "More than one" : "No"} artifact goes by ${quoted(wanted)}. Use: ${known}.`)
}

export const checkWhole = (
  blobs: Blobs.Service,
  { digest, key }: StoredArtifact
): Effect.Effect<void, Blobs.BlobError> =>
  Effect.flatMap(blobs.inspect(key), (found) => {
    if (found.digest === digest) return Effect.void
    const message = `The blob ${key} in ${blobs.location} has changed since it was stored. Restore it from a backup.`
    return new Blobs.BlobError({ reason: "blob_damaged", message })
  })
