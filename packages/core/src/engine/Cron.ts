/** Defines a schedule: a job that starts once for each slot of a cron expression. Give it to workers as `cron`. */
import * as Effect from "effect/Effect"
import * as Either from "effect/Either"
import type { Engine } from "./Engine.js"
import type { InvalidInput } from "./Errors.js"
import * as Calendar from "./internal/cron/calendar.js"
import { type Definition, slotIn } from "./internal/cron/schedule.js"
import * as Scheduler from "./internal/cron/scheduler.js"
import { checkName } from "./internal/definitions.js"
import { encodeInput } from "./internal/starts.js"
import type { Plan } from "./Plan.js"
import type { Reader } from "./Reader.js"
import * as Start from "./Start.js"
import type { StoreError } from "./Store.js"
import type { Startable } from "./Workflow.js"

/** For `make`. */
export interface Options<Args> {
  /** Unique in the installation. By default, the job's. */
  readonly name?: string | undefined
  /** Minute, hour, day, month and weekday, perhaps after a second; or a nickname such as `@daily`. */
  readonly expression: string
  /** An IANA name, such as `Europe/Berlin`. Default `UTC`. */
  readonly timeZone?: string | undefined
  /** The same for every slot. */
  readonly args: Args
  readonly tenant?: string | undefined
}

/** What a worker takes in its option `cron`. */
export interface Schedule {
  readonly name: string
  readonly plan: Plan
  readonly definition: Definition
  /** The first slot that is later than `after`. */
  readonly next: (after: Date) => Date
}

/** Takes a job or a workflow. Its runs get the tag `cron:<name>`. Throws if the schedule is not well defined. */
export const make = <Args>(job: Startable<Args>, given: Options<NoInfer<Args>>): Schedule => {
  const { workflow } = job.plan
  const { args, name = workflow, timeZone = "UTC" } = given
  checkName("schedule", name)
  const expression = given.expression.trim().split(/\s+/).join(" ")
  const calendar = Calendar.make({ expression, timeZone })
  const input = Either.getOrThrowWith(encodeInput(job, args), (error) => error)
  const defaults = job.defaults && Either.getOrThrowWith(job.defaults(args), (error) => error)
  const start = { ...defaults, tenant: given.tenant, tags: [...(defaults?.tags ?? []), `cron:${name}`] }
  const { options, tenant } = Either.getOrThrowWith(Start.check(start), (error) => error)
  return {
    name,
    plan: job.plan,
    definition: { expression, timeZone, workflow, input, tenant, options },
    next: (after) => new Date(calendar.next(after.getTime()))
  }
}

/**
 * The slot for which a handler's run was started, however late it runs. For one that an operator started, the time
 * at which they did. Undefined if no schedule started it.
 */
export const slotOf = (context: { readonly run: string }): Date | undefined => {
  const slot = slotIn(context.run)
  return slot === undefined ? undefined : new Date(slot)
}

/** Installs the schedules and starts the slots that have come, as a worker does first. For a process that does not stay. */
export const catchUp = (
  schedules: ReadonlyArray<Schedule>
): Effect.Effect<void, InvalidInput | StoreError, Engine | Reader> =>
  Effect.flatMap(Scheduler.install(schedules), (scheduler) => scheduler.catchUp)
