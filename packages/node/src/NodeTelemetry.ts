/** Export by OpenTelemetry's standard variables, and the log level, as the environment asks for them. */
import * as Config from "effect/Config"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import * as Logger from "effect/Logger"
import * as LogLevel from "effect/LogLevel"
import * as Option from "effect/Option"
import * as Schema from "effect/Schema"
import { SettingError, settings } from "./internal/docflow/settings.js"
import type { Target } from "./internal/telemetry/otlp.js"

type Reading<A> = Effect.Effect<A | undefined, SettingError>

/** An empty variable is unset. The message never holds the value, which may be a secret. */
const read = <A, I extends string>(variable: string, expected: string, schema: Schema.Schema<A, I>): Reading<A> =>
  Config.withDefault(Config.string(variable), "").pipe(
    Effect.flatMap((text) => (text === "" ? Effect.succeed(undefined) : Schema.decodeUnknown(schema)(text))),
    Effect.mapError(() => new SettingError({ variable, message: `${variable} must be ${expected}.` }))
  )

const readWord = (variable: string): Reading<string> => read(variable, "text", Schema.Lowercase)

const Endpoint = Schema.URL.pipe(Schema.filter(({ protocol }) => protocol === "http:" || protocol === "https:"))
const Header = Schema.transform(
  Schema.split("="),
  Schema.Tuple(Schema.compose(Schema.Trim, Schema.NonEmptyString), Schema.StringFromUriComponent),
  {
    decode: ([name = "", ...value]) =>
      value.length > 0 ? ([name, value.join("=").trim()] as const) : (["", ""] as const),
    encode: (pair) => pair
  }
)
const Headers = Schema.compose(Schema.split(","), Schema.Array(Header))
const Protocol = Schema.Literal("http/protobuf", "http/json")

const targetOf = Effect.fnUntraced(function* (
  signal: "TRACES" | "METRICS"
): Effect.fn.Return<Target | undefined, SettingError> {
  if ((yield* readWord(`OTEL_${signal}_EXPORTER`)) === "none") return undefined
  const own = `OTEL_EXPORTER_OTLP_${signal}`
  const shared = "OTEL_EXPORTER_OTLP"
  const either = <A>(get: (prefix: string) => Reading<A>): Reading<A> =>
    Effect.flatMap(get(own), (value) => (value === undefined ? get(shared) : Effect.succeed(value)))

  const url = yield* either((prefix) =>
    Effect.tap(read(`${prefix}_ENDPOINT`, "an http or https URL", Endpoint), (given) => {
      if (given && prefix === shared) given.pathname = given.pathname.replace(/\/?$/, `/v1/${signal.toLowerCase()}`)
    })
  )
  if (url === undefined) return undefined
  const headers = yield* either((prefix) => read(`${prefix}_HEADERS`, "name=value, with commas between", Headers))
  const protocol = yield* either((prefix) => read(`${prefix}_PROTOCOL`, Protocol.literals.join(" or "), Protocol))
  return { url: url.href, headers, json: protocol === "http/json" }
})

/** Exports traces, and a worker's metrics, to `OTEL_EXPORTER_OTLP_ENDPOINT`. Without an endpoint it loads nothing. */
export const layerOtlp: Layer.Layer<never, SettingError> = Layer.unwrapEffect(
  Effect.gen(function* () {
    if ((yield* readWord("OTEL_SDK_DISABLED")) === "true") return Layer.empty
    const [traces, metrics] = [yield* targetOf("TRACES"), yield* targetOf("METRICS")]
    if (!traces && !metrics) return Layer.empty
    const serviceName = yield* read("OTEL_SERVICE_NAME", "text", Schema.String)
    const otlp = yield* Effect.promise(() => import("./internal/telemetry/otlp.js"))
    return otlp.layer({ traces, metrics, serviceName })
  })
)

const LEVELS = {
  debug: LogLevel.Debug,
  info: LogLevel.Info,
  warn: LogLevel.Warning,
  error: LogLevel.Error,
  none: LogLevel.None
} as const

/** The least level that is logged. */
export type Level = keyof typeof LEVELS

/** @internal */
export const isLevel = (name: unknown): name is Level => Object.hasOwn(LEVELS, String(name))

/** @internal From `DOCFLOW_LOG_LEVEL`. */
export const logLevel: Reading<Level> = read(
  settings.logLevel.variable,
  settings.logLevel.expected,
  Schema.compose(Schema.Lowercase, Schema.Literal("debug", "info", "warn", "error", "none"))
)

/** @internal At `debug`, Effect would also log the error of every fiber that fails, and a refused call's names its file or key. */
export const layerLogLevel = (level: Level | undefined): Layer.Layer<never> =>
  level
    ? Layer.merge(Logger.minimumLogLevel(LEVELS[level]), Layer.setUnhandledErrorLogLevel(Option.none()))
    : Layer.empty
