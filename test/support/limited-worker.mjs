/** A worker process with ten slots in each queue, named after its id. It ends when its parent does. */
import { Engine, Worker } from "docflow"
import { PgStore } from "docflow/store-pg"
import { Effect, Layer } from "effect"
import { jobs } from "./limited-jobs.mjs"

process.stdin.on("end", () => process.exit()).resume()
const layer = Layer.provideMerge(Engine.layer, PgStore.layer(JSON.parse(process.env.STORE)))
const options = { name: String(process.pid), lease: "5 seconds", pollInterval: 50 }
Effect.runPromise(Effect.provide(Worker.run(Object.values(jobs), options), layer))
