/** Writes and removes the engine's records. */
import * as Effect from "effect/Effect"
import type { Change, Model, Store } from "../../engine/index.js"
import type { Dependencies } from "./intake.js"

export const removalOf = (record: Model.StoredRecord): Change.Change => ({
  record: { ...record, revision: record.revision + 1, remove: true },
  runs: []
})

/** Removes a record, whatever its revision is by now. */
export const removeRecord = (
  { engine, reader }: Pick<Dependencies, "engine" | "reader">,
  known: Model.StoredRecord
): Effect.Effect<void, Store.StoreError> =>
  engine.transact((again) =>
    Effect.map(again ? reader.records({ kind: known.kind, id: known.id }) : Effect.succeed([known]), ([record]) =>
      record ? { change: removalOf(record), value: undefined } : { value: undefined }
    )
  )
