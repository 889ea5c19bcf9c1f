/** A worker's options, checked and filled in. */
import * as Context from "effect/Context"
import type * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import { Engine } from "../../Engine.js"
import { InvalidInput } from "../../Errors.js"
import * as Plan from "../../Plan.js"
import type * as Store from "../../Store.js"
import type { Options } from "../../Worker.js"
import { agreedConcurrency, type Handler, type Runnable } from "../../Workflow.js"
import { millisOf } from "../millis.js"

const DEFAULT_CONCURRENCY = 10
const MAX_CONCURRENCY = 100_000

/** From this many claims in one reply, a worker keeps two calls under way. Only the simulator asks for fewer. */
export class FloodSize extends Context.Reference<FloodSize>()("docflow/FloodSize", {
  defaultValue: (): number => 100
}) {}

export interface Settings<R> {
  readonly name: string
  readonly handlers: ReadonlyMap<string, Handler<R>>
  /** Each queue that is served, with its whole concurrency as the limit. */
  readonly queues: ReadonlyArray<Store.Demand>
  readonly bars: Store.Exchange["bars"]
  readonly leaseMs: number
  readonly pollMs: number
  readonly graceMs: number
  readonly gatherMs: number
}

const millis = (name: string, input: Duration.DurationInput, leastMs: number): Effect.Effect<number, InvalidInput> => {
  const ms = millisOf(input)
  return ms >= leastMs && ms <= 86_400_000
    ? Effect.succeed(ms)
    : new InvalidInput({ message: `A worker's ${name} must be between ${leastMs} ms and a day.` })
}

/** A run's jobs go where its plan says, so a stage is also looked for in any queue that it has moved from. */
const kindsByQueue = (
  handlers: ReadonlyArray<Handler<unknown>>,
  plans: ReadonlyArray<Plan.Plan>
): Map<string, Set<string>> => {
  const known = new Set(handlers.map(({ kind }) => kind))
  const earlier = plans.flatMap(({ stages, workflow }) =>
    stages.map((stage) => ({ kind: Plan.kindOf(workflow, stage.name), stage }))
  )
  const placed = new Map<string, Set<string>>()
  for (const { kind, stage } of [...handlers, ...earlier]) {
    if (known.has(kind)) placed.set(stage.queue, (placed.get(stage.queue) ?? new Set<string>()).add(kind))
  }
  return placed
}

/** A name that two definitions have. Each is known by its first handler, which it keeps as stages are added. */
const sharedName = (workflows: ReadonlyArray<Runnable<unknown>>): string | undefined => {
  const firsts = new Map<string, Handler<unknown>>()
  for (const { handlers, plan } of workflows) {
    for (const { stages, workflow } of [plan, ...Plan.hooksOf(plan)]) {
      const first = handlers.find(({ stage }) => stage === stages[0])
      if (first && (firsts.get(workflow) ?? first) !== first) return workflow
      if (first) firsts.set(workflow, first)
    }
  }
  return undefined
}

export const settingsOf = Effect.fnUntraced(function* <R>(
  workflows: ReadonlyArray<Runnable<R>>,
  options: Options
): Effect.fn.Return<Settings<R>, InvalidInput | Store.StoreError, Engine> {
  const twice = sharedName(workflows)
  if (twice) return yield* new InvalidInput({ message: `Two jobs or workflows are named ${twice}. Rename one.` })
  const handlers = workflows.flatMap((workflow) => workflow.handlers)
  const placed = kindsByQueue(handlers, yield* (yield* Engine).plans)
  const concurrency = new Map(Object.entries(agreedConcurrency(workflows.map((workflow) => workflow.concurrency))))
  const defaults = [...placed.keys()].map((queue) => [queue, concurrency.get(queue) ?? DEFAULT_CONCURRENCY] as const)
  const queues: Array<Store.Demand> = []
  for (const [queue, limit] of options.queues ? Object.entries(options.queues) : defaults) {
    const kinds = [...(placed.get(queue) ?? [])]
    if (kinds.length === 0) {
      const known = [...placed.keys()].join(", ")
      return yield* new InvalidInput({ message: `No stage uses the queue ${JSON.stringify(queue)}. Use: ${known}.` })
    }
    if (!Number.isInteger(limit) || limit < 1 || limit > MAX_CONCURRENCY) {
      const message = `The concurrency of ${queue} must be a whole number from 1 to ${MAX_CONCURRENCY}.`
      return yield* new InvalidInput({ message })
    }
    queues.push({ queue, kinds, limit })
  }
  return {
    name: options.name ?? "worker",
    handlers: new Map(handlers.map((handler) => [handler.kind, handler])),
    queues,
    bars: handlers.flatMap(({ kind, unless }) => (unless ? [{ kind, record: unless }] : [])),
    leaseMs: yield* millis("lease", options.lease ?? "10 seconds", 100),
    pollMs: yield* millis("pollInterval", options.pollInterval ?? "1 second", 1),
    graceMs: yield* millis("grace", options.grace ?? "10 seconds", 0),
    gatherMs: yield* millis("gather", options.gather ?? 0, 0)
  }
})
