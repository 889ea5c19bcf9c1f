/** When a schedule's slots fall. Effect's Cron matches wall-clock times, written as UTC; time zones are applied here. */
import * as Cron from "effect/Cron"
import * as DateTime from "effect/DateTime"
import * as Either from "effect/Either"
import * as Option from "effect/Option"

export interface Timing {
  readonly expression: string
  readonly timeZone: string
}

/** Times are epoch ms. */
export interface Calendar {
  /** The first slot that is later than `after`. */
  readonly next: (after: number) => number
  /** The last slot that is later than `after`, and no later than `upTo`. */
  readonly latest: (after: number, upTo: number) => number | undefined
}

const NICKNAMES: ReadonlyMap<string, string> = new Map([
  ["@hourly", "0 * * * *"],
  ["@daily", "0 0 * * *"],
  ["@midnight", "0 0 * * *"],
  ["@weekly", "0 0 * * 0"],
  ["@monthly", "0 0 1 * *"],
  ["@yearly", "0 0 1 1 *"],
  ["@annually", "0 0 1 1 *"]
])

/** More than any offset plus any jump of the clocks, and less than half the time between two jumps. */
const NEAR_MS = 2 * 86_400_000

/** At `at`, the zone's offset goes from `before` to `after`. They are equal where the clocks do not jump. */
interface Jump {
  readonly at: number
  readonly before: number
  readonly after: number
}

/** The first whole number in (low, high] that passes `test`, given that all later ones do. */
const bisect = (low: number, high: number, test: (value: number) => boolean): number => {
  if (high - low <= 1) return high
  const middle = Math.floor((low + high) / 2)
  return test(middle) ? bisect(low, middle, test) : bisect(middle, high, test)
}

const jumpNear = (zone: DateTime.TimeZone, time: number): Jump => {
  const offset = (at: number): number => DateTime.zonedOffset(DateTime.unsafeMakeZoned(at, { timeZone: zone }))
  const [before, after] = [offset(time - NEAR_MS), offset(time + NEAR_MS)]
  const at = before === after ? time : bisect(time - NEAR_MS, time + NEAR_MS, (each) => offset(each) !== before)
  return { at, before, after }
}

/**
 * A slot is the first instant at which the zone's clocks show a matching time or, in a gap, have passed it.
 * An expression that matches every hour also has slots where a fold shows its times a second time.
 */
const nextSlot = (cron: Cron.Cron, zone: DateTime.TimeZone, after: number): number => {
  const match = (wall: number): number => Cron.next(cron, wall).getTime()
  const here = jumpNear(zone, after)
  const foldEnd = here.at + here.before
  const reached = after < here.at ? after + here.before : Math.max(after + here.after, foldEnd - 1)
  const wall = match(reached)
  const there = jumpNear(zone, wall)
  const first = wall < there.at + there.before ? wall - there.before : Math.max(there.at, wall - there.after)

  const everyHour = cron.hours.size === 0 || cron.hours.size === 24
  if (!everyHour || here.after >= here.before) return first
  const repeated = match(Math.max(after, here.at - 1) + here.after)
  return repeated < foldEnd ? Math.min(first, repeated - here.after) : first
}

const cronOf = (expression: string): Cron.Cron => {
  const refuse = (cause: string): Error => new Error(`The cron expression ${JSON.stringify(expression)} ${cause}`)
  const cron = Either.getOrThrowWith(
    Cron.parse(NICKNAMES.get(expression.toLowerCase()) ?? expression, DateTime.zoneUnsafeMakeNamed("UTC")),
    ({ input, message }) =>
      refuse(`is not valid. ${message}: ${JSON.stringify(input)}. Write minute, hour, day, month and weekday.`)
  )
  if (Either.isLeft(Either.try(() => Cron.next(cron, 0)))) throw refuse("matches no date.")
  return cron
}

/** Throws, with the cause, if the expression or the zone is not valid. */
export const make = ({ expression, timeZone }: Timing): Calendar => {
  const cron = cronOf(expression)
  const zone = Option.getOrThrowWith(
    DateTime.zoneMakeNamed(timeZone),
    () => new Error(`There is no time zone ${JSON.stringify(timeZone)}. Use an IANA name, such as Europe/Berlin.`)
  )
  const next = (after: number): number => nextSlot(cron, zone, Math.floor(after))
  return {
    next,
    latest: (after, upTo) => {
      const first = next(after)
      if (first > upTo) return undefined
      return next(first) > upTo ? first : bisect(first, Math.floor(upTo), (time) => next(time) > upTo)
    }
  }
}
