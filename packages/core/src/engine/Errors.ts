/** Requests that cannot be carried out. Each message names the cause and, where there is one, the remedy. */
import * as Schema from "effect/Schema"

/** Nothing has that id, key or name, at least for this tenant. */
export class NotFound extends Schema.TaggedError<NotFound>()("NotFound", { message: Schema.String }) {}

/** An argument is malformed or past a limit. */
export class InvalidInput extends Schema.TaggedError<InvalidInput>()("InvalidInput", { message: Schema.String }) {}

/** The run was rejected, failed or cancelled, so it has no result. */
export class NotCompleted extends Schema.TaggedError<NotCompleted>()("NotCompleted", {
  state: Schema.Literal("rejected", "failed", "cancelled"),
  reason: Schema.String,
  message: Schema.String
}) {}

/** The request does not apply to the present state, such as a retry of something that has not failed. */
export class NotAllowed extends Schema.TaggedError<NotAllowed>()("NotAllowed", { message: Schema.String }) {}
