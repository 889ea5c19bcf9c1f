/** Jobs, queues and schedules. */
import * as Endpoint from "@effect/platform/HttpApiEndpoint"
import * as HttpApiGroup from "@effect/platform/HttpApiGroup"
import * as HttpApiSchema from "@effect/platform/HttpApiSchema"
import { Jobs, Queues, Schedules } from "docflow"
import * as Schema from "effect/Schema"
import { Authentication, exactly, paging, Retrying, summary, text, Why } from "./common.js"

const Job = Jobs.View.annotations({ identifier: "Job" })
export const job = HttpApiSchema.param("job", Schema.String)

export const jobs = HttpApiGroup.make("jobs")
  .add(
    Endpoint.get("list", "/api/jobs")
      .setUrlParams(
        exactly({ name: text, state: Schema.optional(Jobs.State), tag: text, reason: text, tenant: text, ...paging })
      )
      .addSuccess(Schema.Struct({ jobs: Schema.Array(Job), next: text }))
      .annotateContext(summary("Search an application's own jobs, newest first"))
  )
  .add(Endpoint.get("show")`/api/jobs/${job}`.addSuccess(Job).annotateContext(summary("Show a job")))
  .add(
    Endpoint.get("history")`/api/jobs/${job}/history`
      .addSuccess(Schema.Struct({ history: Schema.Array(Jobs.Entry) }))
      .annotateContext(summary("Every attempt, change of state and action"))
  )
  .add(
    Endpoint.post("cancel")`/api/jobs/${job}/cancel`
      .setPayload(Why)
      .addSuccess(Job)
      .annotateContext(summary("Stop a job that is under way or has failed"))
  )
  .add(
    Endpoint.post("retry")`/api/jobs/${job}/retry`
      .setPayload(Retrying)
      .addSuccess(Job)
      .annotateContext(summary("Queue a failed job again, or end its wait for a retry"))
  )
  .middleware(Authentication)

const Queue = Queues.Queue.annotations({ identifier: "Queue" })
const queue = HttpApiSchema.param("queue", Schema.String)

const clearable = <A, I>(schema: Schema.Schema<A, I>): Schema.optional<Schema.NullOr<Schema.Schema<A, I>>> =>
  Schema.optional(Schema.NullOr(schema))

const Rate = exactly({
  count: Schema.Number,
  per: Schema.propertySignature(Schema.Number).pipe(Schema.fromKey("perMs"))
})

export const Scale = exactly({ concurrency: Schema.NullOr(Schema.Number), ...Why.fields })

export const Limits = exactly({
  concurrency: clearable(Schema.Number),
  rate: clearable(Rate),
  tenantConcurrency: clearable(Schema.Number),
  tenantRate: clearable(Rate),
  fair: clearable(Schema.Boolean),
  ...Why.fields
})

export const queues = HttpApiGroup.make("queues")
  .add(
    Endpoint.get("list", "/api/queues")
      .addSuccess(Schema.Struct({ queues: Schema.Array(Queue) }))
      .annotateContext(summary("List queues, with their jobs and limits"))
  )
  .add(Endpoint.get("show")`/api/queues/${queue}`.addSuccess(Queue).annotateContext(summary("Show a queue")))
  .add(
    Endpoint.post("pause")`/api/queues/${queue}/pause`
      .setPayload(Why)
      .addSuccess(Queue)
      .annotateContext(summary("Let running jobs finish, and start no more"))
  )
  .add(
    Endpoint.post("resume")`/api/queues/${queue}/resume`
      .setPayload(Why)
      .addSuccess(Queue)
      .annotateContext(summary("End a pause, and any holds"))
  )
  .add(
    Endpoint.post("scale")`/api/queues/${queue}/scale`
      .setPayload(Scale)
      .addSuccess(Queue)
      .annotateContext(summary("Set how many jobs each worker runs at a time; null leaves it to them"))
  )
  .add(
    Endpoint.post("limit")`/api/queues/${queue}/limit`
      .setPayload(Limits)
      .addSuccess(Queue)
      .annotateContext(summary("Set limits for all workers together; null clears one"))
  )
  .middleware(Authentication)

const Schedule = Schedules.View.annotations({ identifier: "Schedule" })
const schedule = HttpApiSchema.param("schedule", Schema.String)

export const cron = HttpApiGroup.make("cron")
  .add(
    Endpoint.get("list", "/api/cron")
      .addSuccess(Schema.Struct({ schedules: Schema.Array(Schedule) }))
      .annotateContext(summary("List schedules"))
  )
  .add(
    Endpoint.post("pause")`/api/cron/${schedule}/pause`
      .setPayload(Why)
      .addSuccess(Schedule)
      .annotateContext(summary("Start no runs for its slots"))
  )
  .add(
    Endpoint.post("resume")`/api/cron/${schedule}/resume`
      .setPayload(Why)
      .addSuccess(Schedule)
      .annotateContext(summary("End a pause, from the next slot on"))
  )
  .add(
    Endpoint.post("run")`/api/cron/${schedule}/run`
      .setPayload(Why)
      .addSuccess(Schema.Struct({ run: Schema.String, created: Schema.Boolean }))
      .annotateContext(summary("Start a schedule's job now"))
  )
  .add(
    Endpoint.del("remove")`/api/cron/${schedule}`
      .setPayload(Why)
      .annotateContext(summary("Forget a schedule, until a worker starts that has it"))
  )
  .middleware(Authentication)
