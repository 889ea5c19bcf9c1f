/** A user's own workflow, whose stages can end in every way that the engine knows. */
import { Cancel, Discard, type Outcome, Retry, type RetryPolicy, Snooze, Stages, Workflow } from "docflow"
import * as Exit from "effect/Exit"
import * as Schema from "effect/Schema"
import { SNOOZE_MS } from "../history.js"
import type { Work } from "../world/facts.js"
import type { Host } from "../world/host.js"
import type { World } from "../world/world.js"
import { call, HANG, type Port, UNRULY_TEXT, watched } from "./call.js"

const OUTCOMES: Readonly<Record<string, (reason: string) => Exit.Exit<never, Outcome>>> = {
  task_retry: (reason) => Exit.fail(new Retry({ reason, message: UNRULY_TEXT })),
  task_snooze: (reason) => Exit.fail(new Snooze({ reason, delay: SNOOZE_MS })),
  task_hold_queue: (reason) => Exit.fail(new Snooze({ reason, delay: SNOOZE_MS, hold: "queue" })),
  task_hold_tenant: (reason) => Exit.fail(new Snooze({ reason, delay: SNOOZE_MS, hold: "tenant" })),
  task_bad_input: (reason) => Exit.fail(new Discard({ reason, fault: "input" })),
  task_bad_environment: (reason) => Exit.fail(new Discard({ reason, fault: "environment" })),
  task_cancel: (reason) => Exit.fail(new Cancel({ reason }))
}

export const tasksPort: Port = {
  name: "task",
  calls: { run: 5 },
  faults: [...Object.keys(OUTCOMES), "defect", HANG],
  losesReplies: false
}

/** One attempt of a user's own code, which gives `output` unless a fault befalls it. */
export const runTask = <A>(world: World, host: Host, about: Pick<Work, "run" | "stage" | "item">, output: A) =>
  watched(
    world,
    host,
    about,
    call<A, Outcome>(world, host, {
      name: "task.run",
      perform: () => Exit.succeed(output),
      fail: (how) => OUTCOMES[how]?.(how) ?? Exit.die(UNRULY_TEXT)
    })
  )

export const makeScan = (world: World, host: Host, retry: RetryPolicy.Options) =>
  Stages.make().stage("scan", {
    before: "validate",
    queue: "validation",
    retry,
    output: Schema.String,
    run: ({ run }) => runTask(world, host, { run, stage: "scan" }, "clean")
  })

export const makeTasks = (world: World, host: Host, retry: RetryPolicy.Options) => {
  const stage = (name: string) => ({
    retry,
    output: Schema.String,
    run: ({ attempt, run }: Workflow.Attempt<string, unknown>) =>
      runTask(world, host, { run, stage: name }, `${name} ${attempt}`)
  })
  return Workflow.make("tasks", { input: Schema.String })
    .stage("left", stage("left"))
    .stage("right", stage("right"))
    .stage("further", { ...stage("further"), after: ["right"] })
    .stage("join", { ...stage("join"), after: ["left", "further"] })
}
