/** Carries hints: at once within this process, and to others by NOTIFY, debounced since it serializes commits. */
import { randomUUID } from "node:crypto"
import { Change, type Reader, type Store } from "docflow"
import * as Clock from "effect/Clock"
import * as Effect from "effect/Effect"
import type * as Scope from "effect/Scope"
import type { Address, Pool } from "./connections.js"
import { listen } from "./listener.js"

const DEBOUNCE_MS = 25
const GRACE_MS = 10
const ECHO_MS = 1000

type Listener = Parameters<Store.Service["subscribe"]>[0]

/** A statement in a caller's transaction must send its hints itself, since they are to wait for its commit. */
export const payloadOf = (hints: ReadonlySet<Change.Hint>): string | null =>
  hints.size > 0 ? [...hints].join(" ") : null

export interface Hints {
  /** Runs a statement that commits, and passes on its hints. It is to NOTIFY the payload that it is given, if any. */
  readonly around: <A, E>(
    hints: ReadonlySet<Change.Hint>,
    statement: (payload: string | null) => Effect.Effect<A, E>,
    worker?: string
  ) => Effect.Effect<A, E>
  /** Passes on a hint that a commit did not carry. */
  readonly give: (hint: Change.Hint, worker: string) => void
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
  const owe = (hints: Iterable<Change.Hint>): void => {
    for (const hint of hints) owed.add(hint)
    if (owed.size > 0) owing.unsafeOpen()
  }
  const payload = (hints: Iterable<Change.Hint>): string => {
    quietAt = performance.now() + DEBOUNCE_MS
    const text = [self, ...owed, ...hints].join(" ")
    owed.clear()
    return text
  }
  const notify = (text: string): Effect.Effect<void> =>
    Effect.ignore(pool.query("select pg_notify($1, $2)::text", [channel, text]))
  const pay = Effect.suspend(() => {
    owing.unsafeClose()
    return owed.size === 0 ? Effect.void : notify(payload([]))
  })
  // A busy process's next commit comes within the grace, and saves a statement.
  const untilQuiet: Effect.Effect<void> = Effect.suspend(() => {
    const ms = quietAt + GRACE_MS - performance.now()
    return ms > 0 ? Effect.zipRight(Effect.sleep(ms), untilQuiet) : Effect.void
  })
  yield* Effect.addFinalizer(() => pay)
  yield* background(
    Effect.forever(Effect.zipRight(owing.await, Effect.zipRight(untilQuiet, Effect.uninterruptible(pay))))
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
    around: (hints, statement, worker) => {
      if (hints.size === 0) return statement(null)
      const carried = performance.now() >= quietAt ? [...owed] : undefined
      return Effect.mapBoth(statement(carried ? payload(hints) : null), {
        onSuccess: (reply) => {
          tell(hints, worker)
          if (!carried) owe(hints)
          return reply
        },
        onFailure: (error) => {
          owe(carried ?? [])
          return error
        }
      })
    },
    give: (hint, worker) => {
      tell([hint], worker)
      owe([hint])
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
