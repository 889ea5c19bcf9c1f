/** Results on stdout; notes, logs and a progress line on stderr. */
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Logger from "effect/Logger"
import { programName } from "../Application.js"
import { CommandError } from "../errors.js"
import { logLine, withoutCredentials } from "./logLine.js"
import * as Text from "./text.js"

export interface Service {
  /** Prints `value` as JSON under --json, and otherwise `lines`. Waits for a slow reader, and ignores one that has left. */
  readonly result: (value: unknown, ...lines: ReadonlyArray<string>) => Effect.Effect<void, CommandError>
  readonly hasReader: () => boolean
  /** Puts this program's name in the commands that a remedy gives. Notes and plain logs get it unasked. */
  readonly reword: (text: string) => string
  readonly note: (message: string) => Effect.Effect<void>
  /** Keeps one line below all others, on a terminal only. An empty one removes it. */
  readonly progress: (line: string) => Effect.Effect<void>
  readonly showsProgress: boolean
  readonly logger: Logger.Logger<unknown, void>
}

export class Output extends Context.Tag("docflow/cli/Output")<Output, Service>() {}

const ERASE_LINE = "\r\u001b[K"

export const make = (json: boolean, reword: Service["reword"]): Service => {
  const { stderr, stdout } = process
  const showsProgress = stderr.isTTY === true && process.env.TERM !== "dumb"
  let bar = ""
  let hasReader = true
  // A write's error also reaches its callback. Unheard here, it would end the process.
  for (const stream of [stdout, stderr]) stream.on("error", () => {})

  const aboveBar = (write: () => void): void => {
    if (bar) stderr.write(ERASE_LINE)
    write()
    if (bar) stderr.write(bar)
  }
  const toStderr = (line: string): void => aboveBar(() => stderr.write(`${Text.inert(line)}\n`))

  return {
    showsProgress,
    hasReader: () => hasReader,
    reword,
    result: (value, ...lines) =>
      Effect.async((resume) => {
        if (!hasReader) return resume(Effect.void)
        const written = (error?: NodeJS.ErrnoException | null): void => {
          if (error?.code === "EPIPE") hasReader = false
          const message = `Cannot write the results: ${error?.message}`
          resume(error && hasReader ? new CommandError({ message }) : Effect.void)
        }
        aboveBar(() => stdout.write(`${json ? Text.json(value) : lines.map(Text.inert).join("\n")}\n`, written))
      }),
    note: (message) => Effect.sync(() => toStderr(reword(withoutCredentials(message)))),
    progress: (line) =>
      Effect.sync(() => {
        if (!showsProgress || line === bar) return
        // A line that wrapped could not be erased.
        bar = line.slice(0, (stderr.columns || 80) - 1)
        stderr.write(ERASE_LINE + bar)
      }),
    logger: Logger.make((record) => toStderr(json ? logLine(record, true) : reword(logLine(record, false))))
  }
}

export const result = (value: unknown, ...lines: ReadonlyArray<string>): Effect.Effect<void, CommandError, Output> =>
  Effect.flatMap(Output, (output) => output.result(value, ...lines))

/** A result whose lines hold remedies, and no names or titles of documents. */
export const advice = (value: unknown, ...lines: ReadonlyArray<string>): Effect.Effect<void, CommandError, Output> =>
  Effect.flatMap(Output, (output) => output.result(value, ...lines.map(output.reword)))

export const note = (message: string): Effect.Effect<void, never, Output> =>
  Effect.flatMap(Output, (output) => output.note(message))

/** A note of something that went wrong, after the program's name. */
export const problem = (message: string): Effect.Effect<void, never, Output> =>
  Effect.flatMap(programName, (program) => note(`${program}: ${message}`))
