// A real worker in a process of its own. Its converter and its errands ask the parent process how each call is to end.
import { readFile } from "node:fs/promises"
import * as NodeRuntime from "@effect/platform-node/NodeRuntime"
import { Converter, Docflow, Store, Telemetry, Worker } from "docflow"
import { FixtureConverter, NodeDocflow } from "docflow/node"
import { PgStore } from "docflow/store-pg"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import * as Redacted from "effect/Redacted"
import * as Schedule from "effect/Schedule"
import * as Stream from "effect/Stream"
import { errandOf } from "./errand.mjs"

const { errands, faults, migrate, pausesRescue, reportsHealth, webhook, ...rest } = JSON.parse(process.argv[2])
const options = { ...rest, webhook: { url: Redacted.make(webhook), timeout: "10 minutes" } }
const waiting = new Map()
let asked = 0
process.on("message", ({ id, order }) => waiting.get(id)(order)).on("disconnect", () => process.exit(1))

const ask = (stage, name, detail) =>
  Effect.async((resume) => {
    const id = ++asked
    waiting.set(id, (order) => resume(Effect.succeed(order)))
    process.send({ id, stage, name, detail })
    return Effect.sync(() => process.send({ id, interrupted: true }))
  })

const THROWN = {
  nul: () => new Error("before\0after"),
  surrogate: () => new Error("before\ud800after"),
  huge: () => new Error("before".repeat(2_000_000)),
  cycle: () => {
    const error = new Error("before")
    return Object.assign(error, { cause: error, self: error })
  }
}

const perform = (stage, name, detail) =>
  Effect.flatMap(ask(stage, name, detail), ({ die, fail, throws }) => {
    if (die) process.kill(process.pid, "SIGKILL")
    if (throws) throw THROWN[throws]()
    return fail ? new Converter.ConverterError({ reason: fail, message: "As ordered.", exit: "ok" }) : Effect.void
  })

/** A document's bytes are its name. Each worker's outputs differ, so an artifact shows who made it. */
const scripted = () => {
  const method = (stage, output) => (source) =>
    Effect.promise(() => readFile(source.path, "utf8")).pipe(
      Effect.flatMap((name) => perform(stage, name)),
      Effect.as(output)
    )
  const [mediaType, { name }] = ["text/plain", options.worker]
  return Layer.succeed(Converter.Converter, {
    transforms: { preview: "scripted", metadata: "scripted" },
    validate: method("validate", { mediaType }),
    preview: method("preview", { image: Buffer.from(name) }),
    metadata: method("metadata", { mediaType, bytes: 0, author: name })
  })
}

/** Stops between finding a dead worker's jobs and writing their loss, and tells how the write went. */
const pausing = Layer.effect(
  Store.Store,
  Effect.map(Store.Store, (store) => ({
    ...store,
    exchange: (request) =>
      JSON.stringify(request.changes).includes('"outcome":"worker_lost"')
        ? ask("rescue").pipe(
            Effect.zipRight(store.exchange(request)),
            Effect.tap(({ conflicts }) => ask("rescued", undefined, { refused: conflicts.length }))
          )
        : store.exchange(request)
  }))
)

const installation = NodeDocflow.layerService(options).pipe(
  Layer.provideMerge(pausesRescue ? pausing : Layer.empty),
  Layer.provide(faults ? FixtureConverter.layer({ faults, onHang: (hang) => ask("hang", "", hang) }) : scripted()),
  Layer.provideMerge(NodeDocflow.layerPorts(options))
)

/** Tells the parent of each change. */
const watchHealth = (docflow) =>
  Stream.repeatEffectWithSchedule(docflow.health, Schedule.spaced(250)).pipe(
    Stream.changesWith((before, now) => before.hints === now.hints && before.ready === now.ready),
    Stream.runForEach((health) => ask("health", "", health))
  )

const work = errands
  ? Worker.run([errandOf(perform)], options.worker)
  : Effect.flatMap(Docflow.Docflow, (docflow) =>
      Effect.zipRight(reportsHealth ? Effect.fork(watchHealth(docflow)) : Effect.void, docflow.work())
    )

Effect.zipRight(
  migrate
    ? Effect.flatMap(PgStore.migrate({ url: options.databaseUrl }), (done) => ask("migrated", "", done))
    : Effect.void,
  Effect.provide(Effect.zipRight(ask("ready"), work), installation)
).pipe(
  // The ledger tells of attempts, so that the log holds only the worker's own trouble.
  Effect.provideService(Telemetry.LogOutcomes, false),
  Effect.ensuring(Effect.sync(() => process.channel.unref())),
  NodeRuntime.runMain
)
