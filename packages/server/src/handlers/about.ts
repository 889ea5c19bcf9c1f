import * as HttpApiBuilder from "@effect/platform/HttpApiBuilder"
import { Docflow, type Health } from "docflow"
import * as Effect from "effect/Effect"
import { Api } from "../api/Api.js"
import { Caller } from "../api/common.js"
import { describe } from "../api/openapi.js"
import { type Problem, problem } from "../api/Problem.js"
import { call } from "./calling.js"

export const about = HttpApiBuilder.group(Api, "about", (handlers) =>
  Effect.map(Effect.cached(Effect.sync(describe)), (description) =>
    handlers
      .handle("me", () => Effect.map(Caller, ({ may, principal }) => ({ ...principal, may })))
      .handle("openapi", () => description)
  )
)

const OK = { status: "ok" } as const

/** Anyone may ask, so the answer names no host or path. */
const readiness = ({ blobs, database, ready }: Health.Health): Effect.Effect<typeof OK, Problem> =>
  ready
    ? Effect.succeed(OK)
    : Effect.fail(problem("unavailable", `The database is ${database}, and the blob store is ${blobs}.`))

export const probes = HttpApiBuilder.group(Api, "probes", (handlers) =>
  Effect.map(Docflow.Docflow, ({ health }) =>
    handlers
      .handle("live", () => Effect.succeed(OK))
      .handle("ready", () => Effect.flatMap(health, readiness))
      .handle("metrics", () => call(({ metrics }) => metrics))
  )
)
