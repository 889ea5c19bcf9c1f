/** The port to whoever is told that a document has ended. */
import * as Context from "effect/Context"
import type * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"

/** What a receiver is sent. */
export const Notification = Schema.Struct({
  /** The idempotency key. Every attempt carries the same key and the same body. */
  key: Schema.String,
  /** JSON text, sent byte for byte. */
  body: Schema.String
})
export type Notification = typeof Notification.Type

/** `receiver_refused` fails the document, and the others are tried again. */
export class NotifierError extends Schema.TaggedError<NotifierError>()("NotifierError", {
  reason: Schema.Literal("receiver_rate_limited", "receiver_unavailable", "receiver_timeout", "receiver_refused"),
  /** Never the URL's credentials or query, nor the receiver's response body. */
  message: Schema.String,
  /** How long a rate-limiting receiver asked to be left alone, if it said. */
  retryAfterMs: Schema.optional(Schema.Number)
}) {}

/** What an adapter implements. */
export interface Service {
  /** True if notifications leave the installation. Once one worker's do, workers whose do not leave them alone. */
  readonly external: boolean
  /** Succeeds with a short receipt, such as `HTTP 204`, once the receiver has accepted the notification. */
  readonly send: (notification: Notification) => Effect.Effect<string, NotifierError>
}

/** The port's tag. */
export class Notifier extends Context.Tag("docflow/Notifier")<Notifier, Service>() {}
