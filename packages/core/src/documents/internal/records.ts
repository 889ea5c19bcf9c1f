/** Writes and removes the engine's records. */
import * as Effect from "effect/Effect"
import type { Change, Engine, Model, Store } from "../../engine/index.js"
import type { Dependencies } from "./intake.js"

/** False if a precondition has failed, which it also has when this change committed and the reply was lost. */
export const commitOnce = (engine: Engine.Service, change: Change.Change): Effect.Effect<boolean, Store.StoreError> =>
  engine.transact((again) => Effect.succeed(again ? { value: false } : { change, value: true }))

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
