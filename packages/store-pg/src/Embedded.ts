/** A Postgres that needs no installing: PGlite in a background process, shared by all who name the same directory. */
import { existsSync } from "node:fs"
import type { Socket } from "node:net"
import { join, resolve } from "node:path"
import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import { files } from "./embedded/address.js"
import { ensureOwner, OwnerSocket, stopOwner } from "./embedded/client.js"
import { DEFAULT_SCHEMA, quoteSchema } from "./internal/migrator.js"
import * as Move from "./internal/move/move.js"
import type * as PgStore from "./PgStore.js"

export { type Moved, MoveError } from "./internal/move/move.js"

/** The embedded database could not be started or stopped. */
export class EmbeddedError extends Schema.TaggedError<EmbeddedError>()("EmbeddedError", {
  message: Schema.String
}) {}

/** For `new pg.Pool({ connectionString: url, stream: socket })`. */
export interface Connection {
  /** Names no real host: it works only together with `socket`. */
  readonly url: string
  /** A socket that reaches the database when connected, and starts it again first if need be. */
  readonly socket: () => Socket
}

const attempt = (action: () => Promise<void>): Effect.Effect<void, EmbeddedError> =>
  Effect.tryPromise({ try: action, catch: (error) => new EmbeddedError({ message: (error as Error).message }) })

/** Creates and starts the database in `directory` as needed, and succeeds once it is serving. */
export const connection = (directory: string): Effect.Effect<Connection, EmbeddedError> =>
  Effect.suspend(() => {
    const absolute = resolve(directory)
    return Effect.as(
      attempt(() => ensureOwner(absolute)),
      { url: "postgres://postgres@embedded.invalid/postgres?sslmode=disable", socket: () => new OwnerSocket(absolute) }
    )
  })

/** Shuts down the database in `directory`, if it is running, and waits for that. Open transactions roll back. */
export const stop = (directory: string): Effect.Effect<void, EmbeddedError> =>
  attempt(() => stopOwner(resolve(directory)))

/**
 * Moves a schema to an empty Postgres server, where it keeps its name, and closes it here for good. It is safe to
 * interrupt and to repeat: the two are never both usable, and a write that the embedded database accepts is moved too.
 */
export const move = Effect.fnUntraced(function* (
  directory: string,
  to: Pick<PgStore.Options, "url" | "socket" | "schema">
): Effect.fn.Return<Move.Moved, EmbeddedError | Move.MoveError | PgStore.OpenError> {
  const s = yield* quoteSchema(to.schema ?? DEFAULT_SCHEMA)
  if (!existsSync(join(directory, files.data))) {
    const message = `There is no embedded database in ${resolve(directory)}.`
    return yield* new Move.MoveError({ reason: "nothing_to_move", message })
  }
  return yield* Move.run({ s, directory: resolve(directory), from: yield* connection(directory), to })
})
