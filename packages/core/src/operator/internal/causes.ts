/** Adds up the store's tallies of runs. */
import * as Arr from "effect/Array"
import * as Schema from "effect/Schema"
import { iso } from "../../documents/internal/time.js"
import type { Reader } from "../../engine/index.js"

/** How many runs, and when the first and the last of them last changed. */
export const Span = Schema.Struct({ count: Schema.Number, oldest: Schema.String, newest: Schema.String })
export type Span = typeof Span.Type

/** One group for each distinct key, the largest first. */
export const groupsOf = <Key extends object>(
  tallies: ReadonlyArray<Reader.Tally>,
  keyOf: (tally: Reader.Tally) => Key
): Array<Key & Span> =>
  Object.entries(Arr.groupBy(tallies, (tally) => JSON.stringify(keyOf(tally))))
    .sort(([a], [b]) => (a < b ? -1 : 1))
    .map(([, group]) => ({
      ...keyOf(group[0]),
      count: group.reduce((sum, { count }) => sum + count, 0),
      oldest: iso(group.reduce((least, { oldest }) => Math.min(least, oldest), group[0].oldest)),
      newest: iso(group.reduce((most, { newest }) => Math.max(most, newest), group[0].newest))
    }))
    .sort((a, b) => b.count - a.count)
