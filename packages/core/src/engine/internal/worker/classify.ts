/** Turns however a handler ended into one of the endings that the rules know. */
import * as Cause from "effect/Cause"
import * as Either from "effect/Either"
import * as Exit from "effect/Exit"
import * as Option from "effect/Option"
import type { Ending } from "../../Event.js"
import { Cancel, Discard, type Outcome, Retry, Snooze } from "../../Outcome.js"
import { millisOf } from "../millis.js"

const MALFORMED =
  'An outcome needs a reason, as in new Retry({ reason: "busy" }), and a Snooze a delay such as "5 minutes".\n'

/** A refused connection to a host with several addresses has a code, and no message. */
const causesOf = ({ cause }: Error): string =>
  cause instanceof Error
    ? `, caused by ${cause.message}${"code" in cause ? ` (${cause.code})` : ""}${causesOf(cause)}`
    : ""

/** The causes go on the first line, which is all that lists show, and which a long stack cannot push out. */
const describe = (cause: Cause.Cause<unknown>): string => {
  const causes = Cause.prettyErrors(cause).map(causesOf).join("")
  return Cause.pretty(cause).replace(/$/m, () => causes)
}

/** Anything can be thrown, including values that cannot be printed. */
const defect = (cause: Cause.Cause<unknown>): Ending => ({
  _tag: "Retry",
  reason: "defect",
  message: Either.getOrElse(
    Either.try(() => (Cause.isFailure(cause) ? MALFORMED : "") + describe(cause)),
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
  const delayMs = millisOf(outcome.delay)
  return Number.isNaN(delayMs) ? undefined : { _tag: "Snooze", delayMs, hold: outcome.hold, ...why }
}

/** `interruption` is why the worker interrupted the attempt, if it did. Work that finished regardless still counts. */
export const classify = (exit: Exit.Exit<Ending, Outcome>, interruption: Ending | undefined): Ending => {
  if (Exit.isSuccess(exit)) return exit.value
  return interruption ?? endingOf(Option.getOrUndefined(Cause.failureOption(exit.cause))) ?? defect(exit.cause)
}
