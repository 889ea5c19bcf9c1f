/** Every end of a document, committed with it and read from a cursor. Each has the form of a notification's body. */
import * as Chunk from "effect/Chunk"
import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import * as Stream from "effect/Stream"
import * as Document from "../documents/Document.js"
import * as EventLog from "../documents/EventLog.js"
import type { Dependencies } from "../documents/internal/intake.js"
import * as Rebuilds from "../documents/internal/rebuilds.js"
import { REPLACED } from "../documents/internal/stored.js"
import type { Engine, Reader, Store } from "../engine/index.js"
import type { Client } from "./Docflow.js"

/** One end of a document. */
export const Event = Schema.Struct({
  /** The cursor from which to read on. Positions rise, with gaps. */
  position: Schema.Number,
  /** For `document.completed`, the idempotency key of its notification. */
  key: Schema.optional(Schema.String),
  ...EventLog.Event.omit("key").fields
})
export type Event = typeof Event.Type

/** For `events`. */
export type Options = Pick<Engine.EventOptions, "after" | "follow">

/** @internal */
export const make = (
  { blobs, engine, reader, workflow }: Dependencies,
  tenant: string | undefined
): Pick<Client, "events" | "lastEvent"> => {
  const describe = Effect.fnUntraced(function* (
    ends: Chunk.Chunk<Reader.OutboxEvent>
  ): Effect.fn.Return<Chunk.Chunk<Event>, Store.StoreError> {
    if (Chunk.isEmpty(ends)) return Chunk.empty()
    const views = yield* Rebuilds.attach(reader, yield* reader.runs({ ids: Array.from(ends, ({ run }) => run) }))
    const byRun = new Map(views.map((view) => [view.run.id, view]))
    return Chunk.flatMap(ends, ({ at, entry, position, run }) => {
      const view = byRun.get(run)
      // A document may have been erased since. A replaced input is no end: the document goes on.
      if (!view?.subject || (entry.event === "cancelled" && entry.reason === REPLACED)) return Chunk.empty()
      const document = Document.fromRun(view, blobs.pathOf)
      const body = EventLog.bodyOf(document, { state: entry.event, reason: entry.reason }, at)
      const key = entry.event === "completed" ? document.notification?.key : undefined
      return Chunk.of({ position, key, ...body })
    })
  })
  return {
    events: ({ after, follow } = {}) =>
      Stream.mapChunksEffect(engine.events({ after, follow, tenant, workflows: [workflow.plan.workflow] }), describe),
    lastEvent: engine.lastEvent
  }
}
