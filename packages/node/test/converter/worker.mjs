// A stand-in for a worker, to be signalled and killed. Each line of its output is an event.
import { once } from "node:events"
import { closeSync, openSync, statSync } from "node:fs"
import { createRequire } from "node:module"
import { FixtureConverter, NodeConverter } from "docflow/node"
import * as Effect from "effect/Effect"

const [scenario, path] = process.argv.slice(2)
const file = { path, bytes: statSync(path).size, mediaType: "application/pdf" }
const say = (event) => Effect.sync(() => console.log(JSON.stringify(event)))

const scenarios = {
  hang: Effect.flatMap(FixtureConverter.make({ faults: { preview: ["hang"] }, onHang: say }), ({ preview }) =>
    preview(file)
  ),

  // Leaves one process busy in WASM and another idle.
  render: Effect.gen(function* () {
    const converter = yield* NodeConverter.make()
    yield* converter.validate(file)
    yield* Effect.all([converter.preview(file), Effect.flatMap(converter.metadata(file), say)], { concurrency: 2 })
  }),

  graceful: Effect.gen(function* () {
    const converter = yield* FixtureConverter.make({ faults: { preview: ["hang"] }, onHang: say })
    const interrupted = once(process, "SIGINT")
    const preview = yield* Effect.fork(converter.preview(file))
    yield* Effect.promise(() => interrupted)
    yield* converter.validate(file)
    yield* say({ converting: preview.unsafePoll() === null })
  }),

  descriptors: Effect.gen(function* () {
    const converter = yield* NodeConverter.make()
    yield* say({ started: true })
    const held = []
    yield* Effect.try(() => held.push(openSync(path))).pipe(Effect.forever, Effect.ignore)
    const error = yield* Effect.flip(converter.validate(file))
    for (const descriptor of held) closeSync(descriptor)
    const { mediaType } = yield* converter.validate(file)
    // Not from process.report, which hangs at this point on Node 24 and later.
    const loaded = Object.keys(createRequire(import.meta.url).cache).filter((name) => /sharp|vips/.test(name))
    yield* say({ reason: error.reason, exit: error.exit, mediaType, loaded })
  })
}

await Effect.runPromise(Effect.scoped(scenarios[scenario]))
