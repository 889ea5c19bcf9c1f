/** What the groups of routes share. */
import * as HttpApiMiddleware from "@effect/platform/HttpApiMiddleware"
import * as HttpApiSchema from "@effect/platform/HttpApiSchema"
import * as HttpApiSecurity from "@effect/platform/HttpApiSecurity"
import * as OpenApi from "@effect/platform/OpenApi"
import type { Docflow } from "docflow"
import * as Context from "effect/Context"
import * as Schema from "effect/Schema"
import { Problem } from "./Problem.js"

/** The service as the request's token may use it. Handlers have no other. */
export class Caller extends Context.Tag("docflow/server/Caller")<Caller, Docflow.Operator>() {}

export class Authentication extends HttpApiMiddleware.Tag<Authentication>()("docflow/server/Authentication", {
  failure: Problem,
  provides: Caller,
  security: { bearer: HttpApiSecurity.bearer }
}) {}

export const summary = (text: string): Context.Context<never> => OpenApi.annotations({ summary: text })

export const text: Schema.optional<typeof Schema.String> = Schema.optional(Schema.String)

export const flag: Schema.optional<typeof Schema.Boolean> = Schema.optional(Schema.Boolean)

export const millis = Schema.NonNegative

export const Count = Schema.NumberFromString.pipe(Schema.int(), Schema.nonNegative())

/** It refuses a name that it does not know, since a misspelt filter would match everything. */
export const exactly = <Fields extends Schema.Struct.Fields>(fields: Fields): Schema.Struct<Fields> =>
  Schema.Struct(fields).annotations({ parseOptions: { onExcessProperty: "error" } })

export const paging = { limit: Schema.optional(Count), cursor: text }

/** An action's body, which may be left out. The message goes into the history. */
export const Why = exactly({ message: text })
export const Retrying = exactly({ message: text, stage: text })

export const Bytes = HttpApiSchema.Uint8Array()
