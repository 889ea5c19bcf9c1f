import * as HttpApiBuilder from "@effect/platform/HttpApiBuilder"
import * as Effect from "effect/Effect"
import { Api } from "../api/Api.js"
import { Caller } from "../api/common.js"
import { describe } from "../api/openapi.js"
import { call } from "./calling.js"

export const about = HttpApiBuilder.group(Api, "about", (handlers) =>
  Effect.map(Effect.cached(Effect.sync(describe)), (description) =>
    handlers
      .handle("me", () => Effect.map(Caller, ({ may, principal }) => ({ ...principal, may })))
      .handle("openapi", () => description)
  )
)

const OK = { status: "ok" } as const

export const probes = HttpApiBuilder.group(Api, "probes", (handlers) =>
  handlers.handle("live", () => Effect.succeed(OK)).handle("metrics", () => call(({ metrics }) => metrics))
)
