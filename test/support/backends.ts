/** The three stores behind one interface, so that a test is written once and runs on each. */
import { randomBytes } from "node:crypto"
import { mkdtempSync, rmSync } from "node:fs"
import type { Socket } from "node:net"
import { tmpdir } from "node:os"
import { join } from "node:path"
import { Change, type Reader, type Store } from "docflow"
import { MemoryStore } from "docflow/store-memory"
import { Embedded, PgStore } from "docflow/store-pg"
import { Effect, Exit, Scope } from "effect"
import pg from "pg"
import { afterAll, beforeAll } from "vitest"
import { hasPostgres, isPooled, pooledDatabase, scratchDatabase } from "./postgres.js"
import { testClock } from "./time.js"

export interface Connection {
  readonly store: Store.Service
  readonly reader: Reader.Service
}

export interface Database {
  /** What one more process would hold. It runs on the TestClock if the test does. */
  readonly connect: Effect.Effect<Connection, unknown, Scope.Scope>
  /** Makes every insert of a job fail, after the rest of its commit has been written. */
  readonly refuseJobs: (refuse: boolean) => Effect.Effect<void>
}

export interface SqlDatabase extends Database {
  readonly options: { readonly url: string; readonly socket?: () => Socket; readonly schema: string }
  readonly query: (text: string) => Effect.Effect<Array<Record<string, unknown>>>
}

type Address = Omit<SqlDatabase["options"], "schema">

export const scratchFolder = Effect.acquireRelease(
  Effect.sync(() => mkdtempSync(join(tmpdir(), "docflow-test-"))),
  (folder) => Effect.sync(() => rmSync(folder, { recursive: true, force: true }))
)

export const memoryDatabase: Effect.Effect<Database> = Effect.gen(function* () {
  let refusing = false
  let afterResult = false
  const connection = yield* MemoryStore.make({
    beforeWrite: (table) => {
      const refused = refusing && afterResult && table === "jobs"
      afterResult = table === "results"
      if (refused) throw new Error("no jobs today")
    }
  })
  const refuseJobs = (refuse: boolean) =>
    Effect.sync(() => {
      refusing = refuse
    })
  return { connect: Effect.succeed(connection), refuseJobs }
})

/** Behind a pooler no hint crosses processes, and on a TestClock no poll comes by itself. This polls in real time. */
const polling = ({ reader, store }: Connection): Connection => {
  const subscribe: Store.Service["subscribe"] = (listener) =>
    Effect.acquireRelease(
      Effect.sync(() => setInterval(() => Change.HINTS.map((hint) => listener(hint)), 100)),
      (timer) => Effect.sync(() => clearInterval(timer))
    ).pipe(Effect.zipRight(store.subscribe(listener)))
  return { reader, store: { ...store, subscribe } }
}

/** A schema of its own, which the first connection migrates. */
export const sqlDatabase = (address: Address, schema = `test_${randomBytes(6).toString("hex")}`): SqlDatabase => {
  const options = { ...address, schema }
  const query = (text: string) =>
    Effect.promise(async () => {
      const client = new pg.Client({ connectionString: address.url, stream: address.socket })
      await client.connect()
      return (await client.query(text).finally(() => client.end())).rows
    })
  const refusal = `
    create function ${schema}.refuse() returns trigger language plpgsql as $$ begin raise 'no jobs today'; end $$;
    create trigger refuse before insert on ${schema}.jobs for each row execute function ${schema}.refuse()`
  return {
    options,
    query,
    connect: Effect.flatMap(testClock, (clock) =>
      Effect.map(PgStore.make({ ...options, migrate: true, clock }), (own) => (clock && isPooled ? polling(own) : own))
    ),
    refuseJobs: (refuse) => Effect.asVoid(query(refuse ? refusal : `drop function ${schema}.refuse cascade`))
  }
}

const sharedBySuite = (open: Effect.Effect<Address, unknown, Scope.Scope>): Effect.Effect<SqlDatabase> => {
  const scope = Effect.runSync(Scope.make())
  let address: Address
  beforeAll(async () => {
    address = await Effect.runPromise(Scope.extend(open, scope))
  })
  afterAll(() => Effect.runPromise(Scope.close(scope, Exit.void)))
  return Effect.sync(() => sqlDatabase(address))
}

const embedded = Effect.flatMap(scratchFolder, (folder) => {
  const directory = join(folder, "database")
  return Effect.acquireRelease(Embedded.connection(directory), () => Effect.orDie(Embedded.stop(directory)))
})

/** Call one inside `describe`. It returns an effect that gives an empty database each time. */
export const use = {
  memory: () => memoryDatabase,
  postgres: () => sharedBySuite(Effect.map(scratchDatabase, (url) => ({ url }))),
  pooled: () => sharedBySuite(Effect.map(pooledDatabase, (url) => ({ url }))),
  embedded: () => sharedBySuite(embedded)
}

/** The embedded database stands in on a machine that has no Postgres. */
export const MEMORY_AND_SQL = ["memory", hasPostgres ? "postgres" : "embedded"] as const
