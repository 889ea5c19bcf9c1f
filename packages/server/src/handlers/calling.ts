import type { HttpServerRequest } from "@effect/platform/HttpServerRequest"
import type { Docflow } from "docflow"
import * as Effect from "effect/Effect"
import type * as Schema from "effect/Schema"
import { Caller } from "../api/common.js"
import type { Problem } from "../api/Problem.js"
import { json } from "../internal/body.js"
import { asProblem, type Failure } from "../internal/problems.js"

export interface Within {
  readonly tenant?: string | undefined
}

export const within = (docflow: Docflow.Operator, { tenant }: Within): Docflow.Operator =>
  tenant === undefined ? docflow : docflow.forTenant(tenant)

/** Calls the service as the request's token, within a tenant if the request names one. */
export const call = <A, R>(
  use: (docflow: Docflow.Operator) => Effect.Effect<A, Failure, R>,
  scope: Within = {}
): Effect.Effect<A, Problem, R | Caller> => asProblem(Effect.flatMap(Caller, (docflow) => use(within(docflow, scope))))

/** Like `call`, with the request's JSON body. */
export const act = <Body, Encoded, A>(
  schema: Schema.Schema<Body, Encoded>,
  use: (docflow: Docflow.Operator, body: Body) => Effect.Effect<A, Failure>,
  scope?: Within
): Effect.Effect<A, Problem, Caller | HttpServerRequest> =>
  Effect.flatMap(json(schema), (body) => call((docflow) => use(docflow, body), scope))

/** A list goes in an object, which can gain fields later. */
export const named =
  <Name extends string>(name: Name) =>
  <A, E, R>(effect: Effect.Effect<A, E, R>): Effect.Effect<Record<Name, A>, E, R> =>
    Effect.map(effect, (value) => ({ [name]: value }) as Record<Name, A>)
