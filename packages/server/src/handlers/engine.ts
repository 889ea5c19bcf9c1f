import * as HttpApiBuilder from "@effect/platform/HttpApiBuilder"
import { Api } from "../api/Api.js"
import { Retrying, Why } from "../api/common.js"
import { Limits, Scale } from "../api/engine.js"
import { act, call, named } from "./calling.js"

export const jobs = HttpApiBuilder.group(Api, "jobs", (handlers) =>
  handlers
    .handle("list", ({ urlParams }) => call(({ jobs }) => jobs.list(urlParams), urlParams))
    .handle("show", ({ path }) => call(({ jobs }) => jobs.show(path.job)))
    .handle("history", ({ path }) => call(({ jobs }) => jobs.history(path.job)).pipe(named("history")))
    .handleRaw("cancel", ({ path }) => act(Why, ({ jobs }, why) => jobs.cancel(path.job, why)))
    .handleRaw("retry", ({ path }) => act(Retrying, ({ jobs }, options) => jobs.retry(path.job, options)))
)

export const queues = HttpApiBuilder.group(Api, "queues", (handlers) =>
  handlers
    .handle("list", () => call(({ queues }) => queues.list).pipe(named("queues")))
    .handle("show", ({ path }) => call(({ queues }) => queues.show(path.queue)))
    .handleRaw("pause", ({ path: { queue } }) => act(Why, ({ queues }, why) => queues.pause(queue, why)))
    .handleRaw("resume", ({ path: { queue } }) => act(Why, ({ queues }, why) => queues.resume(queue, why)))
    .handleRaw("scale", ({ path: { queue } }) =>
      act(Scale, ({ queues }, { concurrency, ...why }) => queues.scale(queue, concurrency, why))
    )
    .handleRaw("limit", ({ path: { queue } }) =>
      act(Limits, ({ queues }, { message, ...limits }) => queues.limit(queue, limits, { message }))
    )
)

export const cron = HttpApiBuilder.group(Api, "cron", (handlers) =>
  handlers
    .handle("list", () => call(({ cron }) => cron.list).pipe(named("schedules")))
    .handleRaw("pause", ({ path }) => act(Why, ({ cron }, why) => cron.pause(path.schedule, why)))
    .handleRaw("resume", ({ path }) => act(Why, ({ cron }, why) => cron.resume(path.schedule, why)))
    .handleRaw("run", ({ path }) => act(Why, ({ cron }, why) => cron.run(path.schedule, why)))
    .handleRaw("remove", ({ path }) => act(Why, ({ cron }, why) => cron.remove(path.schedule, why)))
)
