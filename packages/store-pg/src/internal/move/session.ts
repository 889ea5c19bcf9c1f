/** One connection inside one transaction, which ends with the scope. Whatever it has not committed by then is undone. */
import type { Store } from "docflow"
import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import type * as Scope from "effect/Scope"
import pg from "pg"
import { type Address, checkAddress, clientConfig } from "../connections.js"
import { classify } from "../errors.js"

type Call<A> = Effect.Effect<A, Store.StoreError>

export interface Session {
  /** Without `values`, `text` may hold several statements. */
  readonly run: (text: string, values?: Array<unknown>) => Call<void>
  readonly rows: <A>(row: Schema.Schema<A>, text: string, values?: Array<unknown>) => Call<ReadonlyArray<A>>
}

/** Well inside the time after which the embedded database takes a silent transaction's turn away. */
const KEEP_ALIVE = "1 second"

export const begin = Effect.fnUntraced(function* (
  address: Address
): Effect.fn.Return<Session, Store.StoreError, Scope.Scope> {
  yield* checkAddress(address)
  const client = new pg.Client(clientConfig(address, 0, () => {})).on("error", () => {})
  yield* Effect.addFinalizer(() => Effect.promise(() => client.end()))
  yield* Effect.tryPromise({ try: () => client.connect(), catch: classify })
  const turn = Effect.unsafeMakeSemaphore(1)
  const query = (text: string, values?: Array<unknown>): Call<pg.QueryResult> =>
    turn.withPermits(1)(Effect.tryPromise({ try: () => client.query(text, values), catch: classify }))

  yield* query(`begin isolation level read committed;
    set local synchronous_commit = on; set local statement_timeout = 0; set local idle_in_transaction_session_timeout = 0`)
  yield* Effect.forkScoped(Effect.ignore(Effect.forever(Effect.delay(query("select"), KEEP_ALIVE))))
  return {
    run: (text, values) => Effect.asVoid(query(text, values)),
    rows: (row, text, values) =>
      Effect.map(query(text, values), ({ rows }) => Schema.decodeUnknownSync(Schema.Array(row))(rows))
  }
})
