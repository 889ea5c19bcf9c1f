/** Puts groups of handlers together as one application, which never fails and always sends the safe headers. */
import * as HttpApiBuilder from "@effect/platform/HttpApiBuilder"
import type * as HttpApp from "@effect/platform/HttpApp"
import * as HttpRouter from "@effect/platform/HttpRouter"
import { HttpServerRequest } from "@effect/platform/HttpServerRequest"
import * as Response from "@effect/platform/HttpServerResponse"
import { type Access, Docflow, Tokens } from "docflow"
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import * as Redacted from "effect/Redacted"
import type * as Scope from "effect/Scope"
import { Authentication } from "../api/common.js"
import { problem } from "../api/Problem.js"
import { dropRest } from "./body.js"
import { asProblem, responseTo } from "./problems.js"
import { refuseStrayQueries } from "./query.js"

/** An application to mount in an `@effect/platform` server. */
export type App = HttpApp.Default

export const ADMIN: Access.Principal = { name: "admin", roles: ["operate"] }

/** A key of 512 characters, percent-encoded. */
const MAX_PARAM_LENGTH = 512 * 9

/** A response may set its own in place of any of these. */
const SAFE_HEADERS = {
  "cache-control": "no-store",
  "content-security-policy": "default-src 'none'; frame-ancestors 'none'; sandbox",
  "cross-origin-resource-policy": "same-origin",
  "referrer-policy": "no-referrer",
  "x-content-type-options": "nosniff"
}

const authentication = (
  adminToken: Redacted.Redacted<string> | undefined
): Layer.Layer<Authentication, never, Docflow.Docflow> =>
  Layer.effect(
    Authentication,
    Effect.map(Docflow.Docflow, (docflow) => ({
      bearer: Effect.fnUntraced(function* (secret: Redacted.Redacted<string>) {
        if (Redacted.value(secret) === "") {
          return yield* Effect.fail(problem("unauthorized", 'Send a token, as "Authorization: Bearer <token>".'))
        }
        const isAdmin = adminToken !== undefined && (yield* Tokens.same(secret, adminToken))
        return docflow.as(isAdmin ? ADMIN : yield* asProblem(docflow.tokens.authenticate(secret)))
      })
    }))
  )

/** The router is taken from under HttpApiBuilder's own application, which would answer errors in its own form. */
export const assemble = Effect.fnUntraced(function* <R>(
  groups: Layer.Layer<never, never, R>,
  adminToken: Redacted.Redacted<string> | undefined
): Effect.fn.Return<App, never, Exclude<R, Authentication> | Docflow.Docflow | Scope.Scope> {
  const built = yield* Layer.build(
    Layer.merge(Layer.provide(groups, authentication(adminToken)), HttpApiBuilder.Router.Live)
  )
  const router = refuseStrayQueries(yield* Context.get(built, HttpApiBuilder.Router).router)
  const routed = yield* HttpRouter.withRouterConfig(HttpRouter.toHttpApp(router), { maxParamLength: MAX_PARAM_LENGTH })
  return Effect.gen(function* () {
    // The platform's services are only for payloads that the library decodes, and handlers read their own.
    const response = yield* Effect.catchAllCause(Effect.scoped(routed as HttpApp.Default<unknown>), responseTo)
    dropRest(yield* HttpServerRequest)
    return Response.setHeaders(response, { ...SAFE_HEADERS, ...response.headers })
  })
})
