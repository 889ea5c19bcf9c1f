/** Sends spans and metrics to an OpenTelemetry collector over HTTP. Loaded only when there is one. */
import { hostname } from "node:os"
import * as OtlpMetrics from "@effect/opentelemetry/OtlpMetrics"
import * as OtlpSerialization from "@effect/opentelemetry/OtlpSerialization"
import * as OtlpTracer from "@effect/opentelemetry/OtlpTracer"
import * as NodeHttpClient from "@effect/platform-node/NodeHttpClient"
import { Telemetry } from "docflow"
import * as Config from "effect/Config"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"

export interface Target {
  readonly url: string
  readonly headers: ReadonlyArray<readonly [string, string]> | undefined
  /** Otherwise protobuf. */
  readonly json: boolean
}

export interface Options {
  readonly traces: Target | undefined
  readonly metrics: Target | undefined
  readonly serviceName: string | undefined
}

const METRICS_INTERVAL = "30 seconds"
/** What a collector that is down adds to a process's exit, for each signal. */
const SHUTDOWN_TIMEOUT = "2 seconds"

const exporting = (
  exporter: typeof OtlpMetrics.layer,
  { headers, json, url }: Target,
  more: Pick<Parameters<typeof OtlpMetrics.layer>[0], "resource" | "exportInterval">
): Layer.Layer<never> =>
  Layer.provide(exporter({ url, headers, shutdownTimeout: SHUTDOWN_TIMEOUT, ...more }), [
    NodeHttpClient.layer,
    json ? OtlpSerialization.layerJson : OtlpSerialization.layerProtobuf
  ])

export const layer = ({ metrics, serviceName, traces }: Options): Layer.Layer<never> =>
  Layer.unwrapEffect(
    Effect.map(Effect.orDie(Config.withDefault(Config.string("OTEL_RESOURCE_ATTRIBUTES"), "")), (given) => {
      const has = (attribute: string): boolean =>
        given.split(",").some((each) => each.trim().startsWith(`${attribute}=`))
      const resource = {
        serviceName: serviceName ?? (has("service.name") ? undefined : "docflow"),
        // Without an instance, the counters of several workers would be taken for one series.
        attributes: has("service.instance.id") ? {} : { "service.instance.id": `${hostname()}:${process.pid}` }
      }
      const whileWorking =
        metrics &&
        Layer.merge(
          Telemetry.layerGauges(METRICS_INTERVAL),
          exporting(OtlpMetrics.layer, metrics, { resource, exportInterval: METRICS_INTERVAL })
        )
      return Layer.merge(
        traces ? exporting(OtlpTracer.layer, traces, { resource }) : Layer.empty,
        whileWorking ? Layer.succeed(Telemetry.WorkerLayer, whileWorking) : Layer.empty
      )
    })
  )
