/** The store's own connections. They open when first used. */
import { Socket } from "node:net"
import * as Reactivity from "@effect/experimental/Reactivity"
import { TransactionConnection } from "@effect/sql/SqlClient"
import type { Connection } from "@effect/sql/SqlConnection"
import * as PgClient from "@effect/sql-pg/PgClient"
import type { Store } from "docflow"
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import type * as Fiber from "effect/Fiber"
import * as Option from "effect/Option"
import * as Redacted from "effect/Redacted"
import type * as Scope from "effect/Scope"
import pg from "pg"
import { classify, codeOf, READ_ONLY } from "./errors.js"

const CONNECT_TIMEOUT_MS = 10_000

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

const urlOf = ({ url }: Address): string => (typeof url === "string" ? url : Redacted.value(url))

/** The driver reads the files that a URL names, such as `sslrootcert`, as it makes a client, and throws if it cannot. */
export const checkAddress = (address: Address): Effect.Effect<void, Store.StoreError> =>
  Effect.try({ try: () => void new pg.Client(urlOf(address)), catch: classify })

/** A socket that has been silent for `silenceMs` is closed, since a dead network gives no other sign. 0 is no limit. */
export const clientConfig = (
  address: Address,
  silenceMs: number,
  opened: (socket: Socket) => void
): pg.ClientConfig => ({
  connectionString: urlOf(address),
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

export const transactionOf = (fiber: Fiber.RuntimeFiber<unknown, unknown>): Connection | undefined =>
  Option.getOrUndefined(Context.getOption(fiber.currentContext, TransactionConnection))?.[0]

/**
 * Goes past the SQL client, whose span and scope for each statement cost as much as the round trip. An interrupted caller
 * leaves the statement to finish: a cancel would need this same pool, and a process id that behind a pooler is somebody else's.
 */
const makeDirect = (
  pool: pg.Pool,
  failure: (cause: unknown) => Store.StoreError
): ((text: string, values: ReadonlyArray<unknown>) => Effect.Effect<Rows, Store.StoreError>) => {
  // The pool hands out a connection only after every pending callback has run, and the database would idle meanwhile.
  // So one that has just answered is kept until then, for a statement that follows at once.
  const kept: Array<pg.PoolClient> = []
  const giveBack = (): void => {
    for (const client of kept.splice(0)) client.release()
  }
  return (text, values) =>
    Effect.async((resume) => {
      const send = (client: pg.PoolClient): void =>
        client.query({ text, values: [...values], rowMode: "array" }, (cause, result) => {
          const error = cause && failure(cause)
          if (error || pool.waitingCount > 0) client.release(error?.reason === "unavailable")
          else if (kept.push(client) === 1) setImmediate(giveBack)
          resume(error ? Effect.fail(error) : Effect.succeed(result.rows))
        })
      const client = kept.pop()
      if (client) send(client)
      else pool.connect((refusal, fresh) => (fresh ? send(fresh) : resume(Effect.fail(failure(refusal)))))
    })
}

export const makePool = Effect.fnUntraced(function* (
  address: Address,
  limits: { readonly connections: number; readonly silenceMs: number }
): Effect.fn.Return<Pool, Store.StoreError, Scope.Scope> {
  yield* checkAddress(address)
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
  const direct = makeDirect(pool, failure)
  const query: Pool["query"] = (text, params) =>
    Effect.withFiberRuntime((fiber) => {
      const transaction = transactionOf(fiber)
      const rows = transaction
        ? Effect.mapError(transaction.executeValues(text, params), (error) => classify(error.cause ?? error))
        : direct(text, params)
      return Effect.map(rows, parse)
    })
  return { sql, query }
})
