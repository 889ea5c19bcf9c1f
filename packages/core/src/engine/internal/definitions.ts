/** Checks on what code says of workflows, stages, queues and schedules. They throw, so that a fault shows at start-up. */
import * as Either from "effect/Either"
import * as ParseResult from "effect/ParseResult"
import type * as Schema from "effect/Schema"

const NAME = /^[A-Za-z][\w.-]{0,63}$/

export const checkName = (what: string, name: string): string => {
  if (typeof name === "string" && NAME.test(name)) return name
  throw new Error(`A ${what} name is a letter, then up to 63 letters, digits, "_", "." or "-": ${JSON.stringify(name)}`)
}

/** For what is stored from options. A field in milliseconds is named after its option. */
export const checkFields = <A>(what: string, schema: Schema.Schema<A>, fields: A): A =>
  Either.getOrThrowWith(ParseResult.validateEither(schema)(fields), (issue) => {
    const [{ message = "", path = [] } = {}] = ParseResult.ArrayFormatter.formatIssueSync(issue)
    return new Error(`The option ${String(path.at(-1)).replace(/Ms$/, "")} of ${what} is not valid. ${message}`)
  })
