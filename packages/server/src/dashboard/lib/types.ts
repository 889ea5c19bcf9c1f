/** What the API answers, taken from its own Schemas. None of the server's code reaches the browser. */
import type { HttpApi } from "@effect/platform/HttpApi"
import type { HttpApiEndpoint } from "@effect/platform/HttpApiEndpoint"
import type { HttpApiGroup } from "@effect/platform/HttpApiGroup"
import type { Docflow } from "docflow"
import type { Api } from "../../api/Api.js"

export type { Problem } from "../../api/Problem.js"

type Groups = typeof Api extends HttpApi<infer _Id, infer All, infer _Error, infer _Needs> ? All : never
type Endpoints<Group extends string> = HttpApiGroup.EndpointsWithName<Groups, Group>

export type Reply<
  Group extends Groups["identifier"],
  Name extends Endpoints<Group>["name"]
> = HttpApiEndpoint.SuccessWithName<Endpoints<Group>, Name>

export type Call = Docflow.Call
export type Me = Reply<"about", "me">
export type Doc = Reply<"documents", "status">
export type Job = Reply<"jobs", "show">
export type Overview = Reply<"diagnosis", "overview">
export type Queue = Overview["queues"][number]
export type Explanation = Reply<"diagnosis", "whyDocument">
export type Schedule = Reply<"cron", "list">["schedules"][number]
export type Letter = Reply<"deadLetters", "show">
export type Entry = Reply<"jobs", "history">["history"][number] & { readonly inputVersion?: number }
