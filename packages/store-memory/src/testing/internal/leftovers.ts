/** Says why jobs that are due are not being claimed. */
import { Plan, QueueSettings, type Reader, type Store } from "docflow"
import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"

const isPaused = Schema.is(Schema.Struct({ paused: Schema.Literal(true) }))

export const describeLeftovers = Effect.fnUntraced(function* (
  reader: Reader.Service
): Effect.fn.Return<string, Store.StoreError> {
  const settings = yield* reader.records({ kind: QueueSettings.QUEUE })
  const paused = new Set(settings.filter(({ body }) => isPaused(body)).map(({ id }) => id))
  const queues = (yield* reader.queues)
    .filter(({ due, running, scheduled }) => due + running + scheduled > 0)
    .map(
      ({ due, queue, running, scheduled }) =>
        `  queue ${queue}${paused.has(queue) ? " (paused)" : ""}: ${due} due, ${scheduled} scheduled, ${running} running`
    )
  const kinds = (yield* reader.runs({ states: ["active"] })).flatMap(({ run }) =>
    run.stages.filter(({ state }) => state === "pending").map(({ name }) => Plan.kindOf(run.workflow, name))
  )
  return [...queues, `  stages: ${[...new Set(kinds)].sort().join(", ")}`].join("\n")
})
