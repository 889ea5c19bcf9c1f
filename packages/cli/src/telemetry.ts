/** A command's log level, and its export to OpenTelemetry. */
import { Telemetry } from "docflow"
import { type NodeDocflow, NodeTelemetry } from "docflow/node"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"

/** `process` prints how each document ends, so it logs that as well only when a level is asked for. */
export const withTelemetry = <A, E, R>(
  effect: Effect.Effect<A, E, R>,
  command: string
): Effect.Effect<A, E | NodeDocflow.SettingError, R> =>
  Effect.flatMap(NodeTelemetry.logLevel, (level) =>
    effect.pipe(
      Effect.provideService(Telemetry.LogOutcomes, command !== "process" || level !== undefined),
      Effect.provide(Layer.provideMerge(NodeTelemetry.layerOtlp, NodeTelemetry.layerLogLevel(level)))
    )
  )
