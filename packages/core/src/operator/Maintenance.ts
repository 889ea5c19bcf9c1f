/** docflow's own jobs and their schedules. A worker that serves their queue runs them, and starts the scheduled ones. */
import { type Chore, MAINTENANCE_CONCURRENCY, MAINTENANCE_QUEUE } from "../documents/internal/chore.js"
import type * as Intake from "../documents/internal/intake.js"
import { tombstones } from "../documents/internal/tombstone.js"
import { Cron, type Workflow } from "../engine/index.js"
import type { Options, WorkOptions } from "./Docflow.js"
import { erase } from "./internal/erasure.js"
import { applyRetention } from "./internal/expiry.js"
import { tendDeadLetters } from "./internal/letters/upkeep.js"
import { reconciler } from "./internal/reconciler.js"
import { eraseTenant } from "./internal/tenantErasure.js"
import { expireUploads, purgeUploads } from "./internal/uploadSweeps.js"

export const QUEUE: string = MAINTENANCE_QUEUE
export const CONCURRENCY: number = MAINTENANCE_CONCURRENCY

export interface Maintenance {
  readonly jobs: ReadonlyArray<Workflow.Runnable<never>>
  readonly cron: ReadonlyArray<Cron.Schedule>
}

const define = (
  dependencies: Intake.Dependencies,
  { maxDeadLetters }: Pick<Options, "maxDeadLetters">
): Maintenance => {
  const scheduled: ReadonlyArray<readonly [expression: string, job: Chore<null>]> = [
    [maxDeadLetters === undefined ? "47 * * * *" : "*/5 * * * *", tendDeadLetters(dependencies, maxDeadLetters)],
    ["7 * * * *", expireUploads(dependencies)],
    ["12 * * * *", reconciler(dependencies)],
    ["17 * * * *", purgeUploads(dependencies)],
    ["27 3 * * *", applyRetention(dependencies)]
  ]
  const onDemand: ReadonlyArray<Workflow.Runnable<never>> = [
    ...tombstones(dependencies.blobs),
    erase(dependencies),
    eraseTenant(dependencies)
  ]
  return {
    jobs: [...scheduled.map(([, job]) => job), ...onDemand],
    cron: scheduled.map(([expression, job]) => Cron.make(job, { expression, args: null }))
  }
}

/** Defined when first used, since most processes run no worker. */
export const make: typeof define = (dependencies, options) => {
  let defined: Maintenance | undefined
  const get = (): Maintenance => {
    defined ??= define(dependencies, options)
    return defined
  }
  return {
    get jobs(): Maintenance["jobs"] {
      return get().jobs
    },
    get cron(): Maintenance["cron"] {
      return get().cron
    }
  }
}

/** The part that falls to a worker with these options. */
export const shareOf = (all: Maintenance, { maintenance = true, queues }: WorkOptions): Maintenance =>
  queues === undefined || Object.hasOwn(queues, QUEUE)
    ? { jobs: all.jobs, cron: maintenance ? all.cron : [] }
    : { jobs: [], cron: [] }
