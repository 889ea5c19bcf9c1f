// What the scripts in this folder share.
import { fork } from "node:child_process"
import { once } from "node:events"
import { mkdtemp, rm } from "node:fs/promises"
import { tmpdir } from "node:os"
import { join } from "node:path"
import { Effect, Layer, Logger, LogLevel, ManagedRuntime, Schema, Scope } from "effect"
import { Engine, Job, Operations } from "../../dist/core/src/index.js"
import { PgStore } from "../../dist/store-pg/src/index.js"
import { atExit } from "../../test/support/cluster.mjs"
import { withScratchDatabase, withServer } from "../database.mjs"

/** Prints one JSON line. A figure that has not `met` its target fails the script, once it has printed the rest. */
export function report(figures) {
  const short = (_, value) => (typeof value === "number" && !Number.isInteger(value) ? +value.toPrecision(3) : value)
  console.log(JSON.stringify(figures, short))
  if (figures.met === false) process.exitCode = 1
}

export async function milliseconds(body) {
  const start = performance.now()
  await body()
  return performance.now() - start
}

export const times = (length, make) => Array.from({ length }, (_, index) => make(index))

/** Takes as many milliseconds as its argument says. */
export const sleeper = (name, queue = name) =>
  Job.make(name, { args: Schema.Number, queue, run: (ms) => (ms > 0 ? Effect.sleep(ms) : Effect.void) })

export const engineLayer = (url) => Layer.provideMerge(Engine.layer, PgStore.layer({ url, migrate: true }))

/** Runs `body({ run, fork, engine, queues })` with the services of `layer`. What it forks is interrupted afterwards. */
export async function withServices(layer, body) {
  const runtime = ManagedRuntime.make(Layer.merge(layer, Logger.minimumLogLevel(LogLevel.None)))
  const program = Effect.gen(function* () {
    const [engine, scope] = yield* Effect.all([Engine.Engine, Effect.scope])
    const { queues } = yield* Operations.make({ knownQueues: ["work", "limited"] })
    const run = (effect) => runtime.runPromise(Scope.extend(effect, scope))
    const fork = (effect) => run(Effect.forkScoped(effect))
    return yield* Effect.promise(() => body({ run, fork, engine, queues }))
  })
  return runtime.runPromise(Effect.scoped(program)).finally(() => runtime.dispose())
}

/** Runs `body(url, client)` in a new database. */
export const withDatabase = (body) => withServer((server) => withScratchDatabase(server, body))

/** Starts `worker.mjs`, and resolves once it is working. */
export async function startWorker(url, workload) {
  const child = fork(new URL("worker.mjs", import.meta.url), [workload], {
    env: { ...process.env, DATABASE_URL: url },
    execArgv: ["--expose-gc"]
  })
  const withdraw = atExit(() => child.kill("SIGKILL"))
  await once(child, "message")
  return {
    memory: async () => child.send("memory") && (await once(child, "message"))[0],
    async stop() {
      child.disconnect()
      await once(child, "exit")
      withdraw()
    }
  }
}

export async function withFolder(body) {
  const folder = await mkdtemp(join(tmpdir(), "docflow-scale-"))
  return body(folder).finally(() => rm(folder, { recursive: true }))
}

/** The entries of `parts` that are named, or all of them if none is. */
export function chosen(parts, names) {
  const unknown = names.find((name) => !Object.hasOwn(parts, name))
  if (unknown) throw new Error(`There is no part "${unknown}". Use: ${Object.keys(parts).join(", ")}.`)
  return Object.entries(parts).filter(([name]) => names.length === 0 || names.includes(name))
}
