/** Runs one history: its steps, then quiet, then an operator's retry of all that failed, checking throughout. */
import * as Cause from "effect/Cause"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Schedule from "effect/Schedule"
import { isStaleNews } from "./checks/check.js"
import { checksFor } from "./checks/index.js"
import { type History, hasJobs } from "./history.js"
import { narrate } from "./narrate.js"
import { countSituations } from "./situations.js"
import { makeActor } from "./world/actions.js"
import { Cluster, type Errand } from "./world/cluster.js"
import { forgetFibers } from "./world/host.js"
import { install } from "./world/installed.js"
import { steer } from "./world/requests.js"
import { World } from "./world/world.js"

export type Result = Pick<World, "violation" | "counts" | "points" | "trace" | "database">

/** Several times what the longest chain of faults, leases and retries takes. */
const PATIENCE_MS = 180_000

/** How long faults go on after the last step, in a history whose queue may be paused. */
const STEERED_MS = 4000

const unfinished = ({ database }: World) =>
  [...database.runs.values()].filter(({ jobs, run }) => jobs.length > 0 || run.state === "active")

/** Lets time pass until `notBefore` is reached and nothing is left to do, or jobs have had `waitMs` more. */
const settle = (world: World, cluster: Cluster, notBefore: () => number, waitMs = Number.POSITIVE_INFINITY) => {
  const { timeline } = world
  const giveUpAt = timeline.now + PATIENCE_MS
  const tick = () => world.announce("tick", undefined)
  while (world.violation === undefined) {
    const calmMs = timeline.now - notBefore()
    if (calmMs >= 0 && cluster.isSteady() && (calmMs >= waitMs || unfinished(world).length === 0)) return
    const stepped = timeline.step(tick)
    if (stepped === "spinning") world.violate("progress", "A fiber runs for ever without waiting.")
    if (stepped === "empty" || timeline.now > giveUpAt) {
      const left = unfinished(world).map(({ jobs, run }) => `${run.id} (${jobs.map(({ stage }) => stage).join(", ")})`)
      world.violate("progress", left.length > 0 ? `Never ended: ${left.join(", ")}.` : "A process never came to rest.")
    }
  }
}

const asOperator = (world: World, cluster: Cluster, run: Errand["run"]) => {
  if (world.violation) return
  const done: Errand["done"] = (exit) => {
    if (Exit.isFailure(exit)) world.violate("progress", `With no fault left: ${Cause.pretty(exit.cause)}`)
  }
  cluster.ask(undefined, { run, done, repeatable: true })
  settle(world, cluster, () => 0)
}

const show =
  (world: World): Errand["run"] =>
  ({ docflow }) =>
    Effect.gen(function* () {
      const failed = yield* docflow.list({ state: "failed" })
      for (const { id } of world.database.documents) {
        const listedAsFailed = failed.documents.some(({ document }) => document === id)
        const [status, history] = yield* Effect.all([docflow.status(id), docflow.history(id)])
        world.announce("shown", { status, history, listedAsFailed })
      }
    })

const redrive =
  (world: World): Errand["run"] =>
  ({ docflow, engine }) => {
    const failed = [...world.database.runs.values()]
      .map(({ run }) => run)
      .filter((run) => run.state === "failed" && !isStaleNews(world, run))
    const documents = new Set(failed.flatMap(({ subject }) => (subject?.kind === "document" ? subject.id : [])))
    // A run whose unique key another has taken must wait for that one to end.
    const retry = (id: string) =>
      Effect.retry(engine.retry(id), {
        while: ({ message }) => message.includes("unique key"),
        schedule: Schedule.spaced(500)
      })
    return Effect.zipRight(
      Effect.forEach(documents, (id) => docflow.retry(id)),
      Effect.forEach(failed, ({ id, subject }) => (subject?.kind === "document" ? Effect.void : retry(id)))
    )
  }

const play = (world: World) => {
  if (world.history.setup.installed) install(world)
  const cluster = new Cluster(world)
  world.act = makeActor(world, cluster)
  let lastStepMs = 0
  for (const step of world.history.steps) {
    if (!("atMs" in step.when)) continue
    world.timeline.after(step.when.atMs, () => world.act(step))
    lastStepMs = Math.max(lastStepMs, step.when.atMs + 1)
  }
  // Late requests land, and outages end, within the time for which they trouble somebody.
  const calmAt = () => Math.max(lastStepMs, world.outage?.until ?? 0, world.troubledUntil)
  const steered = hasJobs(world.history.setup) && world.history.steps.some((step) => step.do === "steer")
  settle(world, cluster, calmAt, steered ? STEERED_MS : undefined)
  world.armed = false
  if (steered) asOperator(world, cluster, (services) => steer("resume", services))
  if (!world.violation) world.announce("quiet", undefined)
  asOperator(world, cluster, show(world))
  asOperator(world, cluster, redrive(world))
  if (!world.violation) world.announce("redriven", undefined)
}

export const simulate = (history: History, options: { readonly trace?: boolean } = {}): Result => {
  const world = new World(history, options.trace ? [] : undefined)
  if (options.trace) world.observe(narrate(world))
  for (const { guarantee, watch } of checksFor(history.setup)) {
    world.observe(watch(world, (holds, message) => void (holds || world.violate(guarantee, message()))))
  }
  world.observe(countSituations(world))
  // Stack traces are slow to take, and would put the caller's own frames into the record of a defect.
  const { stackTraceLimit } = Error
  Error.stackTraceLimit = 0
  try {
    play(world)
  } finally {
    Error.stackTraceLimit = stackTraceLimit
    forgetFibers()
  }
  return world
}
