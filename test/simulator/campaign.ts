/** Runs many histories, and sums up what they met. */
import type { History } from "./history.js"
import { simulate } from "./simulate.js"
import { COUNTED } from "./situations.js"
import type { Violation } from "./world/world.js"

export interface Tally {
  histories: number
  readonly counts: Record<string, number>
  readonly failures: Array<Violation & { readonly history: History }>
}

export const emptyTally = (): Tally => ({
  histories: 0,
  counts: Object.fromEntries(COUNTED.map((name) => [name, 0])),
  failures: []
})

export const add = (tally: Tally, { counts, failures, histories }: Tally) => {
  tally.histories += histories
  tally.failures.push(...failures)
  for (const [name, count] of Object.entries(counts)) tally.counts[name] = (tally.counts[name] ?? 0) + count
}

export const runAll = (histories: Iterable<History>): Tally => {
  const tally = emptyTally()
  for (const history of histories) {
    const { counts, violation } = simulate(history)
    add(tally, {
      histories: 1,
      counts: Object.fromEntries(counts),
      failures: violation ? [{ ...violation, history }] : []
    })
  }
  return tally
}

export const seeds = (first: number, count: number) => Array.from({ length: count }, (_, index) => first + index)

export const neverMet = ({ counts }: Tally) => Object.keys(counts).filter((name) => counts[name] === 0)
