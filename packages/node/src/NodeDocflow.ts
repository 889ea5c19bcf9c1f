/** docflow ready-made for Node: Postgres or the embedded database, blobs in a folder or S3, the real converter, and a notifier. */
import { hostname } from "node:os"
import { type Converter, Docflow, Engine, EventLog, type Notifier, Reader, type Store } from "docflow"
import { PgStore } from "docflow/store-pg"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import * as FileBlobs from "./FileBlobs.js"
import { defined } from "./internal/defined.js"
import { type DatabaseError, folders, withDatabase } from "./internal/docflow/places.js"
import { config, type Options as Settings } from "./internal/docflow/settings.js"
import * as NodeConverter from "./NodeConverter.js"
import * as S3Blobs from "./S3Blobs.js"
import * as ToolConverter from "./ToolConverter.js"
import * as WebhookNotifier from "./WebhookNotifier.js"

/** @internal */
export { type DatabaseError, type Folders, folders, move } from "./internal/docflow/places.js"
export { config, SettingError } from "./internal/docflow/settings.js"

type Handlers = "stages" | "onDeadLetter"

/** `R` is what the handlers of custom stages need. */
export interface Options<R = never> extends Omit<Settings, Handlers>, Pick<Docflow.Options<R>, Handlers> {}

/** What `layer` provides. */
export type Services = Docflow.Docflow | Engine.Engine | Docflow.Ports
/** Why `layer` may fail. */
export type OpenError = DatabaseError | WebhookNotifier.WebhookConfigError | Docflow.OpenError

/** Creates or updates the schema. Only a server needs this; it needs no blobs. */
export const migrate = (options: Options): Effect.Effect<PgStore.Migrated, DatabaseError> =>
  withDatabase(options, PgStore.migrate)

/** The database alone, for what needs no documents. */
export const layerStore = (options: Options): Layer.Layer<Store.Store | Reader.Reader, DatabaseError> =>
  Layer.scopedContext(Effect.map(withDatabase(options, PgStore.make), Reader.withStore))

const layerConverter = ({ converter, tools }: Options): Layer.Layer<Converter.Converter> =>
  tools
    ? Layer.provide(ToolConverter.layer(tools, converter), NodeConverter.layer(converter))
    : NodeConverter.layer(converter)

/** The ports alone, for an application that replaces one of them under `layerService`. */
export const layerPorts = (options: Options): Layer.Layer<Docflow.Ports, OpenError> =>
  Layer.unwrapEffect(
    Effect.map(folders(options), ({ blobs, inBucket }) => {
      // In this order, a bad webhook setting is refused before anything is created.
      const notifying: Layer.Layer<Notifier.Notifier | Store.Store | Reader.Reader, OpenError> = options.webhook
        ? Layer.provideMerge(layerStore(options), WebhookNotifier.layer(options.webhook))
        : Layer.provideMerge(EventLog.layer, layerStore(options))
      return Layer.mergeAll(
        notifying,
        inBucket ? S3Blobs.layer({ url: blobs }) : FileBlobs.layer(blobs),
        layerConverter(options)
      )
    })
  )

/** @internal */
export const workerName = ({ worker }: Pick<Options, "worker">): string =>
  worker?.name ?? `${hostname()}:${process.pid}`

/** `Docflow.layer`, whose workers start from `options.worker`. */
export const layerService = <R = never>(
  options: Options<R>
): Layer.Layer<
  Docflow.Docflow | Engine.Engine,
  Docflow.OpenError,
  Docflow.Ports | NoInfer<Exclude<R, Engine.Engine>>
> => {
  const defaults = { ...options.worker, name: workerName(options) }
  const service = Effect.map(
    Docflow.make(options),
    (docflow): Docflow.Service => ({ ...docflow, work: (given) => docflow.work({ ...defaults, ...defined(given) }) })
  )
  return Layer.provideMerge(Layer.effect(Docflow.Docflow, service), Engine.layer)
}

/** Uses the embedded database only if `home` is given and `databaseUrl` is not. Starts no worker. */
export const layer = <R = never>(
  options: Options<R>
): Layer.Layer<Services, OpenError, NoInfer<Exclude<Exclude<R, Engine.Engine>, Docflow.Ports>>> =>
  Layer.provideMerge(layerService(options), layerPorts({ ...options, stages: undefined, onDeadLetter: undefined }))

/** From the `DOCFLOW_*` settings of the current ConfigProvider. */
export const layerConfig: Layer.Layer<Services, OpenError> = Layer.unwrapEffect(Effect.map(config, layer))

/** @internal */
export { settings } from "./internal/docflow/settings.js"
