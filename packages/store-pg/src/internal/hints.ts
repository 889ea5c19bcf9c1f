/** Carries hints: at once within this process, and to others by NOTIFY, debounced since it serializes commits. */
import { randomUUID } from "node:crypto"
import { Change, type Reader, type Store } from "docflow"
import * as Clock from "effect/Clock"
import * as Effect from "effect/Effect"
import type * as Scope from "effect/Scope"
import type { Address, Pool } from "./connections.js"
import { listen } from "./listener.js"

const DEBOUNCE_MS = 25
const ECHO_MS = 1000

type Listener = Parameters<Store.Service["subscribe"]>[0]

export interface Hints {
  /** The payload for a commit to send itself, if it is to. In a caller's transaction it must: the hints wait for that. */
  readonly toSend: (hints: ReadonlySet<Change.Hint>, inTransaction: boolean) => string | undefined
  /** Passes on the hints of a commit that has ended. */
  readonly committed: (hints: ReadonlySet<Change.Hint>, sent: boolean, worker?: string) => void
  readonly subscribe: Store.Service["subscribe"]
  readonly state: () => Reader.Health["hints"]
}

export const makeHints = Effect.fnUntraced(function* (
  address: Address,
  channel: string,
  pool: Pool
): Effect.fn.Return<Hints, never, Scope.Scope> {
  const scope = yield* Effect.scope
  // These timers follow the network, whatever clock a test has substituted.
  const clock = Clock.make()
  const background = (loop: Effect.Effect<never>): Effect.Effect<unknown> =>
    Effect.forkIn(Effect.interruptible(Effect.withClock(loop, clock)), scope)
  const self = randomUUID()
  const listeners = new Set<{ listener: Listener }>()
  const owed = new Set<Change.Hint>()
  const owing = Effect.unsafeMakeLatch(false)
  let quietAt = 0

  const tell = (hints: Iterable<Change.Hint>, worker?: string): void => {
    for (const hint of hints) for (const { listener } of listeners) listener(hint, worker)
  }
  const payload = (hints: Iterable<Change.Hint>): string => {
    quietAt = performance.now() + DEBOUNCE_MS
    return [self, ...hints].join(" ")
  }
  const notify = (text: string): Effect.Effect<void> =>
    Effect.ignore(pool.query("select pg_notify($1, $2)::text", [channel, text]))
  const pay = Effect.suspend(() => {
    owing.unsafeClose()
    if (owed.size === 0) return Effect.void
    const text = payload(owed)
    owed.clear()
    return notify(text)
  })
  yield* Effect.addFinalizer(() => pay)
  yield* background(
    Effect.forever(Effect.zipRight(owing.await, Effect.delay(Effect.uninterruptible(pay), DEBOUNCE_MS)))
  )

  let state: Reader.Health["hints"] = "unused"
  const onPayload = (text: string): void => {
    state = "live"
    const words = text.split(" ")
    if (words[0] !== self) tell(Change.HINTS.filter((hint) => words.includes(hint)))
  }
  // Behind a pooler LISTEN succeeds and nothing ever arrives, so only hearing something is proof.
  const onListening = Effect.suspend(() => {
    tell(Change.HINTS)
    return Effect.zipRight(
      notify(self),
      Effect.map(Effect.sleep(ECHO_MS), () => {
        if (state === "unused") state = "down"
      })
    )
  })
  const onLost = (): void => {
    state = "down"
  }
  const startListening = yield* Effect.once(background(listen(address, channel, { onPayload, onListening, onLost })))

  return {
    state: () => state,
    toSend: (hints, inTransaction) => {
      if (hints.size === 0) return undefined
      if (inTransaction) return [...hints].join(" ")
      return performance.now() >= quietAt && owed.size === 0 ? payload(hints) : undefined
    },
    committed: (hints, sent, worker) => {
      tell(hints, worker)
      if (sent || hints.size === 0) return
      for (const hint of hints) owed.add(hint)
      owing.unsafeOpen()
    },
    subscribe: (listener) => {
      const entry = { listener }
      return Effect.acquireRelease(
        Effect.zipRight(
          Effect.sync(() => listeners.add(entry)),
          startListening
        ),
        () => Effect.sync(() => listeners.delete(entry))
      )
    }
  }
})
