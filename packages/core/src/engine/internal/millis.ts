/** Reads a duration that plain JavaScript may have got wrong. */
import * as Duration from "effect/Duration"
import * as Option from "effect/Option"

/** Rounded up. NaN, which fails every range, if it is no duration: Effect would throw, or take NaN itself for 0. */
export const millisOf = (input: unknown): number =>
  Option.match(Number.isNaN(input) ? Option.none() : Duration.decodeUnknown(input), {
    onNone: () => Number.NaN,
    onSome: (duration) => Math.ceil(Duration.toMillis(duration))
  })
