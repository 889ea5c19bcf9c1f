/** The library passes over the query of a route that declares none, so `?dryRun=true` there would be a real run. */
import * as HttpRouter from "@effect/platform/HttpRouter"
import { ParsedSearchParams } from "@effect/platform/HttpServerRequest"
import * as Effect from "effect/Effect"
import * as Option from "effect/Option"
import { Api } from "../api/Api.js"
import { problem } from "../api/Problem.js"

/** A preflight has the query of the request that it asks about. */
const WITHOUT_QUERY: ReadonlySet<string> = new Set(
  Object.values(Api.groups)
    .flatMap(({ endpoints }) => Object.values(endpoints))
    .filter(({ method, urlParamsSchema }) => method !== "OPTIONS" && Option.isNone(urlParamsSchema))
    .filter(({ path }) => path.startsWith("/api/"))
    .map(({ method, path }) => `${method} ${path}`)
)

const check = Effect.gen(function* () {
  const { method, path } = (yield* HttpRouter.RouteContext).route
  const [name] = Object.keys(yield* ParsedSearchParams)
  if (name === undefined || !WITHOUT_QUERY.has(`${method} ${path}`)) return
  const where = method === "GET" ? "" : ": its options go in the JSON body"
  return yield* Effect.fail(problem("invalid_input", `This route takes no ${JSON.stringify(name)} in its URL${where}.`))
})

export const refuseStrayQueries = (
  router: HttpRouter.HttpRouter<unknown, unknown>
): HttpRouter.HttpRouter<unknown, unknown> => HttpRouter.use(router, (handler) => Effect.zipRight(check, handler))
