/** Every setting, once: its variable, its flag and its place in the options. */
import { type Docflow, Model, Previews, type Worker } from "docflow"
import * as Config from "effect/Config"
import * as ConfigError from "effect/ConfigError"
import * as ConfigProvider from "effect/ConfigProvider"
import * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import type * as Redacted from "effect/Redacted"
import * as Schema from "effect/Schema"
import { SETTINGS as CONVERTER } from "../../converter/failure.js"
import { MemoryMiB } from "../../converter/options.js"
import type * as NodeConverter from "../../NodeConverter.js"
import type * as ToolConverter from "../../ToolConverter.js"
import type * as WebhookNotifier from "../../WebhookNotifier.js"
import { defined } from "../defined.js"

export interface Options extends Docflow.Options {
  /** A folder for the embedded database and, by default, the blobs. Not used with `databaseUrl`. */
  readonly home?: string | undefined
  /** A Postgres server whose schema has been migrated. */
  readonly databaseUrl?: Redacted.Redacted<string> | string | undefined
  /** Default `docflow`. */
  readonly databaseSchema?: string | undefined
  /** To a server. Default 10. A process with a worker opens two more. */
  readonly databaseMaxConnections?: number | undefined
  /** A folder, or `s3://bucket/prefix`. Required with `databaseUrl`. */
  readonly blobs?: string | undefined
  /** Without one, notifications go to the event log. */
  readonly webhook?: WebhookNotifier.Options | undefined
  readonly converter?: NodeConverter.Options | undefined
  /** External programs that take over some of the converter's calls, under its budgets. */
  readonly tools?: ToolConverter.Tools | undefined
  /** Defaults for `Docflow.work`. The name is `<hostname>:<pid>` unless given. */
  readonly worker?: Worker.Options | undefined
}

export interface Setting {
  readonly variable: string
  /** The variable's name without `DOCFLOW_`, as in `database-url`. */
  readonly flag: string
  readonly placeholder: string
  readonly description: string
  /** What a valid value is, as the end of a sentence. */
  readonly expected: string
}

/** A setting is missing, malformed or at odds with another. The message never holds its value. */
export class SettingError extends Schema.TaggedError<SettingError>()("SettingError", {
  variable: Schema.String,
  message: Schema.String
}) {}

const COUNT = "a whole number above 0"

const setting = (variable: string, placeholder: string, description: string, expected = "text"): Setting => ({
  variable,
  flag: variable.slice("DOCFLOW_".length).toLowerCase().replaceAll("_", "-"),
  placeholder,
  description,
  expected
})

export const settings = {
  home: setting("DOCFLOW_HOME", "DIR", "Folder for the embedded database and local blobs"),
  databaseUrl: setting("DOCFLOW_DATABASE_URL", "URL", "A Postgres server, in place of the embedded database"),
  databaseSchema: setting("DOCFLOW_DATABASE_SCHEMA", "NAME", "The schema that holds docflow's tables"),
  databaseMaxConnections: setting(
    "DOCFLOW_DATABASE_MAX_CONNECTIONS",
    "N",
    "Connections to a server; a worker opens two more",
    COUNT
  ),
  blobs: setting(
    "DOCFLOW_BLOBS",
    "DIR",
    "Folder or s3://bucket/prefix for inputs and artifacts; required with a database URL"
  ),
  webhookUrl: setting("DOCFLOW_WEBHOOK_URL", "URL", "Where notifications go, in place of the event log"),
  webhookSecret: setting("DOCFLOW_WEBHOOK_SECRET", "KEY", "Signs notifications as Standard Webhooks"),
  webhookEvents: setting(
    "DOCFLOW_WEBHOOK_EVENTS",
    "LIST",
    "Also send rejected, failed or cancelled events",
    "one or more of completed, rejected, failed and cancelled, with commas between"
  ),
  maxInputBytes: setting("DOCFLOW_MAX_INPUT_BYTES", "N", "The largest input that is accepted", COUNT),
  previewSize: setting(
    "DOCFLOW_PREVIEW_SIZE",
    "N",
    "A preview's longer side, in pixels",
    Previews.EXPECTED.previewSize
  ),
  previewFormat: setting(
    "DOCFLOW_PREVIEW_FORMAT",
    "F",
    "Previews as png, webp or jpeg",
    Previews.EXPECTED.previewFormat
  ),
  text: setting(
    "DOCFLOW_TEXT",
    "BOOL",
    "With false, a document's text is not kept as an artifact",
    Previews.EXPECTED.text
  ),
  deadline: setting(CONVERTER.deadline, "N", "The time for one conversion", "a number above 0"),
  memory: setting(CONVERTER.memoryMiB, "N", "The memory of one converter process", "a whole number of 128 or more"),
  maxPixels: setting(CONVERTER.maxPixels, "N", "The largest image, as width times height", COUNT),
  maxOutputBytes: setting(CONVERTER.maxOutputBytes, "N", "The largest preview", COUNT),
  processes: setting(CONVERTER.processes, "N", "Previews made at once", COUNT),
  libreOffice: setting(CONVERTER.libreOffice, "PATH", "LibreOffice's soffice program, or off to use none"),
  confineLibreOffice: setting(
    CONVERTER.confineLibreOffice,
    "BOOL",
    "With false, LibreOffice can read the worker's files",
    "true or false"
  ),
  lease: setting(
    "DOCFLOW_WORKER_LEASE_SECONDS",
    "N",
    "The silence after which a worker's jobs go to another",
    "a number from 0.1 to 86400"
  ),
  grace: setting(
    "DOCFLOW_WORKER_GRACE_SECONDS",
    "N",
    "The time that running jobs get at shutdown",
    "a number from 0 to 86400"
  ),
  maxDeadLetters: setting(
    "DOCFLOW_MAX_DEAD_LETTERS",
    "N",
    "Past this many, the oldest are exported and removed",
    COUNT
  ),
  logLevel: setting("DOCFLOW_LOG_LEVEL", "LEVEL", "The least level that is logged", "debug, info, warn, error or none")
} as const

