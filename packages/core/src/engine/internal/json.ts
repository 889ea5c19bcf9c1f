/** Encodes and decodes users' values with messages that name the place of a fault, but never quote a value. */
import * as Either from "effect/Either"
import * as ParseResult from "effect/ParseResult"
import * as Predicate from "effect/Predicate"
import type * as Schema from "effect/Schema"

const MAX_JSON_LENGTH = 256 * 1024
const MAX_JSON_DEPTH = 100

const misfit = (issue: ParseResult.ParseIssue): string => {
  const path = ParseResult.ArrayFormatter.formatIssueSync(issue)[0]?.path ?? []
  return `does not fit its schema${path.length > 0 ? ` at ${path.map(String).join(".")}` : ""}`
}

const nestsWithin = (value: unknown, levels: number): boolean =>
  typeof value !== "object" ||
  value === null ||
  (levels > 0 && Object.values(value).every((inner) => nestsWithin(inner, levels - 1)))

/** JSON would store it as `{}`. */
const holdsPromise = (value: unknown): boolean => {
  let found = false
  JSON.stringify(value, (_, inner: unknown) => {
    found ||= Predicate.isPromise(inner)
    return inner
  })
  return found
}

const storable = (value: unknown): Either.Either<unknown, string> => {
  let text: string
  try {
    text = JSON.stringify(value) ?? "null"
  } catch {
    return Either.left("does not encode to JSON")
  }
  if (text.length > MAX_JSON_LENGTH) {
    return Either.left(`is over the limit of ${MAX_JSON_LENGTH / 1024} KiB; store it elsewhere and pass its key`)
  }
  if (text.includes("{}") && holdsPromise(value)) return Either.left("holds a promise that was not awaited")
  // A copy, so that nothing the handler does later can change what is stored.
  const stored: unknown = JSON.parse(text)
  return nestsWithin(stored, MAX_JSON_DEPTH)
    ? Either.right(stored)
    : Either.left(`nests over ${MAX_JSON_DEPTH} levels deep`)
}

/** On the left, the end of a sentence about the value. */
export const encode = <A>(schema: Schema.Schema<A, unknown>, value: A): Either.Either<unknown, string> => {
  const encoded = ParseResult.encodeEither(schema)(value)
  return Either.isRight(encoded) ? storable(encoded.right) : Either.left(misfit(encoded.left))
}

/** JSON has no undefined, so a stored null stands for it where the schema wants that. */
export const decode = <A>(schema: Schema.Schema<A, unknown>, value: unknown): Either.Either<A, string> => {
  const parse = ParseResult.decodeUnknownEither(schema)
  const parsed = parse(value)
  return Either.mapLeft(value === null ? Either.orElse(parsed, () => parse(undefined)) : parsed, misfit)
}
