/** Checks jobs' arguments with any Standard Schema library. What is stored is what was given, as JSON. */
import { Discard, InvalidInput } from "docflow"
import * as Effect from "effect/Effect"

interface Issue {
  readonly message: string
  readonly path?: ReadonlyArray<PropertyKey | { readonly key: PropertyKey }> | undefined
}
type Result<Value> = { readonly value: Value; readonly issues?: undefined } | { readonly issues: ReadonlyArray<Issue> }

/** The part of Standard Schema version 1 that docflow uses. Zod, Valibot and ArkType schemas have it. */
export interface Validator<Given, Value> {
  readonly "~standard": {
    readonly validate: (value: unknown) => Result<Value> | Promise<Result<Value>>
    readonly types?: { readonly input: Given; readonly output: Value } | undefined
  }
}

const misfit = ([issue]: ReadonlyArray<Issue>): string => {
  const path = (issue?.path ?? []).map((step) => String(typeof step === "object" ? step.key : step))
  return `does not fit its schema${path.length > 0 ? ` at ${path.join(".")}` : ""}`
}

/** What a handler gets. The validator's own message is not stored, since it may quote the value. */
export const parse = async <Value>(
  validator: Validator<unknown, Value> | undefined,
  stored: unknown
): Promise<Value> => {
  if (validator === undefined) return stored as Value
  const result = await validator["~standard"].validate(stored)
  if (result.issues === undefined) return result.value
  throw new Discard({
    fault: "environment",
    reason: "undecodable_input",
    message: `The input ${misfit(result.issues)}.`
  })
}

/** Validates the value as a handler will meet it, after JSON. `what` begins the message. */
export const check = Effect.fnUntraced(function* (
  validator: Validator<unknown, unknown> | undefined,
  what: string,
  given: unknown
): Effect.fn.Return<void, InvalidInput> {
  if (validator === undefined) return
  const stored: unknown = yield* Effect.try({
    try: () => JSON.parse(JSON.stringify(given) ?? "null"),
    catch: () => new InvalidInput({ message: `${what} does not encode to JSON.` })
  })
  const { issues } = yield* Effect.promise(async () => validator["~standard"].validate(stored))
  if (issues) return yield* new InvalidInput({ message: `${what} ${misfit(issues)}: ${issues[0]?.message}` })
})