const optional = <A>({ variable }: Setting, schema: Schema.Schema<A, string>): Config.Config<A | undefined> =>
  Config.withDefault(Schema.Config(variable, schema), undefined)

const yesOrNo = ({ variable }: Setting): Config.Config<boolean | undefined> =>
  Config.withDefault(Config.boolean(variable), undefined)

const seconds = (of: Setting, range: Schema.Schema<number>): Config.Config<Duration.Duration | undefined> =>
  Config.map(optional(of, Schema.compose(Schema.NumberFromString, range)), (value) =>
    value === undefined ? undefined : Duration.seconds(value)
  )

const Count = Schema.NumberFromString.pipe(Schema.int(), Schema.positive())

const EventName = Schema.compose(Schema.Trim, Model.Ended)

const FormatName = Schema.compose(
  Schema.Lowercase,
  Schema.Union(Previews.Format, Schema.transformLiteral("jpg", "jpeg"))
)

const converter: Config.Config<NodeConverter.Options> = Config.all({
  deadline: seconds(settings.deadline, Schema.Positive),
  memoryMiB: optional(settings.memory, Schema.compose(Schema.NumberFromString, MemoryMiB)),
  maxPixels: optional(settings.maxPixels, Count),
  maxOutputBytes: optional(settings.maxOutputBytes, Count),
  processes: optional(settings.processes, Count),
  libreOffice: Config.map(optional(settings.libreOffice, Schema.String), (path) => path !== "off" && path),
  confineLibreOffice: yesOrNo(settings.confineLibreOffice)
})

const values = Config.all({
  home: optional(settings.home, Schema.String),
  databaseUrl: optional(settings.databaseUrl, Schema.Redacted(Schema.String)),
  databaseSchema: optional(settings.databaseSchema, Schema.String),
  databaseMaxConnections: optional(settings.databaseMaxConnections, Count),
  blobs: optional(settings.blobs, Schema.String),
  url: optional(settings.webhookUrl, Schema.Redacted(Schema.String)),
  secret: optional(settings.webhookSecret, Schema.Redacted(Schema.String)),
  events: optional(settings.webhookEvents, Schema.compose(Schema.split(","), Schema.Array(EventName))),
  maxInputBytes: optional(settings.maxInputBytes, Count),
  previewSize: optional(settings.previewSize, Schema.compose(Schema.NumberFromString, Previews.Size)),
  previewFormat: optional(settings.previewFormat, FormatName),
  text: yesOrNo(settings.text),
  maxDeadLetters: optional(settings.maxDeadLetters, Count),
  converter,
  worker: Config.all({
    lease: seconds(settings.lease, Schema.Number.pipe(Schema.between(0.1, 86_400))),
    grace: seconds(settings.grace, Schema.Number.pipe(Schema.between(0, 86_400)))
  })
})

/** The settings that the current provider has, less those that are empty. */
const nonEmpty: Effect.Effect<ConfigProvider.ConfigProvider, ConfigError.ConfigError> = Effect.map(
  Effect.forEach(Object.values(settings), ({ variable }) =>
    Config.map(Config.withDefault(Config.string(variable), ""), (value) => [variable, value] as const)
  ),
  (entries) => ConfigProvider.fromMap(new Map(entries.filter(([, value]) => value !== "")))
)

const explain = (error: ConfigError.ConfigError): SettingError => {
  if (ConfigError.isAnd(error) || ConfigError.isOr(error)) return explain(error.left)
  const variable = error.path.join("_")
  const known = Object.values(settings).find((each) => each.variable === variable)
  const message =
    known && ConfigError.isInvalidData(error)
      ? `${variable} (--${known.flag}) must be ${known.expected}.`
      : `Cannot read ${variable}: ${error.message}`
  return new SettingError({ variable, message })
}

const load = <A>(wanted: Config.Config<A>): Effect.Effect<A, SettingError> =>
  Effect.mapError(
    Effect.flatMap(nonEmpty, (provider) => provider.load(wanted)),
    explain
  )

export const converterConfig: Effect.Effect<NodeConverter.Options, SettingError> = load(converter)

/** `given`, and the variables for whatever it leaves out, within `webhook`, `converter` and `worker` too. */
export const withVariables = Effect.fnUntraced(function* (given: Options): Effect.fn.Return<Options, SettingError> {
  const { converter, secret, url, worker, ...rest } = yield* load(values)
  const webhook = { url, secret, ...defined(given.webhook) }
  if (webhook.secret && !webhook.url) {
    const { variable } = settings.webhookSecret
    const message = `${variable} is set and ${settings.webhookUrl.variable} is not. Set both, or neither.`
    return yield* new SettingError({ variable, message })
  }
  return {
    ...rest,
    ...defined(given),
    webhook: webhook.url ? { ...webhook, url: webhook.url } : given.webhook,
    converter: { ...converter, ...defined(given.converter) },
    worker: { ...worker, ...defined(given.worker) }
  }
})

/** The options that the `DOCFLOW_*` settings of the current ConfigProvider give. */
export const config: Effect.Effect<Options, SettingError> = withVariables({})
