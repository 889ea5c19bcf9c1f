/** An installation remembers that it has a webhook, so that a process which lacks the setting loses no notification. */
import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import { type Engine, Model, type Reader, type Store } from "../../engine/index.js"
import { removalOf } from "./records.js"

export type StopEvent = Model.Stopped["state"]

const Setting = Schema.Struct({ events: Schema.Array(Model.Stopped.fields.state) })

/** The kind of the record that remembers it. */
export const WEBHOOK = "webhook"

export const webhookRef = (workflow: string): Model.RecordRef => ({ kind: WEBHOOK, id: workflow })

const eventsOf = (record: Model.StoredRecord): ReadonlyArray<StopEvent> =>
  Schema.decodeUnknownSync(Setting)(record.body).events

/** The events that the webhook has asked for, or undefined if the installation has no webhook. */
export const webhookEvents = (
  reader: Reader.Service,
  workflow: string
): Effect.Effect<ReadonlyArray<StopEvent> | undefined, Store.StoreError> =>
  Effect.map(reader.records(webhookRef(workflow)), ([record]) => record && eventsOf(record))

/** Without `events`, those that were asked for before still stand. */
export const rememberWebhook = (
  engine: Engine.Service,
  reader: Reader.Service,
  workflow: string,
  events: ReadonlyArray<StopEvent> | undefined
): Effect.Effect<void, Store.StoreError> =>
  engine.transact(() =>
    Effect.map(reader.records(webhookRef(workflow)), ([stored]): Engine.Proposal<void> => {
      const wanted = events && [...new Set(events)].sort()
      if (stored && (wanted === undefined || wanted.join() === eventsOf(stored).join())) return { value: undefined }
      const record = { ...webhookRef(workflow), revision: (stored?.revision ?? 0) + 1, body: { events: wanted ?? [] } }
      return { change: { record, runs: [] }, value: undefined }
    })
  )

export const NOTIFICATION_QUEUE = "notification"

export const wasRateLimited = ({ stages }: Model.Run): boolean =>
  stages.some(({ reason }) => reason === "receiver_rate_limited")

/** Ends the hold that a 429 put on every notification. A receiver that still wants it will say so again. */
export const stopBackingOff = (engine: Engine.Service): Effect.Effect<void, Store.StoreError> =>
  engine.transact(() => Effect.succeed({ change: { lift: NOTIFICATION_QUEUE, runs: [] }, value: undefined }))

export const forgetWebhook = (
  reader: Reader.Service,
  workflow: string
): Effect.Effect<Engine.Proposal<void>, Store.StoreError> =>
  Effect.map(reader.records(webhookRef(workflow)), ([stored]): Engine.Proposal<void> => {
    if (stored === undefined) return { value: undefined }
    return { change: { ...removalOf(stored), lift: NOTIFICATION_QUEUE }, value: undefined }
  })
