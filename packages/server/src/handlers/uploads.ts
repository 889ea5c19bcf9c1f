import * as HttpApiBuilder from "@effect/platform/HttpApiBuilder"
import type { HttpServerRequest } from "@effect/platform/HttpServerRequest"
import * as Response from "@effect/platform/HttpServerResponse"
import { type Access, type Blobs, Docflow } from "docflow"
import * as Effect from "effect/Effect"
import { Api } from "../api/Api.js"
import { Why } from "../api/common.js"
import { Completion, Opening } from "../api/uploads.js"
import { contentOf, lengthOf } from "../internal/body.js"
import { asProblem, respond } from "../internal/problems.js"
import { act, call, within } from "./calling.js"
import { answerSubmitted } from "./documents.js"

const SIGNED: Access.Principal = { name: "signed upload", roles: ["submit"] }

/** The signature is all the authority that the route has, so a page that lacks it can do nothing. */
const ANY_SITE = {
  "access-control-allow-origin": "*",
  "access-control-allow-methods": "PUT",
  "access-control-allow-headers": "*"
}

const first = (header: string | undefined): string | undefined => header?.split(",")[0]?.trim()

/** Beside the route at which the caller reached the server. False headers would mislead only that caller. */
const ownTarget = ({ headers, originalUrl }: HttpServerRequest, id: string, signature: string): Blobs.SignedUpload => {
  const origin = `${first(headers["x-forwarded-proto"]) ?? "http"}://${first(headers["x-forwarded-host"]) ?? headers.host}`
  const here = originalUrl.startsWith("/") ? origin + (headers["x-forwarded-prefix"] ?? "") + originalUrl : originalUrl
  return { method: "PUT", url: `${here.replace(/\/*(\?.*)?$/, "")}/${id}/content?signature=${signature}`, headers: {} }
}

export const uploads = HttpApiBuilder.group(Api, "uploads", (handlers) =>
  Effect.map(Docflow.Docflow, ({ as, tokens }) =>
    handlers
      .handleRaw("create", ({ request }) =>
        act(
          Opening,
          Effect.fnUntraced(function* (docflow, opening) {
            const { uploads } = within(docflow, opening)
            const session = yield* uploads.create({ ...opening, ttl: opening.ttlMs })
            const { id } = session
            return { ...session, target: (yield* uploads.sign(id)) ?? ownTarget(request, id, yield* tokens.sign(id)) }
          })
        )
      )
      .handle("show", ({ path }) => call(({ uploads }) => uploads.show(path.upload)))
      .handleRaw("complete", ({ path }) =>
        act(Completion, ({ uploads }, completion) =>
          Effect.map(uploads.complete(path.upload, completion), answerSubmitted)
        )
      )
      .handleRaw("abort", ({ path }) => act(Why, ({ uploads }, why) => uploads.abort(path.upload, why)))
      .handleRaw("write", ({ path, request, urlParams }) =>
        tokens.verify(path.upload, urlParams.signature).pipe(
          Effect.flatMap(() =>
            as(SIGNED).uploads.write(path.upload, { content: contentOf(request), bytes: lengthOf(request) })
          ),
          asProblem,
          Effect.match({ onSuccess: () => Response.empty(), onFailure: respond }),
          Effect.map(Response.setHeaders(ANY_SITE))
        )
      )
      .handle("preflight", () => Effect.succeed(Response.empty({ headers: ANY_SITE })))
  )
)
