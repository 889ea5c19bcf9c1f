import { setTimeout as sleep } from "node:timers/promises"
import { inspect } from "node:util"

export { sleep }

const PATIENCE_MS = 180_000

/** Reads until `accept` holds, and gives that value. */
export async function until(read, accept = Boolean, patienceMs = PATIENCE_MS) {
  const giveUpAt = performance.now() + patienceMs
  for (let pauseMs = 10; ; pauseMs = Math.min(2 * pauseMs, 100)) {
    const value = await read()
    if (accept(value)) return value
    if (performance.now() > giveUpAt) throw new Error(`Gave up on ${read}, ${accept}: ${inspect(value, { depth: 4 })}`)
    await sleep(pauseMs)
  }
}

export const range = (count) => Array.from({ length: count }, (_, index) => index)

/** `defer` takes a step of cleaning up. `close` runs them all, the last first. */
export function makeScope() {
  const steps = []
  const close = async () => {
    const step = steps.pop()
    if (step) await Promise.resolve().then(step).finally(close)
  }
  return { defer: (step) => void steps.push(step), close }
}
