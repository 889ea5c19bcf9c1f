/** Runs a worker. */
import * as Command from "@effect/cli/Command"
import { Docflow } from "docflow"
import * as Effect from "effect/Effect"
import { EXIT, exitWith, UsageError } from "../errors.js"
import * as Installation from "../installation.js"
import * as Output from "../terminal/Output.js"
import { beside } from "../working.js"
import { type AnyCommand, optional, parsed, switchFlag } from "./definition.js"

type Queues = Readonly<Record<string, number>>

const parseQueues = (text: string): Queues | undefined => {
  const entries = text.split(",").map((part) => /^\s*([^\s=]+)=(0*[1-9]\d*)\s*$/.exec(part))
  const queues = Object.fromEntries(entries.flatMap((entry) => (entry ? [[entry[1], Number(entry[2])]] : [])))
  return Object.keys(queues).length === entries.length ? queues : undefined
}

const announce = (all: Queues, served: Queues): Effect.Effect<void, UsageError, Output.Output> => {
  const unknown = Object.keys(served).find((name) => !Object.hasOwn(all, name))
  if (unknown)
    return new UsageError({ message: `There is no queue "${unknown}". Use: ${Object.keys(all).join(", ")}.` })
  const serving = Object.entries(served).map(([name, limit]) => `${name}=${limit}`)
  const others = Object.keys(all).filter((name) => !Object.hasOwn(served, name))
  const rest = others.length > 0 ? ` Not serving ${others.join(", ")}: those need another worker.` : ""
  return Output.note(`Serving ${serving.join(", ")}.${rest}`)
}

export const work: AnyCommand = Command.make(
  "work",
  {
    queues: optional(
      parsed("queues", "queues with their concurrency, each once, as in conversion=2,notification=10", parseQueues),
      "conversion=2,notification=10",
      "Serve only these queues, so many jobs at a time"
    ),
    untilIdle: switchFlag("until-idle", "Exit once no document is queued or running")
  },
  Effect.fnUntraced(function* ({ queues, untilIdle }) {
    const docflow = yield* Docflow.Docflow
    yield* announce(docflow.queues, queues ?? docflow.queues)
    const working = docflow.work({ queues })
    // A signal is how a worker is meant to end, unless it was to reach idleness.
    yield* untilIdle ? beside(working, docflow.idle()) : Effect.onInterrupt(working, () => exitWith(EXIT.done))
  }, Installation.open)
).pipe(Command.withDescription("Run a worker"))
