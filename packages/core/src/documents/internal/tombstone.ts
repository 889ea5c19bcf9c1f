/**
 * An input's blob is named after the run that is to use it. Its tombstone is another run with that id, so the store
 * lets only one of the two commit, even where the first is still inside a caller's open transaction.
 */
import * as Effect from "effect/Effect"
import * as Either from "effect/Either"
import * as Schema from "effect/Schema"
import * as Struct from "effect/Struct"
import type { Change, Model, Store } from "../../engine/index.js"
import type * as Blobs from "../Blobs.js"
import { type Chore, chore, jobName } from "./chore.js"
import type { Dependencies } from "./intake.js"

/**
 * A frozen submit may wake at any time, and only its tombstone would tell it. A completion also finds that its session
 * is gone, so an upload's tombstone need not last.
 */
const RETAIN = { tombstone: "forever", "upload-tombstone": "30 days" } as const
type Name = keyof typeof RETAIN
const NAMES = Struct.keys(RETAIN)

export const TOMBSTONES: ReadonlyArray<string> = NAMES.map(jobName)

/** The id's random end spreads the blobs over 256 folders. */
const keyIn = (folder: string, id: string): string => `${folder}/${id.slice(-2)}/${id}`

export const inputKey = (id: string): string => keyIn("input", id)
/** Where a signed URL writes. Its holder can overwrite it, so no document ever points here. */
export const stagingKey = (id: string): string => keyIn("upload", id)

export const removeInput = (blobs: Blobs.Service, id: string): Effect.Effect<void, Blobs.BlobError> =>
  Effect.zipRight(blobs.remove(stagingKey(id)), blobs.remove(inputKey(id)))

/** When it falls due it sweeps again, for a writer that was late. */
const tombstone = (blobs: Blobs.Service, name: Name): Chore<null> =>
  chore(name, {
    args: Schema.Null,
    retain: RETAIN[name],
    run: (_, { run }) => Effect.as(removeInput(blobs, run), {})
  })

export const tombstones = (blobs: Blobs.Service): Array<Chore<null>> => NAMES.map((name) => tombstone(blobs, name))

export const isTombstone = ({ workflow }: Model.Run): boolean => TOMBSTONES.includes(workflow)

/** How long after the last moment at which a writer could begin the key is swept again. */
export const RESWEEP_MS = 86_400_000

export interface Burial {
  /** For how long writers may still begin. */
  readonly openMs?: number
  /** An upload session's, written in the same commit. */
  readonly record?: Change.Change["record"]
}

/** `taken`: the run exists already, or the record has changed. `busy`: an open transaction is about to take it. */
export const bury = Effect.fnUntraced(function* (
  { blobs, engine, reader, store }: Dependencies,
  id: string,
  { openMs = 0, record }: Burial = {}
): Effect.fn.Return<"buried" | "taken" | "busy", Store.StoreError> {
  const seed = { id, due: { delayMs: Math.max(openMs, 0) + RESWEEP_MS } }
  const job = tombstone(blobs, record ? "upload-tombstone" : "tombstone")
  const { run } = yield* Effect.catchTag(engine.begin(job, null, seed), "InvalidInput", Effect.die)
  // Straight to the store, since the engine would wait for as long as a caller's transaction lasts.
  const outcome = yield* Effect.either(store.commit([{ ...(record && { record }), runs: [run] }]))
  if (Either.isRight(outcome)) return outcome.right[0] ? "buried" : "taken"
  if (outcome.left.reason === "busy") return "busy"
  // The loser of two inserts at once gets an error, and so does one whose reply was lost.
  return (yield* reader.runs({ ids: [id] })).length > 0 ? "taken" : yield* outcome.left
})
