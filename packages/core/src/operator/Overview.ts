/** The state of the whole installation, at a cost that does not grow with its completed documents. Times are ISO 8601. */
import type * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import { iso, lengthOf } from "../documents/internal/time.js"
import { InvalidInput, type Reader, Store } from "../engine/index.js"
import * as Diagnosis from "./Diagnosis.js"
import * as Queues from "./Queues.js"

const MINUTE_MS = 60_000
const MAX_SPAN_MINUTES = 7 * 24 * 60
const DEFAULT_STEPS = 60

/** What `overview` gives. */
export const Overview = Schema.Struct({
  at: Schema.String,
  /** When the first step of `activity` begins. The last is still under way. */
  from: Schema.String,
  stepMs: Schema.Number,
  /** The attempts that ended in each step, by queue, oldest first. A step that had none is left out. */
  activity: Schema.Array(Schema.Struct({ ...Store.Activity.fields, at: Schema.String })),
  queues: Schema.Array(Queues.Queue),
  workers: Schema.Array(Diagnosis.Worker),
  deadLetters: Schema.Number
})
export type Overview = typeof Overview.Type

/** Each is rounded up to whole minutes. */
export interface Options {
  /** How far back `activity` goes. Default 1 hour, and at most 7 days. */
  readonly span?: Duration.DurationInput | undefined
  /** Default a sixtieth of the span. */
  readonly step?: Duration.DurationInput | undefined
}

const minutesOf = (name: string, given: Duration.DurationInput): Effect.Effect<number, InvalidInput> => {
  const minutes = Math.ceil(lengthOf(given) / MINUTE_MS)
  if (minutes >= 1 && minutes <= MAX_SPAN_MINUTES) return Effect.succeed(minutes)
  return new InvalidInput({ message: `The overview's ${name} is a duration from a minute to 7 days.` })
}

/** @internal */
export const read = Effect.fnUntraced(function* (
  reader: Reader.Service,
  queues: Queues.Service,
  { span = "1 hour", step }: Options = {}
): Effect.fn.Return<Overview, InvalidInput | Store.StoreError> {
  const spanMs = (yield* minutesOf("span", span)) * MINUTE_MS
  const stepMs = (yield* minutesOf("step", step ?? spanMs / DEFAULT_STEPS)) * MINUTE_MS
  const now = yield* reader.now
  // From the start of a step, so that the first is whole.
  const from = Math.floor((now - spanMs) / stepMs) * stepMs + stepMs
  const [activity, views, workers, failed] = yield* Effect.all(
    [
      reader.activity({ sinceMs: now - from + stepMs, stepMs }),
      queues.list,
      Diagnosis.workers(reader),
      reader.tally({ states: ["failed"], dismissed: false })
    ],
    { concurrency: 2 }
  )
  return {
    at: iso(now),
    from: iso(from),
    stepMs,
    activity: activity.filter(({ at }) => at >= from).map((each) => ({ ...each, at: iso(each.at) })),
    queues: views,
    workers,
    deadLetters: failed.reduce((sum, { count }) => sum + count, 0)
  }
})
