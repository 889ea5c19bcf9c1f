/** Ties one blob store to one database: each holds the other's id. Safe to race, and to be killed at any step. */
import * as Effect from "effect/Effect"
import * as Option from "effect/Option"
import * as Schema from "effect/Schema"
import * as Stream from "effect/Stream"
import { Engine, type Reader, type Store } from "../../engine/index.js"
import type * as Blobs from "../Blobs.js"
import { BlobsMismatch } from "../Errors.js"
import { utf8 } from "./digests.js"

const REF = { kind: "installation", id: "blobs" }
const MARKER_KEY = "installation.json"

const Marker = Schema.parseJson(Schema.Struct({ database: Schema.String, blobs: Schema.String }))
const Pairing = Schema.Struct({
  database: Schema.String,
  blobs: Schema.optional(Schema.Struct({ id: Schema.String, location: Schema.String }))
})

type PairingError = BlobsMismatch | Blobs.BlobError | Store.StoreError

export const readMarker = (blobs: Blobs.Service): Effect.Effect<typeof Marker.Type | undefined, PairingError> =>
  Stream.mkString(Stream.decodeText(blobs.read(MARKER_KEY))).pipe(
    Effect.flatMap((text) =>
      Option.match(Schema.decodeOption(Marker)(text), {
        onSome: Effect.succeed,
        onNone: () =>
          new BlobsMismatch({ message: `${MARKER_KEY} in ${blobs.location} is damaged. Restore it from a backup.` })
      })
    ),
    Effect.catchIf(
      (error) => error._tag === "BlobError" && error.reason === "blob_missing",
      () => Effect.succeed(undefined)
    )
  )

export const pair = Effect.fnUntraced(function* (
  engine: Engine.Service,
  reader: Reader.Service,
  blobs: Blobs.Service
): Effect.fn.Return<void, PairingError> {
  const save = (revision: number, body: typeof Pairing.Type): Effect.Effect<boolean, Store.StoreError> =>
    Engine.commitOnce(engine, { record: { ...REF, revision, body }, runs: [] })
  // Each pass takes one step, and the next reads what came of it, whoever won.
  while (true) {
    const [record] = yield* reader.records(REF)
    if (record === undefined) {
      yield* save(1, { database: engine.newId() })
      continue
    }
    const { blobs: paired, database } = Schema.decodeUnknownSync(Pairing)(record.body)
    const marker = yield* readMarker(blobs)
    if (paired && marker?.blobs === paired.id) return
    if (paired) {
      const message = `This database keeps its blobs in ${paired.location}, and ${blobs.location} is not that store. Point DOCFLOW_BLOBS at it, or at wherever it has moved.`
      return yield* new BlobsMismatch({ message })
    }
    if (marker === undefined) {
      const text = Schema.encodeSync(Marker)({ database, blobs: engine.newId() })
      yield* blobs.put(MARKER_KEY, utf8(text))
    } else if (marker.database === database) {
      yield* save(record.revision + 1, { database, blobs: { id: marker.blobs, location: blobs.location } })
    } else {
      const message = `The blobs in ${blobs.location} belong to another database. Point DOCFLOW_DATABASE_URL at that one, or DOCFLOW_BLOBS at a new folder.`
      return yield* new BlobsMismatch({ message })
    }
  }
})
