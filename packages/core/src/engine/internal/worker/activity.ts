/** Counts a worker's attempts by queue and minute, for its heartbeats to report. */
import type { Activity } from "../../Store.js"

const MINUTE_MS = 60_000

type Period = { -readonly [Field in keyof Activity]: Activity[Field] }

export interface Counter {
  /** The counts to add to for something that happened `at`, by the store's clock. */
  readonly period: (queue: string, at: number) => Period
  /** The periods that have changed since the last call. */
  readonly take: () => ReadonlyArray<Activity>
}

export const makeCounter = (): Counter => {
  const latest = new Map<string, Period>()
  const changed = new Set<Period>()
  return {
    period: (queue, at) => {
      let period = latest.get(queue)
      // A report replaces the last, so a minute that has been left is never begun again.
      if (period === undefined || at >= period.at + MINUTE_MS) {
        period = { at: at - (at % MINUTE_MS), queue, attempts: 0, succeeded: 0, failed: 0, delayMs: 0 }
        latest.set(queue, period)
      }
      changed.add(period)
      return period
    },
    take: () => {
      const periods = Array.from(changed, (period) => ({ ...period }))
      changed.clear()
      return periods
    }
  }
}
