/** The document workflow, built on the engine's public API. */
import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import { Model, type RetryPolicy, Workflow } from "../../engine/index.js"
import { Notification } from "../Notifier.js"
import * as Conversion from "./conversion.js"
import * as Notifying from "./notification.js"
import { Delivered, Described, Input, Previewed, Validated } from "./stored.js"
import { webhookRef } from "./webhook.js"

export type StageName = "validate" | "preview" | "metadata" | "finalize" | "notify"
export type DocumentWorkflow = Workflow.Runnable<never> & Workflow.Startable<Input>

export interface Options {
  readonly name: string
  readonly retry: { readonly [Stage in StageName]?: RetryPolicy.Options } | undefined
}

/** The built-in queues, and how many jobs of each a worker runs at a time. */
export const QUEUES: Readonly<Record<string, number>> = { validation: 4, conversion: 4, metadata: 4, notification: 10 }

/** The converter keeps its own, shorter deadline; this one also covers the wait for a free converter. */
const CONVERTING: RetryPolicy.Options = { deadline: "1 hour" }
/** Rides out a receiver or a database that is down for about half an hour. */
const NOTIFYING: RetryPolicy.Options = { maxAttempts: 12 }

export const makeWorkflow = (ports: Conversion.Ports & Notifying.Ports, { name, retry }: Options): DocumentWorkflow => {
  const converting = (stage: StageName, queue: string): { queue: string; retry: RetryPolicy.Options } => ({
    queue,
    retry: { ...CONVERTING, ...retry?.[stage] }
  })
  const preparing = { queue: "notification", retry: { ...NOTIFYING, ...retry?.finalize } }
  const unless = ports.notifier.external ? undefined : webhookRef(name)
  const sending = { queue: "notification", retry: { ...NOTIFYING, ...retry?.notify }, unless }
  // Below any plan that an application defines, so that the stock commands never displace one.
  const version = retry ? 1 : 0

  const onStop = Workflow.make(`${name}-stopped`, { input: Model.Stopped, version, retain: "forever" })
    .stage("describe", {
      ...preparing,
      unless,
      output: Schema.NullOr(Notification),
      run: (attempt) => Notifying.describeStop(ports, attempt)
    })
    .stage("announce", {
      ...sending,
      after: ["describe"],
      run: (attempt) =>
        attempt.results.describe ? Notifying.deliver(ports, attempt, attempt.results.describe) : Effect.void
    })

  return Workflow.make(name, { input: Input, version, concurrency: QUEUES, onStop, retain: "forever" })
    .stage("validate", {
      ...converting("validate", "validation"),
      output: Validated,
      run: (attempt) => Conversion.validate(ports, attempt)
    })
    .stage("preview", {
      ...converting("preview", "conversion"),
      after: ["validate"],
      output: Previewed,
      run: (attempt) => Conversion.preview(ports, attempt)
    })
    .stage("metadata", {
      ...converting("metadata", "metadata"),
      after: ["validate"],
      output: Described,
      run: (attempt) => Conversion.metadata(ports, attempt)
    })
    .stage("finalize", {
      ...preparing,
      after: ["preview", "metadata"],
      output: Notification,
      run: ({ run }) => Notifying.finalize(ports, run)
    })
    .stage("notify", {
      ...sending,
      after: ["finalize"],
      output: Delivered,
      run: (attempt) => Notifying.deliver(ports, attempt, attempt.results.finalize)
    })
}
