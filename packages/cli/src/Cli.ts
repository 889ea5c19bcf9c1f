/** The `docflow` command. */
import { createRequire } from "node:module"
import { basename } from "node:path"
import * as NodeRuntime from "@effect/platform-node/NodeRuntime"
import { NodeDocflow } from "docflow/node"
import * as Cause from "effect/Cause"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Logger from "effect/Logger"
import * as Application from "./Application.js"
import * as CommandLine from "./commandLine.js"
import { type AnyCommand, type Failure, nameOf } from "./commands/definition.js"
import { commands } from "./commands/index.js"
import { EXIT, exitWith, misuse, UsageError } from "./errors.js"
import { withSettings } from "./installation.js"
import { withTelemetry } from "./telemetry.js"
import * as Help from "./terminal/help.js"
import * as Output from "./terminal/Output.js"
import { suggestion } from "./terminal/suggestion.js"

export type { Application, Definition } from "./Application.js"

/** npm passes on a Ctrl-C that the terminal has sent too, so two signals this close are one request. */
const SAME_SIGNAL_MS = 1000

const printHelp = (command: AnyCommand | undefined): Effect.Effect<void, Failure, Output.Output> =>
  Effect.flatMap(Application.programName, (program) => {
    const lines = command ? Help.forCommand(program, command, commands) : Help.overview(program, commands)
    return Output.result({ help: lines.join("\n") }, ...lines)
  })

const dispatch = Effect.fnUntraced(function* (
  line: CommandLine.CommandLine
): Effect.fn.Return<void, Failure, Output.Output> {
  const { command, flags, positionals } = line
  if (flags.has("version")) {
    const { version } = createRequire(import.meta.url)("docflow/package.json") as { readonly version: string }
    return yield* Output.result({ version }, version)
  }
  if (flags.has("help")) return yield* printHelp(command)
  yield* CommandLine.checkSubcommand(line, commands)
  yield* CommandLine.checkFlags(line, command ? [command] : commands)
  if (command) return yield* execute(command, line)
  const [name, ...topic] = positionals
  if (name === undefined || name === "help") return yield* printHelp(CommandLine.split(commands, topic).command)
  const names = Help.topLevel(commands).map(nameOf)
  return yield* misuse(`There is no command ${JSON.stringify(name)}.${suggestion(name, names)}`)
})

const execute = (command: AnyCommand, line: CommandLine.CommandLine): Effect.Effect<void, Failure, Output.Output> =>
  Effect.flatMap(CommandLine.parse(command, line), (given) =>
    withSettings(
      withTelemetry(command.transform(command.handler(given), given), nameOf(command)),
      CommandLine.settingsOf(line)
    )
  )

const report = Effect.fnUntraced(function* (
  failure: Failure,
  line: CommandLine.CommandLine
): Effect.fn.Return<void, never, Output.Output> {
  const isBadFlag = failure instanceof NodeDocflow.SettingError && CommandLine.settingsOf(line).has(failure.variable)
  const isMisuse = isBadFlag || failure instanceof UsageError || failure._tag === "InvalidInput"
  yield* Output.problem(failure.message)
  if (failure instanceof UsageError && failure.withUsage)
    yield* Output.note(Help.reminder(yield* Application.programName, line.command))
  yield* exitWith(isMisuse ? EXIT.usage : EXIT.failed)
})

const reportBug = (defect: unknown): Effect.Effect<void, never, Output.Output> => {
  const lines = ["docflow: This is a bug in docflow.", ...Cause.pretty(Cause.die(defect)).split("\n")]
  return Effect.zipRight(Effect.forEach(lines, Output.note), exitWith(EXIT.failed))
}

/** Runs one command line, without `node` and the program's name. Reports any failure, and sets `process.exitCode`. */
export const run = <W extends Application.Definition = never, R = never>(
  args: ReadonlyArray<string>,
  application?: Application.Application<W, R>
): Effect.Effect<void> =>
  Effect.suspend(() => {
    const line = CommandLine.split(commands, args)
    const name = application ? (application.name ?? basename(process.argv[1] ?? "")) : "docflow"
    const output = Output.make(line.flags.has("json"), Help.rewording(name, commands))
    return dispatch(line).pipe(
      Effect.catchAll((failure) => report(failure, line)),
      Effect.catchAllDefect(reportBug),
      Effect.provideService(Application.Current, { ...application, name } as Application.Erased),
      Effect.provideService(Output.Output, output),
      Effect.provide(Logger.replace(Logger.defaultLogger, output.logger))
    )
  })

/** Runs one command line as the whole process. A first SIGINT or SIGTERM stops it gracefully, and a later one at once. */
export const main = <W extends Application.Definition = never, R = never>(
  args: ReadonlyArray<string>,
  application?: Application.Application<W, R>
): void => {
  let firstSignalAt: number | undefined
  const onSignal = (): void => {
    firstSignalAt ??= performance.now()
    if (performance.now() - firstSignalAt > SAME_SIGNAL_MS) process.exit(EXIT.failed)
  }
  process.on("SIGINT", onSignal).on("SIGTERM", onSignal)
  NodeRuntime.runMain(run(args, application), {
    disablePrettyLogger: true,
    teardown: (exit) => {
      process.exitCode ??= Exit.isSuccess(exit) ? EXIT.done : EXIT.failed
      // Exiting drops whatever a pipe has not yet taken.
      process.stdout.write("", () => process.stderr.write("", () => process.exit()))
    }
  })
}
