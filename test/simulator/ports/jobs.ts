/** A user's own job, fan-out and schedule, all in one queue. Their input says how they were asked for. */
import { Cron, Job, type RetryPolicy, Workflow } from "docflow"
import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import { type Order, QUEUE, SLOT_MS } from "../history.js"
import type { Host } from "../world/host.js"
import type { World } from "../world/world.js"
import { runTask } from "./tasks.js"

const input = Schema.Any as Schema.Schema<Order>

export const makeJobs = (world: World, host: Host, retry: RetryPolicy.Options) => {
  const common = { queue: QUEUE, retry, output: Schema.String }
  const chore = Job.make("chore", {
    ...common,
    args: input,
    run: (_, { run }) => runTask(world, host, { run, stage: "run" }, "done"),
    onFailure: () => Effect.void
  })
  const batch = Workflow.make("batch", { input, onFailure: { queue: QUEUE, run: () => Effect.void } })
    .fanOut("each", {
      ...common,
      item: Schema.String,
      items: ({ input: { items = 0 }, run }) =>
        runTask(
          world,
          host,
          { run, stage: "each" },
          Array.from({ length: items }, (_, index) => `item ${index + 1}`)
        ),
      run: ({ attempt, index, item, run }) =>
        runTask(world, host, { run, stage: "each", item: index + 1 }, `${item} #${attempt}`)
    })
    .stage("sum", {
      ...common,
      after: ["each"],
      run: ({ results, run }) => runTask(world, host, { run, stage: "sum" }, results.each.join())
    })
  const cron = world.history.setup.cron
    ? [Cron.make(chore, { expression: `*/${SLOT_MS / 1000} * * * * *`, args: { name: "cron" } })]
    : []
  return { chore, batch, cron }
}
