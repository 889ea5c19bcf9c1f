/** Identities made by the client, so that repeating an insert whose reply was lost changes nothing. */
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Encoding from "effect/Encoding"

const RANDOM_DIGITS = 16
const POOL_BYTES = 2048

/** Gives 16 unpredictable hex digits. Effect's Random has a 32-bit seed, too few to tell processes apart. */
export class Entropy extends Context.Reference<Entropy>()("docflow/Entropy", {
  defaultValue: (): (() => string) => {
    let pool = ""
    let used = 0
    return () => {
      if (used === pool.length) {
        pool = Encoding.encodeHex(crypto.getRandomValues(new Uint8Array(POOL_BYTES)))
        used = 0
      }
      used += RANDOM_DIGITS
      return pool.slice(used - RANDOM_DIGITS, used)
    }
  }
}) {}

const TIME_DIGITS = 9
const COUNTER_DIGITS = 3
const COUNTER_SPAN = 36 ** COUNTER_DIGITS

/** How the ids of one millisecond begin. */
export const prefixAt = (ms: number): string => Math.floor(ms).toString(36).padStart(TIME_DIGITS, "0")

/** When an id was made, by its maker's clock. */
export const timeOf = (id: string): number => Number.parseInt(id.slice(0, TIME_DIGITS), 36)

/** Makes a generator of ids that are unique everywhere and sort by the time at which they were made. */
export const generator: Effect.Effect<() => string> = Effect.gen(function* () {
  const clock = yield* Effect.clock
  const entropy = yield* Entropy
  let counter = 0
  let lastMs = Number.NaN
  let time = ""
  return () => {
    const nowMs = Math.floor(clock.unsafeCurrentTimeMillis())
    counter = nowMs === lastMs ? (counter + 1) % COUNTER_SPAN : 0
    if (nowMs !== lastMs) time = prefixAt(nowMs)
    lastMs = nowMs
    // Joined, since `+` would make a rope, which every later use has to flatten.
    return [time, counter.toString(36).padStart(COUNTER_DIGITS, "0"), entropy()].join("")
  }
})
