/** Defines docflow's own jobs, which all run on one queue and report alike. */
import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import { Job, type Outcome, Retry, type Store, type Workflow } from "../../engine/index.js"
import type { BlobError } from "../Blobs.js"
import { blobTrouble } from "./artifacts.js"

export const MAINTENANCE_QUEUE = "maintenance"
export const MAINTENANCE_CONCURRENCY = 2

const Counts = Schema.Record({ key: Schema.String, value: Schema.Number })
/** What a pass did. With any `errors` it is tried again. */
export type Counts = typeof Counts.Type

export type Trouble = Store.StoreError | BlobError
export type Chore<Args> = Job.Job<Args, Counts, never>

export interface Options<Args, Encoded>
  extends Pick<Job.Options<Args, Encoded, Counts, Counts, never, never, never>, "retain"> {
  /** Ids only. */
  readonly args: Schema.Schema<Args, Encoded>
  /** One at a time, so that the slots of a schedule do not pile up. */
  readonly single?: boolean | undefined
  /** Must be safe to repeat, and to run beside itself. */
  readonly run: (args: Args, context: Workflow.Context<Args>) => Effect.Effect<Counts, Trouble | Outcome>
}

export const storeTrouble = ({ message }: Store.StoreError): Retry =>
  new Retry({ reason: "store_unavailable", message })

export const outcomeOf = (error: Trouble | Outcome): Outcome => {
  if (error._tag === "StoreError") return storeTrouble(error)
  return error._tag === "BlobError" ? blobTrouble(error) : error
}

export const jobName = (name: string): string => `docflow.${name}`

/** The job is `docflow.<name>`. It logs `<job>.completed` or `<job>.failed`, with its counts. */
export const chore = <Args, Encoded>(name: string, options: Options<Args, Encoded>): Chore<Args> => {
  const job = jobName(name)
  const failed = (facts: Readonly<Record<string, unknown>>): Effect.Effect<void> =>
    Effect.annotateLogs(Effect.logError(`${job}.failed`), facts)
  const report = (counts: Counts): Effect.Effect<Counts, Outcome> =>
    counts.errors
      ? Effect.zipRight(
          failed(counts),
          new Retry({ reason: "partly_failed", message: `${counts.errors} could not be done. The log says why.` })
        )
      : Effect.as(Effect.annotateLogs(Effect.logInfo(`${job}.completed`), counts), counts)
  return Job.make(job, {
    args: options.args,
    output: Counts,
    queue: MAINTENANCE_QUEUE,
    concurrency: MAINTENANCE_CONCURRENCY,
    retain: options.retain ?? "1 day",
    retry: { maxAttempts: 12, deadline: "1 day" },
    unique: options.single ? { by: [] } : undefined,
    run: (args, context) =>
      options.run(args, context).pipe(
        Effect.mapError(outcomeOf),
        Effect.tapError(({ _tag, reason }) => (_tag === "Snooze" ? Effect.void : failed({ reason }))),
        Effect.flatMap(report)
      )
  })
}
