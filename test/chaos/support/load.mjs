// A client that keeps submitting while things break.
import { range, sleep } from "./waiting.mjs"

/** As an application should: an unanswered submit is repeated under the same key. Gives the number of repeats. */
export async function submitSurely(site, name, options) {
  for (let repeats = 0; ; repeats++) {
    try {
      await site.submit(name, options)
      return repeats
    } catch (error) {
      if (error._tag !== "StoreError" || repeats === 1000) throw error
      await sleep(100)
    }
  }
}

/** Submits a document every `pauseMs` on each of `lanes`, until the returned function is called. */
export function startLoad(scope, site, { lanes = 2, pauseMs = 100 } = {}) {
  let [count, stopped] = [0, false]
  const lane = async () => {
    while (!stopped) await Promise.all([submitSurely(site, `load-${count++}`), sleep(pauseMs)])
  }
  const running = Promise.all(range(lanes).map(lane))
  running.catch(() => {})
  scope.defer(() => (stopped = true))
  return () => {
    stopped = true
    return running
  }
}

/** Waits until so many more notifications have come. */
export const progress = (site, count = 10) => site.calls.some("notify", site.calls.all("notify").length + count)
