/** A webhook whose receiver keeps all that it gets, or else the product's own event log. */
import { EventLog, Notifier, Store } from "docflow"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import { SNOOZE_MS } from "../history.js"
import type { Host } from "../world/host.js"
import type { World } from "../world/world.js"
import { call, HANG, type Port, REPLY_LOST, watched } from "./call.js"

export const notifierPort: Port = {
  name: "receiver",
  calls: { send: 1 },
  faults: ["receiver_rate_limited", "receiver_unavailable", "receiver_timeout", "receiver_refused", HANG],
  losesReplies: true
}

const failure = (how: string) => {
  const reason = (how === REPLY_LOST ? "receiver_timeout" : how) as Notifier.NotifierError["reason"]
  return Exit.fail(new Notifier.NotifierError({ reason, message: `The receiver: ${reason}.`, retryAfterMs: SNOOZE_MS }))
}

const webhook = (world: World, host: Host): Notifier.Service => ({
  external: true,
  send: (notification) =>
    call(world, host, {
      name: "receiver.send",
      fail: failure,
      perform: () => {
        world.announce("arrived", notification)
        return Exit.succeed("HTTP 204")
      }
    })
})

/** The run and stage whose stored notification has this key. */
export const senderOf = (world: World, key: string) => {
  for (const { results, run } of world.database.runs.values()) {
    const prepared = (results.finalize ?? results.describe) as Notifier.Notification | null | undefined
    if (prepared?.key === key) return { run: run.id, stage: results.finalize ? "notify" : "announce", prepared }
  }
  return { run: undefined, stage: "notify", prepared: undefined }
}

export const makeNotifier = (world: World, host: Host, store: Store.Service): Effect.Effect<Notifier.Service> =>
  Effect.map(
    host.spec.webhook ? Effect.succeed(webhook(world, host)) : Effect.provideService(EventLog.make, Store.Store, store),
    ({ external, send }) => ({
      external,
      send: (notification) =>
        Effect.suspend(() => {
          const { run, stage } = senderOf(world, notification.key)
          return watched(world, host, { run, stage, notification }, send(notification))
        })
    })
  )
