/** The gauges that describe the whole installation, and so need the database. */
import * as Effect from "effect/Effect"
import { Reader } from "../../Reader.js"
import * as Metrics from "./metrics.js"

/** Half of the time that Prometheus gives a scrape by default. */
const PATIENCE = "5 seconds"

/** A queue that has emptied is no longer reported, and its series must then read 0. Global, as the registry is. */
const reported = new Set<Metrics.Update>()

const set = (update: Metrics.Update, value: number): void => {
  reported.add(update)
  update(value)
}

export const readGauges: Effect.Effect<void, never, Reader> = Effect.gen(function* () {
  const reader = yield* Reader
  const queues = yield* reader.queues
  const failed = yield* reader.tally({ states: ["failed"], dismissed: false })
  for (const update of reported) update(0)
  for (const load of queues) {
    const { queue } = load
    for (const state of ["due", "scheduled", "running"] as const) set(Metrics.queueJobs({ queue, state }), load[state])
    set(Metrics.queueWait({ queue }), load.delayMs / 1000)
  }
  const letters = new Map<string, number>()
  for (const { count, workflow } of failed) letters.set(workflow, (letters.get(workflow) ?? 0) + count)
  for (const [workflow, count] of letters) set(Metrics.deadLetters({ workflow }), count)
}).pipe(
  Effect.timeout(PATIENCE),
  Effect.isSuccess,
  Effect.map((up) => Metrics.databaseUp({})(Number(up)))
)
