/** The body of every error: RFC 9457's problem+json. */
import { STATUS_CODES } from "node:http"
import * as HttpApiSchema from "@effect/platform/HttpApiSchema"
import * as Schema from "effect/Schema"

export const PROBLEM_JSON = "application/problem+json"

const STATUSES = {
  invalid_input: 400,
  unauthorized: 401,
  forbidden: 403,
  not_found: 404,
  too_slow: 408,
  key_conflict: 409,
  not_allowed: 409,
  too_large: 413,
  range_not_satisfiable: 416,
  headers_too_large: 431,
  internal: 500,
  unavailable: 503
} as const

export type Code = keyof typeof STATUSES

/** The body of every error. */
export class Problem extends Schema.Class<Problem>("Problem")({
  status: Schema.Number,
  title: Schema.String,
  /** For programs. */
  code: Schema.Literal(...(Object.keys(STATUSES) as Array<Code>)),
  /** For people: the cause and, where there is one, the remedy. */
  detail: Schema.String,
  /** With `key_conflict`, the document that has the key. */
  document: Schema.optional(Schema.String)
}) {}

/** A derived client decodes an error only under a status that is declared. */
export const AtAnyStatus: Schema.Schema<Problem, typeof Problem.Encoded> = Schema.Union(
  ...[...new Set(Object.values(STATUSES))].map((status) => Problem.annotations(HttpApiSchema.annotations({ status })))
)

export const problem = (code: Code, detail: string, document?: string): Problem =>
  new Problem({ status: STATUSES[code], title: STATUS_CODES[STATUSES[code]] ?? code, code, detail, document })
