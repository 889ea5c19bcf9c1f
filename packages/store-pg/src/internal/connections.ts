/** The store's own connections. They open when first used. */
import { Socket } from "node:net"
import * as Reactivity from "@effect/experimental/Reactivity"
import { TransactionConnection } from "@effect/sql/SqlClient"
import * as PgClient from "@effect/sql-pg/PgClient"
import type { Store } from "docflow"
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Option from "effect/Option"
import * as Redacted from "effect/Redacted"
import type * as Scope from "effect/Scope"
import pg from "pg"
import { classify, codeOf } from "./errors.js"

const CONNECT_TIMEOUT_MS = 10_000
const READ_ONLY = "25006"

export interface Address {
  readonly url: Redacted.Redacted<string> | string
  /** Makes the socket for each connection, as `Embedded.connection` does. */
  readonly socket?: (() => Socket) | undefined
}

export interface Pool {
  readonly sql: PgClient.PgClient
  /** The JSON in the first column of each row, which must be cast to text. Joins the caller's transaction, if any. */
  readonly query: (text: string, params: ReadonlyArray<unknown>) => Effect.Effect<Array<unknown>, Store.StoreError>
}

/** A socket that has been silent for `silenceMs` is closed, since a dead network gives no other sign. 0 is no limit. */
export const clientConfig = (
  address: Address,
  silenceMs: number,
  opened: (socket: Socket) => void
): pg.ClientConfig => ({
  connectionString: typeof address.url === "string" ? address.url : Redacted.value(address.url),
  fallback_application_name: "docflow",
  connectionTimeoutMillis: CONNECT_TIMEOUT_MS,
  stream: () => {
    const socket = address.socket?.() ?? new Socket()
    socket.setTimeout(silenceMs, () => socket.destroy(new Error(`the database was silent for ${silenceMs / 1000} s`)))
    opened(socket)
    return socket
  }
})

type Rows = ReadonlyArray<ReadonlyArray<unknown>>

const parse = (rows: Rows): Array<unknown> =>
  rows.map(([json]) => (typeof json === "string" && json !== "" ? JSON.parse(json) : null))

export const makePool = Effect.fnUntraced(function* (
  address: Address,
  limits: { readonly connections: number; readonly silenceMs: number }
): Effect.fn.Return<Pool, never, Scope.Scope> {
  const sockets = new Set<Socket>()
  const hangUp = (): void => {
    for (const socket of sockets) socket.destroy()
  }
  const config = clientConfig(address, limits.silenceMs, (socket) => {
    sockets.add(socket.once("close", () => sockets.delete(socket)))
  })
  const pool = yield* Effect.acquireRelease(
    Effect.sync(() =>
      // A connection's errors also reach the query that uses it. Unheard, they would end the process.
      new pg.Pool({ ...config, max: limits.connections })
        .on("error", () => {})
        .on("connect", (client) => client.on("error", () => {}))
    ),
    (pool) =>
      Effect.async<void>((resume) => {
        setTimeout(hangUp, 1000).unref()
        pool.end(() => resume(Effect.void))
      })
  )
  const sql = yield* Effect.orDie(
    Effect.provide(PgClient.fromPool({ acquire: Effect.succeed(pool) }), Reactivity.layer)
  )

  const failure = (cause: unknown): Store.StoreError => {
    // After a failover the old primary may come back as a standby; only a new connection finds the new one.
    if (codeOf(cause) === READ_ONLY) hangUp()
    return classify(cause)
  }
  // Past the client, whose span and scope for each statement cost as much as the round trip. An interrupted caller leaves
  // the statement to finish: a cancel would need this same pool, and a process id that behind a pooler is somebody else's.
  const direct = (text: string, values: ReadonlyArray<unknown>): Effect.Effect<Rows, Store.StoreError> =>
    Effect.async((resume) =>
      pool.connect((refusal, client, release) => {
        if (client === undefined) return resume(Effect.fail(failure(refusal)))
        client.query({ text, values: [...values], rowMode: "array" }, (cause, result) => {
          const error = cause && failure(cause)
          release(error?.reason === "unavailable")
          resume(error ? Effect.fail(error) : Effect.succeed(result.rows))
        })
      })
    )
  const query: Pool["query"] = (text, params) =>
    Effect.withFiberRuntime((fiber) => {
      const transaction = Context.getOption(fiber.currentContext, TransactionConnection)
      const rows = Option.isSome(transaction)
        ? Effect.mapError(transaction.value[0].executeValues(text, params), (error) => classify(error.cause ?? error))
        : direct(text, params)
      return Effect.map(rows, parse)
    })
  return { sql, query }
})
