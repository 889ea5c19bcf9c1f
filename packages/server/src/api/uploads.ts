import * as Endpoint from "@effect/platform/HttpApiEndpoint"
import * as HttpApiGroup from "@effect/platform/HttpApiGroup"
import * as HttpApiSchema from "@effect/platform/HttpApiSchema"
import { Previews, Uploads } from "docflow"
import * as Schema from "effect/Schema"
import { Authentication, Bytes, exactly, summary, text, Why } from "./common.js"
import { Document, labels } from "./documents.js"

const Session = Uploads.Session.annotations({ identifier: "Upload" })
const upload = HttpApiSchema.param("upload", Schema.String)
const declared = { bytes: Schema.optional(Schema.Number), digest: text }

export const Opening = exactly({
  ...labels,
  filename: Schema.String,
  ...declared,
  ttlMs: Schema.optional(Schema.Number)
})
export const Completion = exactly({ key: text, ref: text, ...declared, ...Previews.Settings.fields })

const Target = Schema.Struct({
  method: Schema.Literal("PUT"),
  url: Schema.String,
  headers: Schema.Record({ key: Schema.String, value: Schema.String })
})

export const uploads = HttpApiGroup.make("uploads")
  .add(
    Endpoint.post("create", "/api/uploads")
      .setPayload(Opening)
      .addSuccess(Schema.Struct({ ...Uploads.Session.fields, target: Target }), { status: 201 })
      .annotateContext(
        summary('Open an upload. "target" is a request that needs no token, and lasts until it expires.')
      )
  )
  .add(Endpoint.get("show")`/api/uploads/${upload}`.addSuccess(Session).annotateContext(summary("Show an upload")))
  .add(
    Endpoint.post("complete")`/api/uploads/${upload}/complete`
      .setPayload(Completion)
      .addSuccess(Document, { status: 201 })
      .addSuccess(Document, { status: 200 })
      .annotateContext(summary("Check an upload's deadline, size and digest, and submit it"))
  )
  .add(
    Endpoint.post("abort")`/api/uploads/${upload}/abort`
      .setPayload(Why)
      .addSuccess(Session)
      .annotateContext(summary("End an upload, and drop its bytes"))
  )
  .middlewareEndpoints(Authentication)
  .add(
    Endpoint.put("write")`/api/uploads/${upload}/content`
      .setUrlParams(exactly({ signature: Schema.String }))
      .setPayload(Bytes)
      .annotateContext(summary("An upload's target, where the blob store has no URLs of its own"))
  )
  .add(
    Endpoint.options("preflight")`/api/uploads/${upload}/content`.annotateContext(
      summary("Lets a page of any site send to a target that it has been given")
    )
  )
