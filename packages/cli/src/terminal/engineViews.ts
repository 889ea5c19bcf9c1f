/** Queues, jobs and schedules as lines for a person. */
import type { Jobs, Model, QueueSettings, Queues, Schedules } from "docflow"
import { json, pairs } from "./text.js"
import { timeText } from "./values.js"

const rate = (given: QueueSettings.Rate | undefined): string | undefined =>
  given && `${given.count}/${timeText(given.perMs)}`

export const queue = (view: Queues.Queue): Array<string> => {
  const { concurrency, due, fair, holds, paused, running, scale, scheduled } = view
  const limits = { scale, concurrency, rate: rate(view.rate) }
  const tenants = { tenant_concurrency: view.tenantConcurrency, tenant_rate: rate(view.tenantRate), fair }
  return [
    pairs({ queue: view.queue, paused, due, scheduled, running, ...limits, ...tenants }),
    ...holds.map(({ tenant, until }) => pairs({ queue: view.queue, tenant, held_until: until }))
  ]
}

const progress = (given: Model.Progress | undefined): string | undefined =>
  given && [[given.done, given.total ?? []].flat().join("/"), given.message ?? []].flat().join(" ")

export const jobSummary = (job: Jobs.View): string =>
  pairs({
    job: job.id,
    name: job.name,
    state: job.state,
    attempts: job.attempts,
    reason: job.reason,
    progress: progress(job.progress),
    next_attempt_at: job.nextAttemptAt,
    tenant: job.tenant,
    updated_at: job.updatedAt
  })

const stage = ([name, { attempts, items, reason, state, ...rest }]: [string, Jobs.Stage]): string =>
  pairs({
    stage: name,
    state,
    attempts,
    reason,
    items: items && `${items.done}/${items.total}`,
    items_failed: items?.failed || undefined,
    progress: progress(rest.progress),
    message: rest.message
  })

export const job = (view: Jobs.View): Array<string> => [
  jobSummary(view),
  pairs({ priority: view.priority, tags: view.tags.join(",") || undefined, created_at: view.createdAt }),
  ...Object.entries(view.stages).map(stage),
  `input=${json(view.input ?? null)}`,
  ...(view.output === undefined ? [] : [`output=${json(view.output)}`])
]

export const schedule = (view: Schedules.View): string =>
  pairs({
    schedule: view.name,
    state: view.state,
    job: view.job,
    expression: view.expression,
    time_zone: view.timeZone,
    tenant: view.tenant,
    last_slot: view.lastSlot,
    next_slot: view.nextSlot
  })
