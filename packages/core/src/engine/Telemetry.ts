/** Metrics, logs and traces. Workers record them by themselves; this is how they are read, and added to. */
import type * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import * as Metric from "effect/Metric"
import * as Schedule from "effect/Schedule"
import { readGauges } from "./internal/telemetry/gauges.js"
import { render } from "./internal/telemetry/prometheus.js"
import * as Tracing from "./internal/telemetry/tracing.js"
import type { Reader } from "./Reader.js"

export { LogOutcomes } from "./internal/telemetry/references.js"

/** @internal */
export const PROMETHEUS_CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"

/** Reads the database's gauges, then renders every Effect metric of this process in Prometheus's text format. */
export const prometheus: Effect.Effect<string, never, Reader> = Effect.map(
  Effect.zipRight(readGauges, Metric.snapshot),
  render
)

/** Keeps the database's gauges fresh, for an exporter that pushes. */
export const layerGauges = (interval: Duration.DurationInput = "30 seconds"): Layer.Layer<never, never, Reader> =>
  Layer.scopedDiscard(Effect.forkScoped(Effect.interruptible(Effect.repeat(readGauges, Schedule.spaced(interval)))))

/** Like `Effect.withSpan`, but a failure shows only its tag, and without a tracer no span is made. */
export const span: typeof Tracing.span = Tracing.span

/** @internal */
export { WorkerLayer } from "./internal/telemetry/references.js"
