import * as Endpoint from "@effect/platform/HttpApiEndpoint"
import * as HttpApiGroup from "@effect/platform/HttpApiGroup"
import * as HttpApiSchema from "@effect/platform/HttpApiSchema"
import { Cleanup, Document, Erasure, Reprocess, Retention } from "docflow"
import * as Schema from "effect/Schema"
import { Authentication, exactly, flag, millis, summary, text, Why } from "./common.js"
import { document, InTenant } from "./documents.js"

export const Cleaning = exactly({ apply: flag, olderThanMs: Schema.optional(millis), ...Why.fields })

const period = Schema.optional(Schema.NullOr(millis))

export const Retaining = exactly({ replacedMs: period, documentsMs: period, ...Why.fields })

export const Reprocessing = exactly({
  document: text,
  stage: text,
  state: Schema.optional(Document.State),
  reason: text,
  warning: text,
  pages: text,
  tenant: text,
  limit: Schema.optional(Schema.Number),
  dryRun: flag,
  ...Why.fields
})

export const upkeep = HttpApiGroup.make("upkeep")
  .add(
    Endpoint.del("delete")`/api/documents/${document}`
      .setUrlParams(InTenant)
      .setPayload(Why)
      .addSuccess(Erasure.Erased)
      .annotateContext(summary("Erase a document, for good"))
  )
  .add(
    Endpoint.del("deleteTenant")`/api/tenants/${HttpApiSchema.param("tenant", Schema.String)}`
      .setPayload(Why)
      .addSuccess(Erasure.TenantErased)
      .annotateContext(summary("Erase a tenant's documents, uploads and jobs, for good"))
  )
  .add(
    Endpoint.post("cleanup", "/api/cleanup")
      .setPayload(Cleaning)
      .addSuccess(Cleanup.Report)
      .annotateContext(summary('Say what can be reclaimed and, with "apply", do it'))
  )
  .add(
    Endpoint.get("retention", "/api/retention")
      .addSuccess(Retention.Policy)
      .annotateContext(summary("Show the retention policy"))
  )
  .add(
    Endpoint.patch("retain", "/api/retention")
      .setPayload(Retaining)
      .addSuccess(Retention.Policy)
      .annotateContext(summary("Change the retention policy; null keeps for ever"))
  )
  .add(
    Endpoint.post("reprocess", "/api/reprocess")
      .setPayload(Reprocessing)
      .addSuccess(Reprocess.Summary)
      .annotateContext(summary("Rebuild or backfill the stages that need it, with no second notification"))
  )
  .middleware(Authentication)
