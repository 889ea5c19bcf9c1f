/** Why one file was not taken in. */
import { getSystemErrorMap } from "node:util"
import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"

/** The other files go on. */
export class Skipped extends Schema.TaggedError<Skipped>()("Skipped", {
  file: Schema.String,
  reason: Schema.Literal("unreadable", "too_large", "key_conflict"),
  why: Schema.String
}) {
  override get message(): string {
    return `Cannot take ${this.file}: ${this.why.replace(/\.?$/, ".")}`
  }
}

/** The system's words for an error, without the call and the path that Node adds. */
export const describe = (error: unknown): string => {
  const { errno = 0, message } = error as NodeJS.ErrnoException
  return getSystemErrorMap().get(errno)?.[1] ?? message
}

export const unreadable = (file: string, why: string): Skipped => new Skipped({ file, reason: "unreadable", why })

export const reading = <A>(file: string, step: (signal: AbortSignal) => Promise<A>): Effect.Effect<A, Skipped> =>
  Effect.tryPromise({ try: step, catch: (error) => unreadable(file, describe(error)) })
