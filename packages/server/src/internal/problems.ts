/** Turns whatever went wrong into a problem, and that into a response. */
import { HttpApiDecodeError } from "@effect/platform/HttpApiError"
import { RouteNotFound } from "@effect/platform/HttpServerError"
import * as Response from "@effect/platform/HttpServerResponse"
import {
  type Access,
  type Blobs,
  type InvalidInput,
  type KeyConflict,
  type NotAllowed,
  type NotFound,
  type Store,
  Text,
  type TooLarge
} from "docflow"
import * as Cause from "effect/Cause"
import * as Effect from "effect/Effect"
import type * as ParseResult from "effect/ParseResult"
import { PROBLEM_JSON, Problem, problem } from "../api/Problem.js"

const CODES = {
  InvalidInput: "invalid_input",
  Unauthorized: "unauthorized",
  Forbidden: "forbidden",
  NotFound: "not_found",
  NotAllowed: "not_allowed",
  TooLarge: "too_large"
} as const

export type Failure =
  | Problem
  | InvalidInput
  | Access.Unauthorized
  | Access.Forbidden
  | NotFound
  | NotAllowed
  | TooLarge
  | KeyConflict
  | Blobs.BlobError
  | Store.StoreError

const TRANSIENT: ReadonlyArray<string> = ["unavailable", "busy", "disk_full", "blobs_unavailable"]

const problemOf = (failure: Failure): Effect.Effect<Problem> => {
  if (failure instanceof Problem) return Effect.succeed(failure)
  if (failure._tag === "KeyConflict") return Effect.succeed(problem("key_conflict", failure.message, failure.document))
  if (failure._tag !== "StoreError" && failure._tag !== "BlobError") {
    return Effect.succeed(problem(CODES[failure._tag], failure.message))
  }
  // Their messages name hosts and paths, which are for the operator.
  const part = failure._tag === "StoreError" ? "database" : "blob store"
  const detail = `The ${part} failed (${failure.reason}). The server's log has the cause.`
  const code = TRANSIENT.includes(failure.reason) ? "unavailable" : "internal"
  return Effect.as(Effect.logError(`A request failed: ${failure.message}`), problem(code, detail))
}

export const asProblem = <A, R>(effect: Effect.Effect<A, Failure, R>): Effect.Effect<A, Problem, R> =>
  Effect.catchAll(effect, (failure) => Effect.flip(problemOf(failure)))

export const malformed = (issues: ReadonlyArray<ParseResult.ArrayFormatterIssue>): Problem => {
  const path = issues[0]?.path.join(".")
  const messages = issues
    .filter((issue) => issue.path.join(".") === path && !issue.message.startsWith("Expected undefined"))
    .map(({ message }) => message)
  return problem("invalid_input", Text.clean(`${path || "The body"}: ${messages.join("; ")}`, 1000))
}

export const respond = (found: Problem): Response.HttpServerResponse =>
  Response.unsafeJson(found, {
    status: found.status,
    contentType: PROBLEM_JSON,
    headers: {
      ...(found.code === "unauthorized" && { "www-authenticate": "Bearer" }),
      ...(found.code === "unavailable" && { "retry-after": "5" })
    }
  })

export const responseTo = (cause: Cause.Cause<unknown>): Effect.Effect<Response.HttpServerResponse> => {
  if (Cause.isInterruptedOnly(cause)) return Effect.failCause(Cause.stripFailures(cause))
  const error = Cause.squash(cause)
  if (error instanceof Problem) return Effect.succeed(respond(error))
  if (error instanceof HttpApiDecodeError) return Effect.succeed(respond(malformed(error.issues)))
  if (error instanceof RouteNotFound) {
    return Effect.succeed(respond(problem("not_found", "There is no such route. /api/openapi.json lists them.")))
  }
  const bug = problem("internal", "This is a bug in docflow. The server's log has the cause.")
  return Effect.as(Effect.logError("A request failed:", cause), respond(bug))
}
