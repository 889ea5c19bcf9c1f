import * as Endpoint from "@effect/platform/HttpApiEndpoint"
import * as HttpApiGroup from "@effect/platform/HttpApiGroup"
import * as HttpApiSchema from "@effect/platform/HttpApiSchema"
import * as Multipart from "@effect/platform/Multipart"
import { Document as Documents, History, Previews } from "docflow"
import * as Schema from "effect/Schema"
import { Authentication, Bytes, Count, exactly, paging, Retrying, summary, text, Why } from "./common.js"

export const Document = Documents.Document.annotations({ identifier: "Document" })

export const document = HttpApiSchema.param("document", Schema.String)
const artifact = HttpApiSchema.param("artifact", Schema.String)
const name = HttpApiSchema.param("name", Schema.String)

/** An installation's token needs the tenant to find a document by a tenant's key. */
export const InTenant = exactly({ tenant: text })

export const labels = { filename: text, key: text, tenant: text, ref: text }

const settings = {
  ...Previews.Settings.fields,
  previewSize: Schema.optional(Schema.compose(Schema.NumberFromString, Previews.Size)),
  text: Schema.optional(Schema.BooleanFromString)
}

/** Each may be in the URL, or in a form before its file. */
export const Submitting = exactly({ ...labels, ...settings })
export const Replacing = exactly({ filename: text, tenant: text, ...Why.fields, ...settings })

const Conditions = Schema.Struct({ range: text, "if-range": text, "if-none-match": text })

/** An image, JSON, plain text or, for an input and anything else, `application/octet-stream`. */
const File = HttpApiSchema.Uint8Array({ contentType: "*/*" })

const contentWith = (fields: Schema.Struct.Fields): Schema.Schema<unknown> =>
  Schema.make(
    Schema.Union(Bytes, HttpApiSchema.Multipart(Schema.Struct({ ...fields, file: Multipart.SingleFileSchema }))).ast
  )

export const documents = HttpApiGroup.make("documents")
  .add(
    Endpoint.post("submit", "/api/documents")
      .setUrlParams(Submitting)
      .setHeaders(Schema.Struct({ "idempotency-key": text }))
      .setPayload(contentWith(Submitting.fields))
      .addSuccess(Document, { status: 201 })
      .addSuccess(Document, { status: 200 })
      .annotateContext(summary("Submit a document. 200 means that the key already had it."))
  )
  .add(
    Endpoint.get("list", "/api/documents")
      .setUrlParams(
        exactly({
          name: text,
          state: Schema.optional(Documents.State),
          stage: text,
          reason: text,
          stuckForMs: Schema.optional(Count),
          tenant: text,
          ...paging
        })
      )
      .addSuccess(Schema.Struct({ documents: Schema.Array(Document), next: text }))
      .annotateContext(summary("Search documents, newest first"))
  )
  .add(
    Endpoint.get("status")`/api/documents/${document}`
      .setUrlParams(InTenant)
      .addSuccess(Document)
      .annotateContext(summary("Show a document, by its id or key"))
  )
  .add(
    Endpoint.get("history")`/api/documents/${document}/history`
      .setUrlParams(InTenant)
      .addSuccess(Schema.Struct({ history: Schema.Array(History.Entry) }))
      .annotateContext(summary("Every attempt, change of state and action, of every input version"))
  )
  .add(
    Endpoint.get("attempts")`/api/documents/${document}/attempts`
      .setUrlParams(exactly({ tenant: text, stage: text }))
      .addSuccess(Schema.Struct({ attempts: Schema.Array(History.Attempt) }))
      .annotateContext(summary("The attempts of the current input version"))
  )
  .add(
    Endpoint.get("download")`/api/documents/${document}/artifacts/${artifact}`
      .setUrlParams(InTenant)
      .setHeaders(Conditions)
      .addSuccess(File)
      .addSuccess(File, { status: 206 })
      .addSuccess(HttpApiSchema.Empty(304))
      .annotateContext(
        summary('Download "input", or an artifact by its stage or key. Honours Range and If-None-Match.')
      )
  )
  .add(
    Endpoint.get("downloadNamed")`/api/documents/${document}/artifacts/${artifact}/${name}`
      .setUrlParams(InTenant)
      .setHeaders(Conditions)
      .addSuccess(File)
      .addSuccess(File, { status: 206 })
      .addSuccess(HttpApiSchema.Empty(304))
      .annotateContext(summary("Download one of a stage's named artifacts"))
  )
  .add(
    Endpoint.post("replace")`/api/documents/${document}/replace`
      .setUrlParams(Replacing)
      .setPayload(contentWith(Replacing.fields))
      .addSuccess(Document)
      .annotateContext(summary("Start the next input version"))
  )
  .add(
    Endpoint.post("cancel")`/api/documents/${document}/cancel`
      .setUrlParams(InTenant)
      .setPayload(Why)
      .addSuccess(Document)
      .annotateContext(summary("Stop a document that is under way or has failed"))
  )
  .add(
    Endpoint.post("retry")`/api/documents/${document}/retry`
      .setUrlParams(InTenant)
      .setPayload(Retrying)
      .addSuccess(Document)
      .annotateContext(summary("Redo what failed"))
  )
  .middleware(Authentication)
