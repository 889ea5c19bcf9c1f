import { describe, it } from "@effect/vitest"
import { Reader, Store } from "docflow"
import { StoreConformance } from "docflow/testing"
import { Effect } from "effect"
import { type SqlDatabase, use } from "../../../test/support/backends.js"
import { hasPooler, hasPostgres } from "../../../test/support/postgres.js"

/** Much quicker than a new schema. Job ids are as in an old installation, where they have outgrown 32 bits. */
const emptying = (schema: string) => `
  do $$ declare name text; begin
    for name in
      select tablename from pg_tables where schemaname = '${schema}' and tablename not in ('migrations', 'published')
    loop
      execute format('delete from ${schema}.%I', name);
    end loop;
    update ${schema}.published set position = 0;
    perform setval('${schema}.numbers', 1, false), setval('${schema}.jobs_id_seq', ${2 ** 40}, false);
  end $$`

const conforms = (fresh: Effect.Effect<SqlDatabase>) => {
  const database = Effect.runSync(Effect.cached(fresh))
  for (const { name, run } of StoreConformance.cases) {
    it.scoped(name, () =>
      Effect.gen(function* () {
        const { connect, options, query } = yield* database
        const { reader, store } = yield* connect
        yield* query(emptying(options.schema))
        yield* run.pipe(Effect.provideService(Store.Store, store), Effect.provideService(Reader.Reader, reader))
      })
    )
  }
}

describe.skipIf(!hasPostgres)("Postgres", () => conforms(use.postgres()))
describe.skipIf(!hasPooler)("Postgres through PgBouncer", () => conforms(use.pooled()))
describe("the embedded database", () => conforms(use.embedded()))
