/**
 * The Store and Reader on Postgres 14 or later. It keeps connections of its own, and a submit made inside any
 * `@effect/sql` transaction on the same database joins that transaction.
 */
import { Reader, type Store } from "docflow"
import type * as Clock from "effect/Clock"
import * as Config from "effect/Config"
import type { ConfigError } from "effect/ConfigError"
import * as Effect from "effect/Effect"
import * as FiberSet from "effect/FiberSet"
import * as Layer from "effect/Layer"
import type * as Scope from "effect/Scope"
import { type Address, makePool } from "./internal/connections.js"
import { makeHints } from "./internal/hints.js"
import * as Migrator from "./internal/migrator.js"
import { makeReader } from "./internal/reader.js"
import { makeStore } from "./internal/store.js"

export { type Migrated, SchemaError } from "./internal/migrator.js"

/** For `make`, `layer` and `migrate`. */
export interface Options extends Address {
  /** Default `docflow`. */
  readonly schema?: string | undefined
  /** Default 10. A process with a worker opens two more, for its lease and for LISTEN. */
  readonly maxConnections?: number | undefined
  /** Migrates the schema if it needs that, rather than fail. Default false. */
  readonly migrate?: boolean | undefined
  /** For tests: decides schedules and leases in place of the database's clock. */
  readonly clock?: Clock.Clock | undefined
}

/** Why the store may not open. */
export type OpenError = Migrator.SchemaError | Store.StoreError

const schemaOf = (options: Options): string => options.schema ?? Migrator.DEFAULT_SCHEMA

/** Creates or updates the schema. Safe to run from many processes at once. */
export const migrate: (options: Options) => Effect.Effect<Migrator.Migrated, OpenError> = Effect.fnUntraced(function* (
  options: Options
) {
  const s = yield* Migrator.quoteSchema(schemaOf(options))
  return yield* Migrator.migrate(yield* makePool(options, { connections: 1, silenceMs: 0 }), s)
}, Effect.scoped)

/** The two ports that `layer` provides. Their connections close with the scope. */
export const make = Effect.fnUntraced(function* (
  options: Options
): Effect.fn.Return<{ readonly store: Store.Service; readonly reader: Reader.Service }, OpenError, Scope.Scope> {
  const channel = schemaOf(options)
  const s = yield* Migrator.quoteSchema(channel)
  const pool = yield* makePool(options, { connections: options.maxConnections ?? 10, silenceMs: 30_000 })
  const leasePool = yield* makePool(options, { connections: 1, silenceMs: 5000 })
  yield* Effect.catchIf(
    Migrator.check(pool, s),
    ({ reason }) => reason === "not_migrated" && options.migrate === true,
    () => migrate(options)
  )
  const hints = yield* makeHints(options, channel, pool)
  const now = (): number | null => options.clock?.unsafeCurrentTimeMillis() ?? null
  return {
    store: makeStore({ s, channel, pool, leasePool, hints, now, fork: yield* FiberSet.makeRuntime() }),
    reader: makeReader(s, pool, now, hints.state)
  }
})

/** Fails if the schema needs migrating, unless `options.migrate` is set. */
export const layer = (options: Options): Layer.Layer<Store.Store | Reader.Reader, OpenError> =>
  Layer.scopedContext(Effect.map(make(options), Reader.withStore))

/** The same, with its options from Configs. */
export const layerConfig = (
  options: Config.Config.Wrap<Pick<Options, "url" | "schema" | "maxConnections" | "migrate">>
): Layer.Layer<Store.Store | Reader.Reader, OpenError | ConfigError> =>
  Layer.unwrapEffect(Effect.map(Config.unwrap(options), layer))
