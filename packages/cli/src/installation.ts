/** Opens the installation that the settings name. */
import { existsSync } from "node:fs"
import { NodeDocflow } from "docflow/node"
import * as ConfigProvider from "effect/ConfigProvider"
import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"

const DEFAULT_HOME = ".docflow"
const { webhookEvents, webhookSecret, webhookUrl } = NodeDocflow.settings

export class NoInstallation extends Schema.TaggedError<NoInstallation>()("NoInstallation", {
  message: Schema.String
}) {}

type Opened<A, E, R, E2 = never> = Effect.Effect<A, E | E2 | NodeDocflow.OpenError, Exclude<R, NodeDocflow.Services>>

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

/** Unlike the library, the CLI asks for the embedded database by default. */
export const options: Effect.Effect<NodeDocflow.Options, NodeDocflow.SettingError> = Effect.map(
  NodeDocflow.config,
  (given) => ({ ...given, home: given.home ?? DEFAULT_HOME })
)

export const folders: Effect.Effect<NodeDocflow.Folders, NodeDocflow.SettingError> = Effect.flatMap(
  options,
  NodeDocflow.folders
)

/** Creates the home folder if need be. */
export const open = <A, E, R>(effect: Effect.Effect<A, E, R>): Opened<A, E, R> =>
  Effect.flatMap(options, (given) => Effect.provide(effect, NodeDocflow.layer(given)))

/** For a command that has nothing to do in a new installation, and so creates none. */
export const openExisting = <A, E, R>(effect: Effect.Effect<A, E, R>): Opened<A, E, R, NoInstallation> =>
  Effect.flatMap(folders, ({ embedded }): Opened<A, E, R, NoInstallation> => {
    if (embedded === undefined || existsSync(embedded.database)) return open(effect)
    const message = `There are no documents in ${embedded.home}. Submit one, or set DOCFLOW_HOME or DOCFLOW_DATABASE_URL.`
    return new NoInstallation({ message })
  })

export const read = <A, E, R>(effect: Effect.Effect<A, E, R>): Opened<A, E, R, NoInstallation> =>
  withoutWebhook(openExisting(effect))
