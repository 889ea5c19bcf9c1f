import * as Endpoint from "@effect/platform/HttpApiEndpoint"
import * as HttpApiGroup from "@effect/platform/HttpApiGroup"
import * as HttpApiSchema from "@effect/platform/HttpApiSchema"
import { DeadLetters } from "docflow"
import * as Schema from "effect/Schema"
import { Authentication, exactly, flag, paging, summary, Why } from "./common.js"
import { InTenant } from "./documents.js"

const letter = HttpApiSchema.param("letter", Schema.String)

const criteria = { ...DeadLetters.Criteria.fields, removed: Schema.optional(Schema.BooleanFromString) }

export const Order = exactly({
  ...DeadLetters.Criteria.fields,
  ids: Schema.optional(Schema.Array(Schema.String)),
  all: flag,
  dryRun: flag,
  ...Why.fields
})

export const deadLetters = HttpApiGroup.make("deadLetters")
  .add(
    Endpoint.get("list", "/api/dead-letters")
      .setUrlParams(exactly({ ...criteria, ...paging }))
      .addSuccess(DeadLetters.Page)
      .annotateContext(summary("Search the failed runs that nobody has dealt with"))
  )
  .add(
    Endpoint.get("stats", "/api/dead-letters/stats")
      .setUrlParams(exactly(criteria))
      .addSuccess(DeadLetters.Stats)
      .annotateContext(summary("Count them, by error and by stage"))
  )
  .add(
    Endpoint.get("show")`/api/dead-letters/${letter}`
      .setUrlParams(InTenant)
      .addSuccess(DeadLetters.Entry)
      .annotateContext(summary("Show one, by its id or its document's"))
  )
  .add(
    Endpoint.post("retry", "/api/dead-letters/retry")
      .setPayload(Order)
      .addSuccess(DeadLetters.Report)
      .annotateContext(summary("Queue them again. Needs ids, a criterion or all."))
  )
  .add(
    Endpoint.post("remove", "/api/dead-letters/remove")
      .setPayload(Order)
      .addSuccess(DeadLetters.Report)
      .annotateContext(summary("Take them out of the dead letters. Needs ids, a criterion or all."))
  )
  .middleware(Authentication)
