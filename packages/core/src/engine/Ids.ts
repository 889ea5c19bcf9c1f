/** Identities made by the client, so that repeating an insert whose reply was lost changes nothing. */
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"

/** Gives 16 unpredictable hex digits. Effect's Random has a 32-bit seed, too few to tell processes apart. */
export class Entropy extends Context.Reference<Entropy>()("docflow/Entropy", {
  defaultValue: (): (() => string) => () => {
    const uuid = crypto.randomUUID()
    return uuid.slice(0, 4) + uuid.slice(24)
  }
}) {}

const COUNTER_DIGITS = 3
const COUNTER_SPAN = 36 ** COUNTER_DIGITS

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
    if (nowMs !== lastMs) time = nowMs.toString(36).padStart(9, "0")
    lastMs = nowMs
    // Joined, since `+` would make a rope, which every later use has to flatten.
    return [time, counter.toString(36).padStart(COUNTER_DIGITS, "0"), entropy()].join("")
  }
})
