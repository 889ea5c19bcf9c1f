import * as HttpApiBuilder from "@effect/platform/HttpApiBuilder"
import type { HttpServerRequest } from "@effect/platform/HttpServerRequest"
import * as Response from "@effect/platform/HttpServerResponse"
import type { Docflow } from "docflow"
import * as Effect from "effect/Effect"
import type * as Scope from "effect/Scope"
import { Api } from "../api/Api.js"
import { type Caller, Retrying, Why } from "../api/common.js"
import { Replacing, Submitting } from "../api/documents.js"
import { type Problem, problem } from "../api/Problem.js"
import { download } from "../internal/download.js"
import { receive } from "../internal/upload.js"
import { act, call, named, type Within } from "./calling.js"

/** Node reads a header's bytes as Latin-1, and the same key must be the same in a URL, a form and the CLI. */
const keyOf = ({ headers }: HttpServerRequest): string | undefined => {
  const key = headers["idempotency-key"]
  const decoded = key && Buffer.from(key, "latin1").toString()
  return decoded?.includes("\uFFFD") ? key : decoded
}

export const answerSubmitted = ({ created, document }: Docflow.Submitted): Response.HttpServerResponse =>
  Response.unsafeJson(document, { status: created ? 201 : 200 })

const submit = Effect.fnUntraced(function* (
  request: HttpServerRequest,
  query: typeof Submitting.Type
): Effect.fn.Return<Response.HttpServerResponse, Problem, Caller | Scope.Scope> {
  const upload = yield* receive(request, Submitting, query)
  const key = keyOf(request) ?? upload.key
  if (key !== (upload.key ?? key)) {
    return yield* Effect.fail(problem("invalid_input", "Idempotency-Key and key differ. Give only one."))
  }
  return answerSubmitted(yield* call((docflow) => docflow.submit({ ...upload, key }), upload))
})

const send = (
  request: HttpServerRequest,
  document: string,
  artifact: string,
  scope: Within
): Effect.Effect<Response.HttpServerResponse, Problem, Caller> =>
  call((docflow) => Effect.flatMap(docflow.file(document, artifact), (file) => download(request, file)), scope)

export const documents = HttpApiBuilder.group(Api, "documents", (handlers) =>
  handlers
    .handleRaw("submit", ({ request, urlParams }) => submit(request, urlParams))
    .handle("list", ({ urlParams }) =>
      call((docflow) => docflow.list({ ...urlParams, stuckFor: urlParams.stuckForMs }), urlParams)
    )
    .handle("status", ({ path, urlParams }) => call((docflow) => docflow.status(path.document), urlParams))
    .handle("history", ({ path, urlParams }) =>
      call((docflow) => docflow.history(path.document), urlParams).pipe(named("history"))
    )
    .handle("attempts", ({ path, urlParams }) =>
      call((docflow) => docflow.attempts(path.document, urlParams), urlParams).pipe(named("attempts"))
    )
    .handle("download", ({ path, request, urlParams }) => send(request, path.document, path.artifact, urlParams))
    .handle("downloadNamed", ({ path, request, urlParams }) =>
      send(request, path.document, `${path.artifact}/${path.name}`, urlParams)
    )
    .handleRaw("replace", ({ path, request, urlParams }) =>
      Effect.flatMap(receive(request, Replacing, urlParams), (upload) =>
        call((docflow) => docflow.replace(path.document, upload), upload)
      )
    )
    .handleRaw("cancel", ({ path, urlParams }) =>
      act(Why, (docflow, why) => docflow.cancel(path.document, why), urlParams)
    )
    .handleRaw("retry", ({ path, urlParams }) =>
      act(Retrying, (docflow, options) => docflow.retry(path.document, options), urlParams)
    )
)
