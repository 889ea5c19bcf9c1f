import * as Endpoint from "@effect/platform/HttpApiEndpoint"
import * as HttpApiGroup from "@effect/platform/HttpApiGroup"
import { Audit, Diagnosis, Doctor, Health, Overview, Verification } from "docflow"
import * as Schema from "effect/Schema"
import { Authentication, Count, exactly, flag, paging, summary, text, Why } from "./common.js"
import { document, InTenant } from "./documents.js"
import { job } from "./engine.js"

export const Examining = exactly({ fix: flag, ...Why.fields })

export const diagnosis = HttpApiGroup.make("diagnosis")
  .add(
    Endpoint.get("overview", "/api/overview")
      .setUrlParams(exactly({ spanMs: Schema.optional(Count), stepMs: Schema.optional(Count) }))
      .addSuccess(Overview.Overview)
      .annotateContext(summary("Throughput and failures over time, queues, workers and the number of dead letters"))
  )
  .add(
    Endpoint.get("whyDocument")`/api/documents/${document}/why`
      .setUrlParams(InTenant)
      .addSuccess(Diagnosis.Explanation)
      .annotateContext(summary("What a document is waiting for, and the remedy"))
  )
  .add(
    Endpoint.get("whyJob")`/api/jobs/${job}/why`
      .addSuccess(Diagnosis.Explanation)
      .annotateContext(summary("What a job is waiting for, and the remedy"))
  )
  .add(
    Endpoint.get("summary", "/api/summary")
      .setUrlParams(exactly(Diagnosis.SummaryFilter.fields))
      .addSuccess(Diagnosis.Summary)
      .annotateContext(summary("Why documents have failed, been rejected or are being retried"))
  )
  .add(
    Endpoint.get("workers", "/api/workers")
      .addSuccess(Schema.Struct({ workers: Schema.Array(Diagnosis.Worker) }))
      .annotateContext(summary("List live workers"))
  )
  .add(
    Endpoint.get("actions", "/api/actions")
      .setUrlParams(exactly({ tenant: text, ...paging }))
      .addSuccess(Audit.Page)
      .annotateContext(summary("The audit log, newest first"))
  )
  .add(
    Endpoint.get("verify")`/api/documents/${document}/verify`
      .setUrlParams(InTenant)
      .addSuccess(Verification.Report)
      .annotateContext(summary("A document's lineage, with its input and artifacts hashed again"))
  )
  .add(
    Endpoint.get("health", "/api/health")
      .addSuccess(Health.Health)
      .annotateContext(summary("What /readyz says, with the causes"))
  )
  .add(
    Endpoint.post("doctor", "/api/doctor")
      .setPayload(Examining)
      .addSuccess(Doctor.Report)
      .annotateContext(summary('Check the installation and, with "fix", mend what is safe'))
  )
  .middleware(Authentication)
