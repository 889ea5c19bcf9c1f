import { randomBytes } from "node:crypto"
import type { Worker } from "docflow"
import * as Effect from "effect/Effect"
import type * as Scope from "effect/Scope"
import pg from "pg"
import { findPostgres } from "./cluster.mjs"

const serverUrl = process.env.DOCFLOW_TEST_DATABASE_URL ?? ""
const poolerUrl = process.env.DOCFLOW_TEST_POOLER_URL ?? ""

/** Whether `scratchDatabase` works. Guard its tests with `describe.skipIf(!hasPostgres)`. */
export const hasPostgres: boolean = serverUrl !== ""

/** Whether `pooledDatabase` works. */
export const hasPooler: boolean = poolerUrl !== ""

export const isPooled = process.env.DOCFLOW_TEST_POOLER === "1"

/** For a worker that only a hint can wake. Behind a pooler LISTEN hears nothing, so there it polls as usual. */
export const HINTS_ALONE: Worker.Options = isPooled ? {} : { lease: "1 day", pollInterval: "1 day" }

/** Whether `startCluster` works. A server given by URL is not enough for that. */
export const canStartCluster: boolean = findPostgres() !== undefined

const administer = (statement: string) =>
  Effect.promise(async () => {
    if (!hasPostgres) throw new Error("This test needs Postgres: guard it with describe.skipIf(!hasPostgres).")
    const client = new pg.Client({ connectionString: serverUrl })
    await client.connect()
    await client.query(statement).finally(() => client.end())
  })

const databaseAt = Effect.fnUntraced(function* (
  address: string,
  clauses = ""
): Effect.fn.Return<string, never, Scope.Scope> {
  const name = `docflow_test_${randomBytes(8).toString("hex")}`
  yield* Effect.acquireRelease(administer(`CREATE DATABASE ${name} TEMPLATE template0 ${clauses}`), () =>
    administer(`DROP DATABASE ${name} WITH (FORCE)`)
  )
  const url = new URL(address)
  url.pathname = name
  return url.href
})

/** The URL of a new, empty database. It is dropped when the scope closes, even if connections remain. */
export const scratchDatabase: Effect.Effect<string, never, Scope.Scope> = databaseAt(isPooled ? poolerUrl : serverUrl)

/** The same, with these clauses of CREATE DATABASE. */
export const scratchDatabaseWith = (clauses: string) => databaseAt(serverUrl, clauses)

/** The same, always through PgBouncer in transaction mode. */
export const pooledDatabase: Effect.Effect<string, never, Scope.Scope> = databaseAt(poolerUrl)
