/** The shape of a table of permissions, and of a service that is seen through one. */
import type * as Effect from "effect/Effect"
import type * as Stream from "effect/Stream"
import type { InvalidInput, Store } from "../../engine/index.js"
import type { Forbidden, Role, Unauthorized } from "../Access.js"
import type { Client, Service } from "../Docflow.js"

/** The members that a principal can be given. */
export interface Open
  extends Omit<
    Service,
    "as" | "forTenant" | "work" | "tokens" | "forgetWebhook" | "jobs" | "maintenance" | "concurrency"
  > {
  readonly jobs: Client["jobs"]
}

/** Every Effect is also a Stream. */
type Callable = ((...args: never) => unknown) | Stream.Stream<unknown, unknown, unknown>

export type NamesIn<Members> = {
  [Name in keyof Members & string]: Members[Name] extends Callable ? Name : `${Name}.${NamesIn<Members[Name]>}`
}[keyof Members & string]

interface Showing<Given, Shown = Given> {
  readonly role: Role
  /** What a tenant's principal gets in place of a result. */
  readonly toTenant?: (result: Given) => Shown
  /** What a principal gets that may not read. */
  readonly toNonReader?: (result: Given) => Shown
}

export interface Rule extends Showing<never, unknown> {
  /** The index of the argument that names an actor. */
  readonly author?: string
}

type AuthorAt<Args extends ReadonlyArray<unknown>> = {
  [At in keyof Args]-?: "actor" extends keyof NonNullable<Args[At]> ? At : never
}[number]

type ResultOf<Call> =
  Call extends Effect.Effect<infer A, unknown, unknown>
    ? A
    : Call extends Stream.Stream<infer A, unknown, unknown>
      ? A
      : never

type RuleFor<Member> = Member extends (...args: infer Args) => infer Call
  ? Showing<ResultOf<Call>> &
      ([AuthorAt<Args>] extends [never] ? { readonly author?: never } : { readonly author: AuthorAt<Args> })
  : Member extends Stream.Stream<unknown, unknown, unknown>
    ? Showing<ResultOf<Member>>
    : Rules<Member>

export type Rules<Members> = { readonly [Name in keyof Members]-?: RuleFor<Members[Name]> }

/** `InvalidInput` is for a tenant that is not valid. */
export type Refusal = Forbidden | InvalidInput

type Refusable<Member> = Member extends (...args: infer Args) => infer Result
  ? (...args: Args) => Refusable<Result>
  : Member extends Effect.Effect<infer A, infer E, infer R>
    ? Effect.Effect<A, E | Refusal, R>
    : Member extends Stream.Stream<infer A, infer E, infer R>
      ? Stream.Stream<A, E | Refusal | Unauthorized | Store.StoreError, R>
      : never

export type Guarded<Members> = {
  readonly [Name in keyof Members]: Members[Name] extends Callable ? Refusable<Members[Name]> : Guarded<Members[Name]>
}

type Taking<Call, E, R> = Call extends (...args: never) => Effect.Effect<infer A, infer Own>
  ? Effect.Effect<A, E | Own | Refusal, R>
  : never

declare const client: Client

/** `Guarded` would lose the type parameters of these calls, so their overloads here go before its own. */
export interface Generic {
  readonly submit: <E = never, R = never>(
    ...args: Parameters<typeof client.submit<E, R>>
  ) => Taking<typeof client.submit<never, never>, E, R>
  readonly stage: <E = never, R = never>(
    ...args: Parameters<typeof client.stage<E, R>>
  ) => Taking<typeof client.stage<never, never>, E, R>
  readonly reprocess: <E = never>(
    ...args: Parameters<typeof client.reprocess<E>>
  ) => Taking<typeof client.reprocess<never>, E, never>
  readonly uploads: {
    readonly write: <E = never, R = never>(
      ...args: Parameters<typeof client.uploads.write<E, R>>
    ) => Taking<typeof client.uploads.write<never, never>, E, R>
  }
  readonly replace: <E = never, R = never>(
    ...args: Parameters<typeof client.replace<E, R>>
  ) => Taking<typeof client.replace<never, never>, E, R>
}
