/** Listens to everything that docflow tells: in this process, or as an OTLP collector on loopback. */
import { Telemetry } from "docflow"
import { Effect, Logger, LogLevel, Tracer } from "effect"
import { makeReceiver } from "./receiver.js"

export type Log = ReturnType<typeof Logger.structuredLogger.log>

/** `overhear` runs an effect with a tracer, and with every log of any level collected. */
export const makeListener = Effect.map(Effect.tracer, (native) => {
  const logs: Array<Log> = []
  const spans: Array<Tracer.Span> = []
  const tracer = Tracer.make({
    context: (run) => run(),
    span: (...args) => spans[spans.push(native.span(...args)) - 1]
  })
  const logger = Logger.map(Logger.structuredLogger, (log) => void logs.push(log))
  const overhear = <A, E, R>(effect: Effect.Effect<A, E, R>) =>
    effect.pipe(
      Effect.withTracer(tracer),
      Effect.provideService(Telemetry.LogOutcomes, true),
      Effect.provide(Logger.replace(Logger.defaultLogger, logger)),
      Logger.withMinimumLogLevel(LogLevel.Debug)
    )
  return { logs, spans, overhear }
})

/** The value of one series, such as `name{label="value"}`, in Prometheus's text. */
export const sample = (text: string, series: string) => {
  const line = text.split("\n").find((each) => each.startsWith(`${series} `))
  return line === undefined ? undefined : Number(line.slice(series.length))
}

const plain = (attributes) =>
  Object.fromEntries(attributes.map(({ key, value }) => [key, Object.values(value as object)[0]]))

export const makeCollector = Effect.map(
  makeReceiver(() => ({ status: 200, body: "{}" })),
  ({ requests, url }) => {
    const sent = (signal: string) =>
      requests.filter(({ path }) => path === `/hook/v1/${signal}`).map(({ body }) => JSON.parse(body))
    return {
      requests,
      env: { OTEL_EXPORTER_OTLP_ENDPOINT: url, OTEL_EXPORTER_OTLP_PROTOCOL: "http/json" },
      spans: () =>
        sent("traces")
          .flatMap(({ resourceSpans }) => resourceSpans)
          .flatMap(({ resource, scopeSpans }) =>
            scopeSpans[0].spans.map((span) => ({
              ...span,
              attributes: plain(span.attributes),
              resource: plain(resource.attributes)
            }))
          ),
      metrics: () => sent("metrics").flatMap(({ resourceMetrics }) => resourceMetrics[0].scopeMetrics[0].metrics)
    }
  }
)
