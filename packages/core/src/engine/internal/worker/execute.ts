/** One attempt of a handler: decode what it is given, run it, and classify how it ended. */
import * as Cause from "effect/Cause"
import * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import * as Either from "effect/Either"
import * as Exit from "effect/Exit"
import * as Option from "effect/Option"
import type { Ending } from "../../Event.js"
import type { Notes } from "../../Model.js"
import { Cancel, Discard, type Outcome, Retry, Snooze } from "../../Outcome.js"
import type { Claim } from "../../Store.js"
import * as Text from "../../Text.js"
import type { Handler } from "../../Workflow.js"
import * as Json from "../json.js"

const MAX_NOTES = 32
const MAX_NOTE_LENGTH = 500

export const boundNotes = (notes: Notes): Notes =>
  Object.fromEntries(
    Object.entries(notes)
      .filter(([, value]) => typeof value === "string" || typeof value === "boolean" || Number.isFinite(value))
      .slice(0, MAX_NOTES)
      .map(([name, value]) => [
        Text.clean(name, 100),
        typeof value === "string" ? Text.clean(value, MAX_NOTE_LENGTH) : value
      ])
  )

/** Code and stored data disagree. Trying again cannot help until one of them is mended. */
const mismatch = (reason: string, message: string): Effect.Effect<never, Discard> =>
  Effect.fail(new Discard({ fault: "environment", reason, message }))

/** Succeeds with the stage's encoded output. */
export const execute = <R>(
  handler: Handler<R>,
  { job, results: stored, run }: Claim,
  note: (notes: Notes) => Effect.Effect<void>
): Effect.Effect<unknown, Outcome, R> =>
  Effect.suspend(() => {
    const input = Json.decode(handler.input, run.input)
    if (Either.isLeft(input)) return mismatch("undecodable_input", `The run's input ${input.left}.`)
    const results: Record<string, unknown> = {}
    for (const { output, stage } of handler.parents) {
      const result = output ? Json.decode(output, stored[stage.name]) : Either.void
      if (Either.isLeft(result)) return mismatch("undecodable_input", `The output of ${stage.name} ${result.left}.`)
      results[stage.name] = result.right
    }
    const attempt = { input: input.right, results, run: run.id, tenant: run.tenant, attempt: job.attempt, note }
    const { output } = handler
    if (output === undefined) return Effect.as(handler.run(attempt), null)
    return Effect.flatMap(handler.run(attempt), (value) =>
      Either.match(Json.encode(output, value), {
        onLeft: (fault) => mismatch("invalid_output", `The stage's output ${fault}.`),
        onRight: Effect.succeed
      })
    )
  })

/** Anything can be thrown, including values that cannot be printed. */
const defect = (cause: Cause.Cause<unknown>): Ending => ({
  _tag: "Retry",
  reason: "defect",
  message: Either.getOrElse(
    Either.try(() => Cause.pretty(cause)),
    () => "The handler threw something that cannot be printed."
  )
})

const endingOf = (outcome: unknown): Ending | undefined => {
  if (!(outcome instanceof Error) || !("reason" in outcome) || typeof outcome.reason !== "string") return undefined
  const why = { reason: outcome.reason, message: typeof outcome.message === "string" ? outcome.message : undefined }
  if (outcome instanceof Retry) return { _tag: "Retry", ...why }
  if (outcome instanceof Cancel) return { _tag: "Cancel", ...why }
  if (outcome instanceof Discard) return { _tag: "Discard", fault: outcome.fault, ...why }
  if (!(outcome instanceof Snooze)) return undefined
  return Option.match(Duration.decodeUnknown(outcome.delay), {
    onNone: () => undefined,
    onSome: (delay) => ({ _tag: "Snooze", delayMs: Math.ceil(Duration.toMillis(delay)), ...why })
  })
}

/** `interruption` is why the worker interrupted the attempt, if it did. Work that finished regardless still counts. */
export const classify = (exit: Exit.Exit<unknown, Outcome>, interruption: Ending | undefined): Ending => {
  if (Exit.isSuccess(exit)) return { _tag: "Success", output: exit.value }
  return interruption ?? endingOf(Option.getOrUndefined(Cause.failureOption(exit.cause))) ?? defect(exit.cause)
}
