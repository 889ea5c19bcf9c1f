/** Lets a submit or a start join a transaction that any Postgres driver or ORM has opened. */
import { TransactionConnection } from "@effect/sql/SqlClient"
import type { Connection } from "@effect/sql/SqlConnection"
import { SqlError } from "@effect/sql/SqlError"
import * as Effect from "effect/Effect"
import * as Stream from "effect/Stream"

/** Each is an array of columns, or an object. */
type Rows = ReadonlyArray<unknown>

/** Runs one statement, with `$1` placeholders, in a transaction on docflow's database. No parameter is an array. */
export type Query = (sql: string, params: Array<string | number | null>) => PromiseLike<Rows | { readonly rows: Rows }>

const quote = (element: unknown): string => `"${String(element).replace(/["\\]/g, "\\$&")}"`

/** Some ORMs spread an array into a list of parameters, so it goes as Postgres's text for one. */
const plain = (value: unknown): string | number | null => {
  if (Array.isArray(value)) return `{${value.map(quote).join(",")}}`
  return value === null || typeof value === "number" ? value : String(value)
}

const valuesOf = (result: Awaited<ReturnType<Query>> | undefined): Effect.Effect<Array<Array<unknown>>> => {
  const rows = result && "rows" in result ? result.rows : result
  return Array.isArray(rows)
    ? Effect.succeed(rows.map((row) => Object.values(row)))
    : Effect.die(new TypeError("A transaction's query function must resolve to the rows, or to { rows }."))
}

const unsupported = Effect.dieMessage("Only docflow's own calls can run inside PgTransaction.within.")

const connectionOf = (query: Query): Connection => ({
  // Uninterruptible, so that no statement is still under way when the caller commits or rolls back.
  executeValues: (sql, params) =>
    Effect.tryPromise({ try: () => query(sql, params.map(plain)), catch: (cause) => new SqlError({ cause }) }).pipe(
      Effect.uninterruptible,
      Effect.flatMap(valuesOf)
    ),
  execute: () => unsupported,
  executeRaw: () => unsupported,
  executeUnprepared: () => unsupported,
  executeStream: () => Stream.fromEffect(unsupported)
})

/** Sends the effect's submits, starts and reads through `query`. Beginning and ending the transaction is the caller's. */
export const within =
  (query: Query) =>
  <A, E, R>(effect: Effect.Effect<A, E, R>): Effect.Effect<A, E, R> =>
    Effect.provideService(effect, TransactionConnection, [connectionOf(query), 0])
