/** Compensates for a cancelled run: removes what its stages had made. The input stays, with the document. */
import * as Effect from "effect/Effect"
import type { Engine, Model, Reader } from "../../engine/index.js"
import type * as Blobs from "../Blobs.js"
import type { Trouble } from "./chore.js"
import { amended, bodyOf, foldersOf, inputOf, isDiscarded, removeFolders } from "./retention.js"

export interface Ports {
  readonly blobs: Blobs.Service
  readonly engine: Engine.Service
  readonly reader: Reader.Service
}

/** Does nothing for a run that ended in any other way. */
export const discard = Effect.fnUntraced(function* (
  { blobs, engine, reader }: Ports,
  { run: id, state }: Pick<Model.Stopped, "run" | "state">
): Effect.fn.Return<void, Trouble> {
  const [view] = state === "cancelled" ? yield* reader.runs({ ids: [id] }) : []
  if (view === undefined || !isDiscarded(view.run)) return
  yield* removeFolders(blobs, foldersOf(view.run))
  const discardedUpTo = inputOf(view.run)?.version ?? 0
  yield* engine.transact((again) =>
    Effect.map(again ? reader.runs({ ids: [id] }) : Effect.succeed([view]), ([now]) =>
      now?.subject && (bodyOf(now.subject).discardedUpTo ?? 0) < discardedUpTo
        ? { change: { record: amended(now.subject, { discardedUpTo }), runs: [] }, value: undefined }
        : { value: undefined }
    )
  )
})
