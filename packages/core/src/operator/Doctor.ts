/** What is wrong with an installation, and how to mend it. */
import type * as Duration from "effect/Duration"
import * as Schema from "effect/Schema"
import type { Event } from "../engine/index.js"

/** What the doctor looks at. */
export const Check = Schema.Literal(
  "database",
  "schema",
  "blobs",
  "converter",
  "workers",
  "vacuum",
  "successors",
  "artifacts",
  "orphans"
)
export type Check = typeof Check.Type

/** @internal */
export const MAX_EXAMPLES = 10

/** One kind of trouble, however many things have it. */
export const Finding = Schema.Struct({
  check: Check,
  /** A `warning` is no fault. `fixed` is an error that this call has mended, or has queued the mending of. */
  level: Schema.Literal("error", "warning", "fixed"),
  message: Schema.String,
  remedy: Schema.String,
  /** How many runs, documents or blobs it is about, and the ids or keys of the first ten. */
  count: Schema.optional(Schema.Number),
  examples: Schema.optional(Schema.Array(Schema.String))
})
export type Finding = typeof Finding.Type

/** What `doctor` gives. */
export const Report = Schema.Struct({
  /** No finding is an error. */
  ok: Schema.Boolean,
  /** The checks that ran. Some cannot while the database or the blob store is at fault. */
  checked: Schema.Array(Check),
  findings: Schema.Array(Finding)
})
export type Report = typeof Report.Type

/** @internal For the faults that also keep the service from opening. Their messages say more. */
export const REMEDIES = {
  database: "Check that the database is up, and that DOCFLOW_DATABASE_URL or DOCFLOW_HOME names it.",
  schema: 'Run "docflow migrate", or upgrade docflow if the schema is newer than it.',
  blobs: "Check that DOCFLOW_BLOBS names this installation's store, and that it is mounted, writable and has room."
} as const

/** @internal */
export const reportOf = (checked: ReadonlyArray<Check>, findings: ReadonlyArray<Finding>): Report => ({
  ok: findings.every(({ level }) => level !== "error"),
  checked,
  findings
})

/** For `doctor`. */
export interface Options extends Event.Author {
  /** Queues the jobs that are missing, and rebuilds the artifacts that are. Deletes nothing. */
  readonly fix?: boolean | undefined
  /** A transaction that is older is a fault. Default 10 minutes. */
  readonly transactionAge?: Duration.DurationInput | undefined
}
