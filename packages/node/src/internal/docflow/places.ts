/** Where the options put the database and the blobs, and how each is opened. */
import { mkdir, readdir, writeFile } from "node:fs/promises"
import { join, resolve } from "node:path"
import { Store } from "docflow"
import { Embedded, type PgStore } from "docflow/store-pg"
import * as Effect from "effect/Effect"
import { reveal } from "../reveal.js"
import { parseLocation, URL_RULE } from "../s3/location.js"
import { type Options, type Setting, SettingError, settings } from "./settings.js"

export interface Folders {
  /** Absent with a database server. */
  readonly embedded: { readonly home: string; readonly database: string } | undefined
  /** A folder, or with `inBucket` an `s3://` URL. */
  readonly blobs: string
  readonly inBucket: boolean
}

/** Why the database may not open. */
export type DatabaseError = SettingError | Embedded.EmbeddedError | PgStore.OpenError

const refuse = ({ variable }: Setting, message: string): SettingError => new SettingError({ variable, message })

const embeddedIn = (home: string | undefined): Effect.Effect<NonNullable<Folders["embedded"]>, SettingError> =>
  home
    ? Effect.succeed({ home: resolve(home), database: resolve(home, "database") })
    : refuse(
        settings.databaseUrl,
        "No database is set. Give the option databaseUrl for a Postgres server, or home for the embedded one. Only layerConfig and open({ env: true }) read DOCFLOW_DATABASE_URL and DOCFLOW_HOME."
      )

export const folders = Effect.fnUntraced(function* (options: Options): Effect.fn.Return<Folders, SettingError> {
  const embedded = options.databaseUrl ? undefined : yield* embeddedIn(options.home)
  const blobs = options.blobs || (embedded && join(embedded.home, "blobs"))
  if (!blobs) {
    const message =
      "DOCFLOW_BLOBS is required with a database URL. Set it to a folder that every worker can reach, or to s3://bucket/prefix."
    return yield* refuse(settings.blobs, message)
  }
  const scheme = /^[a-z][a-z0-9+.-]+:\/\//i.exec(blobs)?.[0]
  if (!scheme) return { embedded, blobs: resolve(blobs), inBucket: false }
  const location = parseLocation(blobs)
  if (location) return { embedded, blobs: location.url, inBucket: true }
  return yield* refuse(settings.blobs, `DOCFLOW_BLOBS, unless it is a folder, ${URL_RULE}`)
})

const makeHome = (home: string): Effect.Effect<void, SettingError> =>
  Effect.tryPromise({
    try: async () => {
      await mkdir(home, { recursive: true })
      // In a folder that holds other things, this would hide them from git too.
      if ((await readdir(home)).length === 0) await writeFile(join(home, ".gitignore"), "*\n")
    },
    catch: (error) =>
      refuse(settings.home, `Cannot use the home folder (${(error as Error).message}). Set DOCFLOW_HOME to another.`)
  })

/** Names the server without its credentials. An unencoded password can spill into the host or path, so that is refused. */
const serverOf = (url: string): Effect.Effect<string, SettingError> => {
  // The driver also takes a URL with a user and no host.
  const text = url.replace(/^([^/]*\/\/[^/]*@)\//, "$1localhost/")
  const parsed = /^postgres(ql)?:\/\//i.test(text) && URL.canParse(text) ? new URL(text) : undefined
  return parsed && !(parsed.pathname + parsed.hash).includes("@") && !/^\?[^=]*@/.test(parsed.search)
    ? Effect.succeed(parsed.host + parsed.pathname)
    : refuse(
        settings.databaseUrl,
        "DOCFLOW_DATABASE_URL must look like postgres://user@host:5432/database, with any password percent-encoded."
      )
}

const REMEDIES: ReadonlyArray<readonly [RegExp, string]> = [
  [/certificate's altnames/, "In DOCFLOW_DATABASE_URL, call the server by a name that its certificate has."],
  // The driver checks the certificate under `sslmode=require` too, which libpq does not.
  [/certificate/i, "Name its authority's file in DOCFLOW_DATABASE_URL, as in ?sslmode=verify-full&sslrootcert=ca.pem."],
  [/password must be a string/, "The server wants a password: put it in DOCFLOW_DATABASE_URL or PGPASSWORD."],
  [/permission denied/i, "Connect as the schema's owner, or grant the rights that docs/deployment.md lists."]
]

export const remedyFor = (message: string): string =>
  REMEDIES.find(([sign]) => sign.test(message))?.[1] ?? "Check DOCFLOW_DATABASE_URL, and that the server is up."

/** Starts the embedded database if that is the one, and adds the remedy to an error from a server. */
export const withDatabase = Effect.fnUntraced(function* <A, E, R>(
  options: Options,
  use: (database: PgStore.Options) => Effect.Effect<A, E | PgStore.OpenError, R>
): Effect.fn.Return<A, E | DatabaseError, R> {
  const { databaseMaxConnections: maxConnections, databaseSchema: schema, databaseUrl: url } = options
  if (!url) {
    const { database, home } = yield* embeddedIn(options.home)
    yield* makeHome(home)
    return yield* use({ ...(yield* Embedded.connection(database)), schema, migrate: true })
  }
  const server = yield* serverOf(reveal(url))
  return yield* Effect.mapError(use({ url, schema, maxConnections }), (error) => {
    if (!(error instanceof Store.StoreError)) return error
    const { cause, message, reason } = error
    const advice = `Cannot use the database at ${server}: ${message}. ${remedyFor(message)}`
    return new Store.StoreError({ reason, message: advice, cause })
  })
})

/**
 * Moves the embedded database in `home` to the empty server at `databaseUrl`, as `Embedded.move` does.
 * The blobs stay where they are, and belong to the server from then on.
 */
export const move = Effect.fnUntraced(function* (
  options: Options
): Effect.fn.Return<Embedded.Moved, DatabaseError | Embedded.MoveError> {
  if (!options.databaseUrl) {
    return yield* refuse(settings.databaseUrl, "Set DOCFLOW_DATABASE_URL to the Postgres server to move to.")
  }
  if (!options.home) return yield* refuse(settings.home, "Set DOCFLOW_HOME to the folder to move from.")
  const { database } = yield* embeddedIn(options.home)
  return yield* withDatabase(options, (server) => Embedded.move(database, server))
})
