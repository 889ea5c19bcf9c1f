/** The demo's worker processes. */
import { fork } from "node:child_process"
import { createRequire } from "node:module"
import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import type * as Scope from "effect/Scope"
import { Orders, workerName } from "./orders.js"

export interface DemoWorker {
  readonly name: string
  /** Waits for the key of the artifact that a doomed worker has published. */
  readonly published: Effect.Effect<string>
  /** Waits for the process to end, and gives the signal that ended it. */
  readonly exited: Effect.Effect<NodeJS.Signals | null>
  readonly kill: Effect.Effect<void>
}

export const startWorker = (orders: Orders): Effect.Effect<DemoWorker, never, Scope.Scope> =>
  Effect.acquireRelease(
    Effect.sync(() => {
      const program = createRequire(import.meta.url).resolve("#bin/demo-worker")
      // Its stdout goes to stderr, which leaves the transcript alone.
      const child = fork(program, { stdio: ["ignore", 2, 2, "ipc"], execArgv: [] })
      const published = new Promise<string>((resolve) => child.once("message", (key) => resolve(String(key))))
      const exited = new Promise<NodeJS.Signals | null>((resolve) =>
        child.once("exit", (_code, signal) => resolve(signal)).on("error", () => resolve(null))
      )
      child.send(Schema.encodeSync(Orders)(orders))
      return {
        name: workerName(child.pid),
        published: Effect.promise(() => published),
        exited: Effect.promise(() => exited),
        kill: Effect.sync(() => void child.kill("SIGKILL")),
        stop: Effect.sync(() => void child.kill("SIGTERM"))
      }
    }),
    ({ exited, stop }) => Effect.zipRight(stop, exited)
  )
