/** Runs the HTTP server, and a worker beside it. */
import * as Command from "@effect/cli/Command"
import * as Effect from "effect/Effect"
import { EXIT, exitWith } from "../errors.js"
import * as Installation from "../installation.js"
import { hostFlag, listen, portFlag } from "../listening.js"
import * as Output from "../terminal/Output.js"
import { type AnyCommand, switchFlag } from "./definition.js"
import { queuesFlag, runWorker } from "./work.js"

const DEFAULT_PORT = 8080

export const serve: AnyCommand = Command.make(
  "serve",
  {
    port: portFlag("port", `By default ${DEFAULT_PORT}; 0 takes any free one`),
    host: hostFlag,
    queues: queuesFlag,
    noWorker: switchFlag("no-worker", "Leave the work to other processes")
  },
  ({ host, noWorker, port = DEFAULT_PORT, queues }) =>
    Effect.gen(function* () {
      const url = yield* listen("make", port, host)
      yield* Output.result({ url }, `Listening on ${url}`)
      yield* noWorker ? Effect.never : runWorker(queues, false)
    }).pipe(
      Effect.onInterrupt(() => exitWith(EXIT.done)),
      Effect.scoped,
      noWorker ? Installation.open : Installation.openToWork
    )
).pipe(Command.withDescription("Serve the HTTP API and the dashboard, and run a worker"))
