/** The stages that tell a receiver. One prepares the key and body as its result, so every delivery sends the same. */
import * as Effect from "effect/Effect"
import {
  Discard,
  type Model,
  type Outcome,
  type Reader,
  Retry,
  Snooze,
  type Store,
  Text,
  type Workflow
} from "../../engine/index.js"
import type * as Blobs from "../Blobs.js"
import * as Document from "../Document.js"
import * as EventLog from "../EventLog.js"
import type * as Notifier from "../Notifier.js"
import { storeTrouble } from "./chore.js"
import { type Delivered, REPLACED } from "./stored.js"
import type { StopEvent } from "./webhook.js"

const DEFAULT_SNOOZE_MS = 30_000
const MIN_SNOOZE_MS = 1000

export interface Ports {
  readonly blobs: Blobs.Service
  readonly reader: Reader.Service
  readonly notifier: Notifier.Service
  /** The events besides `completed` that the receiver has asked for. */
  readonly wanted: Effect.Effect<ReadonlyArray<StopEvent>, Store.StoreError>
}

/** A run's id is one that no other installation has. */
export const eventKey = (run: string): string => `msg_${run}`

const prepare = Effect.fnUntraced(function* (
  { blobs, reader }: Ports,
  identity: string,
  end: { readonly run: string; readonly state: Document.State; readonly reason?: string }
): Effect.fn.Return<Notifier.Notification, Outcome> {
  const views = yield* Effect.mapError(reader.runs({ ids: [...new Set([end.run, identity])] }), storeTrouble)
  const view = views.find(({ run }) => run.id === end.run)
  if (view === undefined) return yield* Effect.dieMessage(`The store has no run ${end.run}`)
  // The run that tells of a stop was committed with it. The document may have been retried since.
  const at = views.find((other) => other !== view)?.createdAt ?? view.updatedAt
  const body = EventLog.bodyOf(Document.fromRun(view, blobs.pathOf), end, at)
  return { key: eventKey(identity), body: JSON.stringify(body) }
})

export const finalize = (ports: Ports, run: string): Effect.Effect<Notifier.Notification, Outcome> =>
  prepare(ports, run, { run, state: "completed" })

/** Null where nobody has asked for this event. A replaced input is no event: the document goes on. */
export const describeStop = Effect.fnUntraced(function* (
  ports: Ports,
  { input, run }: Workflow.Attempt<Model.Stopped, unknown>
): Effect.fn.Return<Notifier.Notification | null, Outcome> {
  if (input.state === "cancelled" && input.reason === REPLACED) return null
  const wanted = yield* Effect.mapError(ports.wanted, storeTrouble)
  return wanted.includes(input.state) ? yield* prepare(ports, run, input) : null
})

const outcomeOf = ({ message, reason, retryAfterMs }: Notifier.NotifierError): Outcome => {
  if (reason === "receiver_refused") return new Discard({ fault: "environment", reason, message })
  if (reason !== "receiver_rate_limited") return new Retry({ reason, message })
  return new Snooze({
    reason,
    message,
    hold: "queue",
    delay: Math.max(retryAfterMs ?? DEFAULT_SNOOZE_MS, MIN_SNOOZE_MS)
  })
}

export const deliver = (
  { notifier }: Ports,
  { note }: Workflow.Attempt<unknown, unknown>,
  notification: Notifier.Notification
): Effect.Effect<typeof Delivered.Type, Outcome> =>
  note({ notification: notification.key }).pipe(
    Effect.zipRight(notifier.send(notification)),
    Effect.mapBoth({ onSuccess: (receipt) => ({ receipt: Text.clean(receipt, 200) }), onFailure: outcomeOf }),
    Effect.tap(note)
  )
