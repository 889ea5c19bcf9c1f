import * as Endpoint from "@effect/platform/HttpApiEndpoint"
import * as HttpApiGroup from "@effect/platform/HttpApiGroup"
import * as HttpApiSchema from "@effect/platform/HttpApiSchema"
import { Events, Search } from "docflow"
import * as Schema from "effect/Schema"
import { Authentication, Count, exactly, summary, text } from "./common.js"

export const EVENT_STREAM = "text/event-stream"

/** A position, or `latest` for only what is yet to come. */
const After = Schema.optional(Schema.Union(Schema.Literal("latest"), Count))

export const events = HttpApiGroup.make("events")
  .add(
    Endpoint.get("list", "/api/events")
      .setUrlParams(
        exactly({ after: After, limit: Schema.optional(Count.pipe(Schema.between(1, Search.MAX_LIMIT))), tenant: text })
      )
      .addSuccess(
        Schema.Struct({ events: Schema.Array(Events.Event.annotations({ identifier: "Event" })), next: Schema.Number })
      )
      .annotateContext(summary('The ends of documents, oldest first. "next" is the "after" of the next request.'))
  )
  .add(
    Endpoint.get("stream", "/api/events/stream")
      .setUrlParams(exactly({ after: After, tenant: text }))
      .setHeaders(Schema.Struct({ "last-event-id": Schema.optional(Count) }))
      .addSuccess(HttpApiSchema.Text({ contentType: EVENT_STREAM }))
      .annotateContext(summary("The same as server-sent events, without end"))
  )
  .middleware(Authentication)
