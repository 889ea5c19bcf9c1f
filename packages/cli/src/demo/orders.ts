/** What the demo tells each of its worker processes. */
import * as Schema from "effect/Schema"

/** Under a name of their own, the demo's jobs and webhook are apart from those of every other document. */
export const WORKFLOW = "demo"

export const Orders = Schema.parseJson(
  Schema.Struct({
    /** The doomed worker fails its first preview, and stalls once its second is published. */
    doomed: Schema.Boolean,
    home: Schema.optional(Schema.String),
    databaseUrl: Schema.optional(Schema.Redacted(Schema.String)),
    databaseSchema: Schema.optional(Schema.String),
    blobs: Schema.optional(Schema.String),
    webhook: Schema.Struct({ url: Schema.Redacted(Schema.String), secret: Schema.Redacted(Schema.String) })
  })
)
export type Orders = typeof Orders.Type

export const workerName = (pid: number | undefined): string => `demo:${pid}`
