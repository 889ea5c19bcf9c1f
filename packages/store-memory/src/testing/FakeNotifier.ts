/** A Notifier that stands for a webhook's receiver. Unless a script says otherwise, it accepts everything. */
import { type EventLog, Notifier } from "docflow"
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"

/** One delivery, as a script is told of it. */
export interface Call extends Notifier.Notification {
  /** From 1. */
  readonly number: number
}

/** May fail the call, hold it up, or give its receipt. */
// biome-ignore lint/suspicious/noConfusingVoidType: a script may be any effect that gives nothing
export type Script = (call: Call) => Effect.Effect<string | void, Notifier.NotifierError> | undefined

/** The Notifier, and what a test needs to watch and steer it. */
export interface Service extends Notifier.Service {
  /** Oldest first, failed ones and repeats included. */
  readonly calls: ReadonlyArray<Call>
  /** What a receiver that deduplicates has accepted: one event for each key. */
  readonly events: ReadonlyArray<EventLog.Event>
  /** Replaces the script. */
  readonly script: (script: Script) => Effect.Effect<void>
}

/** The service's tag. */
export class FakeNotifier extends Context.Tag("docflow/testing/FakeNotifier")<FakeNotifier, Service>() {}

/** An error for a script to fail with. */
export const error = (reason: Notifier.NotifierError["reason"], retryAfterMs?: number): Notifier.NotifierError =>
  new Notifier.NotifierError({ reason, message: `The receiver says ${reason}.`, retryAfterMs })

/** The service that `layer` provides. */
export const make = (initial?: Script): Service => {
  const calls: Array<Call> = []
  const events: Array<EventLog.Event> = []
  const accepted = new Set<string>()
  let script = initial
  return {
    external: true,
    send: Effect.fnUntraced(function* ({ body, key }) {
      const call = { key, body, number: calls.length + 1 }
      calls.push(call)
      const receipt = yield* script?.(call) ?? Effect.void
      if (!accepted.has(key)) events.push({ key, ...JSON.parse(body) })
      accepted.add(key)
      return typeof receipt === "string" ? receipt : "accepted"
    }),
    calls,
    events,
    script: (next) =>
      Effect.sync(() => {
        script = next
      })
  }
}

/** Provides it both as the Notifier and under its own tag. */
export const layer = (script?: Script): Layer.Layer<Notifier.Notifier | FakeNotifier> =>
  Layer.syncContext(() => {
    const fake = make(script)
    return Context.add(Context.make(FakeNotifier, fake), Notifier.Notifier, fake)
  })
