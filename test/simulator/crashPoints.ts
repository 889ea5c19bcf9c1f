/** Every way to crash once or twice on one document's path. The points are found by running it, not listed. */
import type { History, Point } from "./history.js"
import { simulate } from "./simulate.js"

const SUBMIT_AT_MS = 100

/** With one attempt for each stage, a crash that used any retry budget would fail the document. */
const UNDISTURBED: History = {
  seed: 1,
  setup: {
    processes: [
      { name: "worker1", role: "worker", webhook: true },
      { name: "client1", role: "client", webhook: true }
    ],
    installed: true,
    maxAttempts: 1,
    concurrency: 4,
    latencyMs: 0,
    hints: true,
    stopEvents: false,
    timeSlice: 2048
  },
  steps: [{ when: { atMs: SUBMIT_AT_MS }, do: "submit", by: "client1", subject: "a", content: "a", keyed: true }]
}

const crashing = (history: History, { call, nth, side }: Point): History => ({
  ...history,
  steps: [...history.steps, { when: { side, call, nth }, do: "crash", ms: 10 }]
})

/** One crash at each point, from the first start of the installation on. */
export const singleCrashes = (): Array<History> => {
  const fresh = { ...UNDISTURBED, setup: { ...UNDISTURBED.setup, installed: false } }
  return simulate(fresh).points.map((point) => crashing(fresh, point))
}

/** Calls that a process makes while it starts or waits, whether or not there is a document. */
const ROUTINE = ["store.openLease", "store.renewLease", "store.poll", "store.records", "blobs.read"]

/** One crash at each point from the submit on, and another at each later point: of the path, or of any kind. */
export const crashPairs = (second: "on the path" | "anywhere"): Array<History> =>
  simulate(UNDISTURBED).points.flatMap((first, index) => {
    if (first.atMs < SUBMIT_AT_MS) return []
    const history = crashing(UNDISTURBED, first)
    const later = simulate(history).points.slice(index + 1)
    return later
      .filter(({ call }) => second === "anywhere" || !ROUTINE.includes(call))
      .map((point) => crashing(history, point))
  })
