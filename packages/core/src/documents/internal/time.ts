import * as Duration from "effect/Duration"
import * as Option from "effect/Option"

export const iso = (ms: number): string => new Date(ms).toISOString()

/** In milliseconds, or NaN if it is no duration. Effect would read a negative length, or NaN, as zero. */
export const lengthOf = (given: Duration.DurationInput): number => {
  const ms = Option.match(Duration.decodeUnknown(given), { onNone: () => Number.NaN, onSome: Duration.toMillis })
  return ms > 0 || given === 0 || Duration.isDuration(given) || /^0+ /.test(String(given)) ? ms : Number.NaN
}
