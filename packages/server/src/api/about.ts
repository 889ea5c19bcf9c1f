/** Routes about the server itself. */
import * as Endpoint from "@effect/platform/HttpApiEndpoint"
import * as HttpApiGroup from "@effect/platform/HttpApiGroup"
import * as HttpApiSchema from "@effect/platform/HttpApiSchema"
import { Access, Telemetry } from "docflow"
import * as Schema from "effect/Schema"
import { Authentication, summary } from "./common.js"

export const about = HttpApiGroup.make("about")
  .add(
    Endpoint.get("me", "/api/me")
      .addSuccess(Schema.Struct({ ...Access.Principal.fields, may: Schema.Array(Schema.String) }))
      .middleware(Authentication)
      .annotateContext(summary("The token's name, roles and tenant, and the calls that it may make"))
  )
  .add(
    Endpoint.get("openapi", "/api/openapi.json").addSuccess(Schema.Unknown).annotateContext(summary("This description"))
  )

const Status = Schema.Struct({ status: Schema.Literal("ok") })

export const probes = HttpApiGroup.make("probes")
  .add(Endpoint.get("live", "/healthz").addSuccess(Status).annotateContext(summary("The process answers")))
  .add(
    Endpoint.get("ready", "/readyz")
      .addSuccess(Status)
      .annotateContext(summary("The database and the blob store answer"))
  )
  .add(
    Endpoint.get("metrics", "/metrics")
      .addSuccess(HttpApiSchema.Text({ contentType: Telemetry.PROMETHEUS_CONTENT_TYPE }))
      .middleware(Authentication)
      .annotateContext(summary("Metrics for Prometheus"))
  )
