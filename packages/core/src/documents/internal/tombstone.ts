/**
 * An input's blob is named after the run that is to use it. Its tombstone is another run with that id, so the store
 * lets only one of the two commit, even where the first is still inside a caller's open transaction.
 */
import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import type * as Blobs from "../Blobs.js"
import { type Chore, chore } from "./chore.js"

/** The id's random end spreads the blobs over 256 folders. */
const keyIn = (folder: string, id: string): string => `${folder}/${id.slice(-2)}/${id}`

export const inputKey = (id: string): string => keyIn("input", id)
/** Where a signed URL writes. Its holder can overwrite it, so no document ever points here. */
export const stagingKey = (id: string): string => keyIn("upload", id)

export const removeInput = (blobs: Blobs.Service, id: string): Effect.Effect<void, Blobs.BlobError> =>
  Effect.zipRight(blobs.remove(stagingKey(id)), blobs.remove(inputKey(id)))

/** When it falls due it sweeps again, for a writer that was late. It is kept, since a frozen submit may wake at any time. */
export const tombstone = (blobs: Blobs.Service): Chore<null> =>
  chore("tombstone", {
    args: Schema.Null,
    retain: "forever",
    run: (_, { run }) => Effect.as(removeInput(blobs, run), {})
  })
