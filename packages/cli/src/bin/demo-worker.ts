/** A worker for `docflow demo`. Its orders come as one message, and it ends when the demo does. */
import { once } from "node:events"
import * as NodeRuntime from "@effect/platform-node/NodeRuntime"
import { Blobs, Docflow, Telemetry, type Worker } from "docflow"
import { FixtureConverter, NodeDocflow } from "docflow/node"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import * as Schema from "effect/Schema"
import { Orders, WORKFLOW, workerName } from "../demo/orders.js"

const DOOMED: Worker.Options = { queues: { validation: 1, conversion: 1 }, lease: "2 seconds", pollInterval: 100 }
const SUCCESSOR: Worker.Options = { queues: Docflow.QUEUES, lease: "3 seconds", pollInterval: 100, grace: "1 second" }

/** Publishes the artifact, tells the demo, and goes no further: the kill lands before the result can commit. */
const stallingBlobs = Layer.effect(
  Blobs.Blobs,
  Effect.map(Blobs.Blobs, (blobs) => ({
    ...blobs,
    putArtifact: (key, content, source) =>
      blobs.putArtifact(key, content, source).pipe(
        Effect.tap(() => process.send?.(key)),
        Effect.zipRight(Effect.never)
      )
  }))
)

const work = (orders: Orders): Effect.Effect<never, unknown> => {
  const options = { ...orders, workflow: WORKFLOW, worker: { name: workerName(process.pid) } }
  const faulty = Layer.merge(FixtureConverter.layer({ faults: { preview: ["unavailable"] } }), stallingBlobs)
  return Effect.flatMap(Docflow.Docflow, (docflow) => docflow.work(orders.doomed ? DOOMED : SUCCESSOR)).pipe(
    Effect.provide(NodeDocflow.layerService(options)),
    Effect.provide(orders.doomed ? faulty : FixtureConverter.layer()),
    Effect.provide(NodeDocflow.layerPorts(options))
  )
}

process.once("disconnect", () => process.exit(1))
// The demo may have died while this program was loading. Its orders still arrive.
if (!process.connected) process.exit(1)

Effect.promise(() => once(process, "message")).pipe(
  Effect.flatMap(([message]) => Schema.decodeUnknown(Orders)(message)),
  Effect.flatMap(work),
  Effect.provideService(Telemetry.LogOutcomes, false),
  NodeRuntime.runMain
)
