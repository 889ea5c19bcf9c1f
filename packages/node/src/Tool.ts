/** Runs an external program from a stage or a job, with a converter's budgets and clean-up. */
import { Converter, Discard, type Outcome } from "docflow"
import * as Effect from "effect/Effect"
import * as Commands from "./converter/command.js"
import * as Budgets from "./converter/options.js"
import { converterConfig } from "./internal/docflow/settings.js"

/** A budget that is not given here is that of the `DOCFLOW_CONVERTER_*` settings. */
export interface Command
  extends Commands.Command<Outcome>,
    Pick<Budgets.Options, "deadline" | "memoryMiB" | "maxOutputBytes"> {}

/** What `run` gives. */
export type Result = Commands.Ran

/**
 * However it ends, the program, all that it started and its folder are gone by then. A budget that is passed fails the
 * run for an operator to retry. A program that is missing, or dies of a signal, is tried again.
 */
export const run: (command: Command) => Effect.Effect<Result, Outcome> = Effect.fnUntraced(function* (
  command: Command
) {
  const converter = yield* Effect.mapError(
    converterConfig,
    ({ message }) => new Discard({ fault: "environment", reason: "invalid_setting", message })
  )
  const {
    deadline = converter.deadline,
    maxOutputBytes = converter.maxOutputBytes,
    memoryMiB = converter.memoryMiB
  } = command
  const start = yield* Commands.makeRun(Budgets.budgetsOf({ deadline, maxOutputBytes, memoryMiB }))
  return yield* Effect.catchTag(
    start(command, { lane: "heavy", onExit: (outcome) => outcome }),
    "ConverterError",
    (error) => Effect.fail(Converter.outcomeOf(error))
  )
}, Effect.scoped)
