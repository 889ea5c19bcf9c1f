/** The Notifier of an installation that has no webhook: a log in the store, with one entry for each key. */
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import * as Option from "effect/Option"
import * as Schema from "effect/Schema"
import * as Stream from "effect/Stream"
import { Ids, Reader, Store } from "../engine/index.js"
import { Document } from "./Document.js"
import { EVENT } from "./internal/stored.js"
import { iso } from "./internal/time.js"
import { Notifier, NotifierError, type Service } from "./Notifier.js"

const PAGE = 500

const Body = Schema.Struct({
  /** Such as `document.completed`. */
  type: Schema.String,
  timestamp: Schema.String,
  data: Document.omit("stages", "notification")
})

/** A notification's body, and its idempotency key. */
export const Event = Schema.Struct({ key: Schema.String, ...Body.fields })
export type Event = typeof Event.Type

/** @internal What is said of a document that has come to this end `at` that time, though it may have been retried since. */
export const bodyOf = (
  now: Document,
  { reason, state }: Pick<Document, "state" | "reason">,
  at: number
): typeof Body.Type => {
  const { notification: _notification, stages: _stages, ...document } = now
  const data = { ...document, state, reason, message: now.state === state ? now.message : undefined }
  return { type: `document.${state}`, timestamp: iso(at), data }
}

/** The Notifier that `layer` provides. */
export const make: Effect.Effect<Service, never, Store.Store> = Effect.gen(function* () {
  const store = yield* Store.Store
  const newId = yield* Ids.generator
  return {
    external: false,
    // A key that is taken means that an earlier attempt got through.
    send: ({ body, key }) =>
      Effect.suspend(() =>
        store.commit([{ record: { kind: EVENT, id: newId(), revision: 1, key, body }, runs: [] }])
      ).pipe(
        Effect.mapBoth({
          onSuccess: () => "event log",
          onFailure: ({ message }) => new NotifierError({ reason: "receiver_unavailable", message })
        })
      )
  }
})

/** Logs notifications, for `Docflow.eventLog` to read. */
export const layer: Layer.Layer<Notifier, never, Store.Store> = Layer.effect(Notifier, make)

const decodeBody = Schema.decodeUnknownSync(Schema.parseJson(Body))

/** @internal Every entry so far, oldest first. */
export const entries: Stream.Stream<Event, Store.StoreError, Reader.Reader> = Stream.flattenIterables(
  Stream.paginateEffect("", (after) =>
    Effect.map(
      Effect.flatMap(Reader.Reader, (reader) => reader.records({ kind: EVENT, after, limit: PAGE })),
      (records) => [
        records.map(({ body, id, key }) => ({ key: key ?? id, ...decodeBody(body) })),
        Option.fromNullable(records[PAGE - 1]?.id)
      ]
    )
  )
)
