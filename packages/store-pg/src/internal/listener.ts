/** A LISTEN connection that is probed and replaced. `PgClient.listen` goes silent when its connection dies. */
import type { Socket } from "node:net"
import * as Effect from "effect/Effect"
import * as Schedule from "effect/Schedule"
import pg from "pg"
import { type Address, clientConfig } from "./connections.js"

const PROBE_MS = 5000
const RECONNECT = Schedule.union(Schedule.exponential(100), Schedule.spaced(2000))

export interface Handlers {
  readonly onPayload: (payload: string) => void
  /** Whatever was sent before this has been missed. */
  readonly onListening: Effect.Effect<void>
  readonly onLost: () => void
}

/** Listens until the connection dies. Fails only if it never got that far. */
const listenOnce = Effect.fnUntraced(function* (address: Address, channel: string, handlers: Handlers) {
  const closed = Effect.unsafeMakeLatch(false)
  let socket: Socket | undefined
  const client = new pg.Client(
    clientConfig(address, 2 * PROBE_MS, (opened) => {
      socket = opened.once("close", () => closed.unsafeOpen())
    })
  )
  client.on("error", () => socket?.destroy())
  client.on("notification", ({ payload }) => handlers.onPayload(payload ?? ""))
  yield* Effect.addFinalizer(() =>
    Effect.sync(() => {
      // A goodbye first, so that the server logs no lost connection.
      client.end(() => {})
      setTimeout(() => socket?.destroy(), 1000).unref()
    })
  )
  const listen = Effect.tryPromise(() => client.query(`listen ${pg.escapeIdentifier(channel)}`))
  yield* Effect.tryPromise(() => client.connect())
  yield* listen
  yield* Effect.forkScoped(handlers.onListening)
  yield* Effect.raceFirst(closed.await, Effect.ignore(Effect.forever(Effect.delay(listen, PROBE_MS))))
}, Effect.scoped)

export const listen = (address: Address, channel: string, handlers: Handlers): Effect.Effect<never> =>
  listenOnce(address, channel, handlers).pipe(
    Effect.ensuring(Effect.sync(handlers.onLost)),
    Effect.retry(RECONNECT),
    Effect.ignore,
    Effect.zipRight(Effect.logDebug("The LISTEN connection was lost. Polling carries on while it is replaced.")),
    Effect.zipRight(Effect.sleep(100)),
    Effect.forever
  )
