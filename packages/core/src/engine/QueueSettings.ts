/** How a queue is steered across all workers. They are kept as a record, which stores read when they claim. */
import * as Schema from "effect/Schema"

/** The kind of that record. Its id is the queue's name, and a queue without one costs a claim nothing. */
export const QUEUE = "queue"

const Count = Schema.Int.pipe(Schema.between(1, 1_000_000_000))

/** No window of `perMs` holds more than `count` claims. */
export const Rate = Schema.Struct({ count: Count, perMs: Schema.Int.pipe(Schema.between(1, 31 * 86_400_000)) })
export type Rate = typeof Rate.Type

/** The body of that record. */
export const QueueSettings = Schema.Struct({
  paused: Schema.optional(Schema.Boolean),
  /** Jobs at a time on each worker that serves the queue, in place of the worker's own setting. */
  scale: Schema.optional(Count),
  /** Jobs at a time on all workers together. */
  concurrency: Schema.optional(Count),
  rate: Schema.optional(Rate),
  /** As above, for each tenant. Jobs that have no tenant count as one more. */
  tenantConcurrency: Schema.optional(Count),
  tenantRate: Schema.optional(Rate),
  /**
   * Tenants take turns, one job each, in order of name from where the last claim stopped; priority counts within a
   * tenant. A limit for each tenant implies it.
   */
  fair: Schema.optional(Schema.Boolean)
})
export type QueueSettings = typeof QueueSettings.Type
