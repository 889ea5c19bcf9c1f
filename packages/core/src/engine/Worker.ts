/** Runs workflows' stages. Any number of workers can share a store. */
import type * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import type { Schedule } from "./Cron.js"
import { Engine } from "./Engine.js"
import type { InvalidInput } from "./Errors.js"
import * as Scheduler from "./internal/cron/scheduler.js"
import { sessions } from "./internal/worker/session.js"
import { settingsOf } from "./internal/worker/settings.js"
import type { Reader } from "./Reader.js"
import type { Store, StoreError } from "./Store.js"
import { agreedConcurrency, type Runnable } from "./Workflow.js"

/** For `run`. */
export interface Options {
  /** The queues to serve, and how many jobs of each to run at a time. By default all, as their workflows say. */
  readonly queues?: Readonly<Record<string, number>> | undefined
  /** How long the worker may be silent before its jobs go to another. No limit on a job's length. Default 10 seconds. */
  readonly lease?: Duration.DurationInput | undefined
  /** How often to look for work when no hint comes. Default 1 second. */
  readonly pollInterval?: Duration.DurationInput | undefined
  /** How long running jobs get to finish at shutdown before they are handed back. Default 10 seconds. */
  readonly grace?: Duration.DurationInput | undefined
  /** How long an attempt's result may wait for those of other running attempts, to share a commit. Default none. */
  readonly gather?: Duration.DurationInput | undefined
  /** Shown in each attempt's record, such as a host name and process id. */
  readonly name?: string | undefined
  /** Schedules whose runs this worker starts. Any worker that has their jobs may do the work. */
  readonly cron?: ReadonlyArray<Schedule> | undefined
}

/** The services that these workflows' handlers need. */
export type Needs<W> = W extends Runnable<infer R> ? R : never

/** @internal The queues that a worker would serve, and how many jobs of each at a time. `defaults` are those of further workflows. */
export const queuesOf = (
  workflows: ReadonlyArray<Runnable<unknown>>,
  defaults: Readonly<Record<string, number>> = {}
): Effect.Effect<Record<string, number>, InvalidInput | StoreError, Engine> => {
  const agreed = workflows.map((workflow) => ({
    ...workflow,
    concurrency: agreedConcurrency([defaults, workflow.concurrency])
  }))
  return Effect.map(settingsOf(agreed, {}), ({ queues }) => ({
    ...defaults,
    ...Object.fromEntries(queues.map(({ limit, queue }) => [queue, limit]))
  }))
}

/** Works until interrupted, then shuts down gracefully. Once it has started, it outlasts any outage of the store. */
export const run = Effect.fnUntraced(function* <W extends Runnable<unknown>>(
  workflows: ReadonlyArray<W>,
  options: Options = {}
): Effect.fn.Return<never, InvalidInput | StoreError, Needs<W> | Engine | Store | Reader> {
  const settings = yield* settingsOf(workflows as ReadonlyArray<Runnable<Needs<W>>>, options)
  yield* Effect.forEach(workflows, (yield* Engine).register)
  const working = sessions(settings)
  const { cron = [] } = options
  if (cron.length === 0) return yield* working
  const scheduling = yield* Scheduler.install(cron)
  return yield* Effect.scopedWith((scope) => Effect.zipRight(Effect.forkIn(scheduling.loop, scope), working))
}, Effect.interruptible)
