/** Opens the installation that the settings name. */
import { existsSync } from "node:fs"
import { Docflow, Engine, Operations, Queues, type Reader } from "docflow"
import { NodeDocflow } from "docflow/node"
import * as Cause from "effect/Cause"
import * as ConfigProvider from "effect/ConfigProvider"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import * as Schema from "effect/Schema"
import * as Application from "./Application.js"
import { CommandError } from "./errors.js"
import * as Output from "./terminal/Output.js"

const DEFAULT_HOME = ".docflow"
const { webhookEvents, webhookSecret, webhookUrl } = NodeDocflow.settings

export class NoInstallation extends Schema.TaggedError<NoInstallation>()("NoInstallation", {
  message: Schema.String
}) {}

type Opened<A, E, R, E2 = never> = Effect.Effect<
  A,
  E | E2 | CommandError | NodeDocflow.OpenError,
  Exclude<R, NodeDocflow.Services>
>

export type EngineServices = Engine.Engine | Reader.Reader

/** The calls that need only the database. They know this program's queues even before any worker has run. */
export const operations: Effect.Effect<Operations.Service, never, EngineServices> = Effect.flatMap(
  Application.Current,
  ({ options, workflows = [] }) => {
    const custom = options?.stages?.stages.map(({ queue }) => queue) ?? []
    const jobs = Queues.usedBy(workflows.map(({ plan }) => plan))
    const knownQueues = [...Object.keys(Docflow.QUEUES), ...custom, ...jobs, ...(options?.knownQueues ?? [])]
    return Operations.make({ knownQueues })
  }
)

export const operationsFor = (tenant: string | undefined): Effect.Effect<Operations.Client, never, EngineServices> =>
  Effect.map(operations, (all) => (tenant === undefined ? all : all.forTenant(tenant)))

type EngineOpened<A, E, R> = Effect.Effect<A, E | NodeDocflow.DatabaseError, Exclude<R, EngineServices>>

/** Puts `given`, by variable, before the environment. An empty value unsets. */
export const withSettings = <A, E, R>(
  effect: Effect.Effect<A, E, R>,
  given: Map<string, string>
): Effect.Effect<A, E, R> =>
  Effect.configProviderWith((outer) =>
    Effect.withConfigProvider(
      effect,
      ConfigProvider.orElse(ConfigProvider.fromMap(given), () => outer)
    )
  )

/** Opening with a webhook makes the installation remember it. */
export const withoutWebhook = <A, E, R>(effect: Effect.Effect<A, E, R>): Effect.Effect<A, E, R> =>
  withSettings(effect, new Map([webhookUrl, webhookSecret, webhookEvents].map(({ variable }) => [variable, ""])))

/** Each command has a provider of its own, and reading every setting from it takes over ten milliseconds. */
const loaded = new WeakMap<ConfigProvider.ConfigProvider, NodeDocflow.Options>()

const config: typeof NodeDocflow.config = Effect.configProviderWith((provider) => {
  const known = loaded.get(provider)
  return known ? Effect.succeed(known) : Effect.tap(NodeDocflow.config, (read) => loaded.set(provider, read))
})

/** Unlike the library, the CLI asks for the embedded database by default. */
export const options: Effect.Effect<NodeDocflow.Options, NodeDocflow.SettingError> = Effect.zipWith(
  Application.Current,
  config,
  (application, settings) => {
    const given = Object.fromEntries(Object.entries(settings).filter(([, value]) => value !== undefined))
    return { ...application.options, home: DEFAULT_HOME, ...given }
  }
)

export const folders: Effect.Effect<NodeDocflow.Folders, NodeDocflow.SettingError> = Effect.flatMap(
  options,
  NodeDocflow.folders
)

/** Reports a Layer of the application's that cannot be built as that, and not as a bug in docflow. */
const own = <R>(layer: Layer.Layer<never, unknown, R> | undefined): Layer.Layer<never, CommandError, R> =>
  Layer.catchAllCause(layer ?? Layer.empty, (cause) => {
    if (Cause.isInterruptedOnly(cause)) return Layer.effectDiscard(Effect.interrupt)
    const causes = Cause.prettyErrors(cause).map(({ message, name }) => `${name}: ${message}`)
    return Layer.fail(new CommandError({ message: `The application's services did not start. ${causes.join(" ")}` }))
  })

/** Creates the home folder if need be. */
export const open = <A, E, R>(effect: Effect.Effect<A, E, R>): Opened<A, E, R> =>
  Effect.flatMap(Effect.zip(options, Application.Current), ([given, { ports }]) => {
    const swapped = Layer.provideMerge(own(ports), NodeDocflow.layerPorts(given))
    return Effect.provide(effect, Layer.provideMerge(NodeDocflow.layerService(given), swapped))
  })

/** For a command that runs a worker, whose handlers take their services from it. */
export const openToWork = <A, E, R>(effect: Effect.Effect<A, E, R>): Opened<A, E, R> =>
  Effect.flatMap(Application.Current, ({ layer }) => open(Effect.provide(effect, own(layer))) as Opened<A, E, R>)

/** The home folder, if its embedded database is to be used and does not exist yet. */
const unusedHome: Effect.Effect<string | undefined, NodeDocflow.SettingError> = Effect.flatMap(options, (given) =>
  given.databaseUrl
    ? Effect.succeed(undefined)
    : Effect.map(NodeDocflow.folders({ home: given.home }), ({ embedded }) =>
        embedded && !existsSync(embedded.database) ? embedded.home : undefined
      )
)

const mustExist = (explain: (home: string) => string): Effect.Effect<void, NoInstallation | NodeDocflow.SettingError> =>
  Effect.flatMap(unusedHome, (home) => (home ? new NoInstallation({ message: explain(home) }) : Effect.void))

const ELSEWHERE = "set DOCFLOW_HOME or DOCFLOW_DATABASE_URL"

/** For a command that has nothing to do in a new installation, and so creates none. */
export const openExisting = <A, E, R>(effect: Effect.Effect<A, E, R>): Opened<A, E, R, NoInstallation> =>
  Effect.zipRight(
    mustExist((home) => `There are no documents in ${home}. Submit one, or ${ELSEWHERE}.`),
    open(effect)
  )

const withEngine = <A, E, R>(effect: Effect.Effect<A, E, R>): EngineOpened<A, E, R> =>
  Effect.flatMap(options, (given) => {
    const layer: Layer.Layer<EngineServices, NodeDocflow.DatabaseError> = Layer.provideMerge(
      Engine.layer,
      NodeDocflow.layerStore(given)
    )
    return Effect.provide(effect, layer)
  })

/** Opens the database alone. It says so if it creates one, since the operator may have meant another. */
export const openEngine = <A, E, R>(effect: Effect.Effect<A, E, R>): EngineOpened<A, E, R | Output.Output> =>
  Effect.flatMap(unusedHome, (home) => {
    const notice = home ? Output.note(`Created an installation in ${home}. For another, ${ELSEWHERE}.`) : Effect.void
    return withEngine(Effect.zipRight(notice, effect))
  })

export const openExistingEngine = <A, E, R>(effect: Effect.Effect<A, E, R>): EngineOpened<A, E | NoInstallation, R> =>
  Effect.zipRight(
    mustExist((home) => `There is no installation in ${home}. Run a worker, or ${ELSEWHERE}.`),
    withEngine(effect)
  )

export const read = <A, E, R>(effect: Effect.Effect<A, E, R>): Opened<A, E, R, NoInstallation> =>
  withoutWebhook(openExisting(effect))
