/** Who may do what. `Docflow.as` applies it. */
import * as Schema from "effect/Schema"

/** `submit` hands documents in and `read` looks; neither includes the other. `operate` does both, and steers. */
export const Role = Schema.Literal("submit", "read", "operate")
export type Role = typeof Role.Type

/** Who is calling, as `tokens.authenticate` gives it or as an application says. */
export const Principal = Schema.Struct({
  /** The actor of its actions, in every history. */
  name: Schema.String,
  roles: Schema.Array(Role),
  /** Confines it to this tenant's documents, jobs and events. */
  tenant: Schema.optional(Schema.String),
  /** The id of the token that it came from, whose revocation ends its streams. */
  token: Schema.optional(Schema.String)
})
export type Principal = typeof Principal.Type

/** The token is unknown, or has been revoked. */
export class Unauthorized extends Schema.TaggedError<Unauthorized>()("Unauthorized", { message: Schema.String }) {}

/** The principal lacks the role, or is a tenant's and the call is not. */
export class Forbidden extends Schema.TaggedError<Forbidden>()("Forbidden", { message: Schema.String }) {}

/** @internal */
export const has = ({ roles }: Principal, role: Role): boolean => roles.includes(role) || roles.includes("operate")
