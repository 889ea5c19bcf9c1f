import { describe, it } from "@effect/vitest"
import { Reader, Store } from "docflow"
import { StoreConformance } from "docflow/testing"
import { Effect } from "effect"
import { type SqlDatabase, use } from "../../../test/support/backends.js"
import { hasPostgres } from "../../../test/support/postgres.js"

const conforms = (fresh: Effect.Effect<SqlDatabase>) => {
  for (const { name, run } of StoreConformance.cases) {
    it.scoped(name, () =>
      Effect.gen(function* () {
        const { connect, options, query } = yield* fresh
        const { reader, store } = yield* connect
        // As in an old installation, whose job ids have outgrown 32 bits.
        yield* query(`alter table ${options.schema}.jobs alter id restart with ${2 ** 40}`)
        yield* run.pipe(Effect.provideService(Store.Store, store), Effect.provideService(Reader.Reader, reader))
      })
    )
  }
}

describe.skipIf(!hasPostgres)("Postgres", () => conforms(use.postgres()))
describe("the embedded database", () => conforms(use.embedded()))
