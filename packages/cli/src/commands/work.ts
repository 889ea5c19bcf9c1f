/** Runs a worker. */
import * as Command from "@effect/cli/Command"
import type * as Options from "@effect/cli/Options"
import { Cron, Diagnosis, Docflow, Maintenance, type Store, Worker } from "docflow"
import type { NodeDocflow } from "docflow/node"
import * as Effect from "effect/Effect"
import * as Application from "../Application.js"
import { EXIT, exitWith, UsageError } from "../errors.js"
import * as Installation from "../installation.js"
import { hostFlag, listen, portFlag } from "../listening.js"
import { settle } from "../settling.js"
import * as Output from "../terminal/Output.js"
import { remark } from "../terminal/troubleViews.js"
import { beside, outlast } from "../working.js"
import { type AnyCommand, type Failure, optional, parsed, switchFlag } from "./definition.js"

type Served = Readonly<Record<string, number>>

const parseQueues = (text: string): Served | undefined => {
  const entries = text.split(",").map((part) => /^\s*([^\s=]+)=(0*[1-9]\d*)\s*$/.exec(part))
  const queues = Object.fromEntries(entries.flatMap((entry) => (entry ? [[entry[1], Number(entry[2])]] : [])))
  return Object.keys(queues).length === entries.length ? queues : undefined
}

const announce = (all: Served, served: Served): Effect.Effect<void, UsageError, Output.Output> => {
  const unknown = Object.keys(served).find((name) => !Object.hasOwn(all, name))
  if (unknown)
    return new UsageError({ message: `There is no queue "${unknown}". Use: ${Object.keys(all).join(", ")}.` })
  const serving = Object.entries(served).map(([name, limit]) => `${name}=${limit}`)
  const others = Object.keys(all).filter((name) => !Object.hasOwn(served, name))
  const rest = others.length > 0 ? ` Not serving ${others.join(", ")}: those need another worker.` : ""
  return Output.note(`Serving ${serving.join(", ")}.${rest}`)
}

/** Settings that outlast a restart are easily forgotten. */
const announceSettings = Effect.fnUntraced(function* (
  served: Served
): Effect.fn.Return<void, Store.StoreError, Installation.EngineServices | Output.Output> {
  for (const view of yield* (yield* Installation.operations).queues.list) {
    const { queue, scale } = view
    if (!Object.hasOwn(served, queue)) continue
    yield* Effect.forEach(Diagnosis.closures(view).map(remark), Output.note)
    if (scale) yield* Output.note(`The queue ${queue} is scaled to ${scale}.`)
  }
})

export const runWorker = Effect.fnUntraced(function* (
  queues: Served | undefined,
  untilIdle: boolean
): Effect.fn.Return<void, Failure, NodeDocflow.Services | Output.Output> {
  const docflow = yield* Docflow.Docflow
  const { cron = [], workflows = [] } = yield* Application.Current
  const all = yield* Worker.queuesOf(workflows, docflow.concurrency)
  yield* announce(all, queues ?? all)
  yield* outlast(announceSettings(queues ?? all))
  // A signal is how a worker is meant to end, unless it was to reach idleness.
  if (!untilIdle)
    return yield* Effect.onInterrupt(outlast(docflow.work({ queues, workflows, cron })), () => exitWith(EXIT.done))
  const upkeep = Maintenance.shareOf(docflow.maintenance, { queues })
  // Slots that come later are left to the next worker, or there might never be an end.
  yield* outlast(Cron.catchUp([...upkeep.cron, ...cron]))
  // One question for both, since a job may submit a document, and a document's stage start a job.
  const names = [Docflow.DEFAULT_WORKFLOW, ...[...upkeep.jobs, ...workflows].map(({ plan }) => plan.workflow)]
  const idle = Effect.zipRight(docflow.idle(), docflow.jobs.idle(names))
  const working = outlast(docflow.work({ queues, workflows, maintenance: false }))
  yield* beside(working, outlast(settle(idle, { workflows: names })))
})

export const queuesFlag: Options.Options<Served | undefined> = optional(
  parsed("queues", "queues with their concurrency, each once, as in conversion=2,notification=10", parseQueues),
  "conversion=2,notification=10",
  "Serve only these queues, so many jobs at a time"
)

export const work: AnyCommand = Command.make(
  "work",
  {
    queues: queuesFlag,
    untilIdle: switchFlag("until-idle", "Exit once no document or job is queued or running"),
    metricsPort: portFlag("metrics-port", "Serve /metrics, /healthz and /readyz on this port"),
    host: hostFlag
  },
  ({ host, metricsPort, queues, untilIdle }) =>
    Effect.gen(function* () {
      if (metricsPort !== undefined)
        yield* Output.note(`Listening on ${yield* listen("makeProbes", metricsPort, host)}`)
      yield* runWorker(queues, untilIdle)
    }).pipe(Effect.scoped, Installation.openToWork)
).pipe(Command.withDescription("Run a worker"))
