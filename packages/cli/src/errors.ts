/** The CLI's own failures, and its exit codes. */
import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"

export const EXIT = { done: 0, failed: 1, usage: 2, incomplete: 3 } as const

export class UsageError extends Schema.TaggedError<UsageError>()("UsageError", {
  message: Schema.String,
  /** Whether to follow the message with the command's usage. */
  withUsage: Schema.optional(Schema.Boolean)
}) {}

/** The command line itself is at fault, so its usage will help. */
export const misuse = (message: string): UsageError => new UsageError({ message, withUsage: true })

export class CommandError extends Schema.TaggedError<CommandError>()("CommandError", { message: Schema.String }) {}

/** Sets the code for a command that has said all that it has to say. It holds through an interruption too. */
export const exitWith = (code: number): Effect.Effect<void> =>
  Effect.sync(() => {
    process.exitCode = code
  })
