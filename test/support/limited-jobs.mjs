/** What the limits' worker processes run: a queue for each test. */
import { Job } from "docflow"
import { Effect, Schema } from "effect"

/** Takes this many milliseconds. Given null, its first attempt never ends. */
const sleeper = (queue) =>
  Job.make(queue, {
    args: Schema.NullOr(Schema.Number),
    queue,
    run: (ms, { attempt }) => (ms === null && attempt === 1 ? Effect.never : Effect.sleep(ms ?? 0))
  })

export const jobs = Object.fromEntries(
  ["full", "shared", "rated", "tenants", "fair", "flooded", "killed"].map((q) => [q, sleeper(q)])
)
