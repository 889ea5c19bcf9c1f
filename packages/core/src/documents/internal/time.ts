/** Times and durations, as callers give and get them. */
import * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import { InvalidInput, millisOf } from "../../engine/index.js"

export const iso = (ms: number): string => new Date(ms).toISOString()

/** Like `millisOf`, but a negative length, which Effect reads as zero, is NaN too. */
export const lengthOf = (given: Duration.DurationInput): number => {
  const ms = millisOf(given)
  return ms > 0 || given === 0 || Duration.isDuration(given) || /^0+ /.test(String(given)) ? ms : Number.NaN
}

/** Gives its length in milliseconds. */
export const checkDuration = (name: string, given: Duration.DurationInput): Effect.Effect<number, InvalidInput> => {
  const ms = lengthOf(given)
  if (Number.isFinite(ms)) return Effect.succeed(ms)
  return new InvalidInput({ message: `${name} must be a duration, such as "30 days".` })
}
