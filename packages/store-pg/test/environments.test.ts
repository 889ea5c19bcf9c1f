/** Databases that an administrator has set up for other purposes. */
import { describe, expect, it } from "@effect/vitest"
import { Effect } from "effect"
import { sqlDatabase } from "../../../test/support/backends.js"
import { makeInstallation, upload } from "../../../test/support/installation.js"
import { hasPostgres, scratchDatabase, scratchDatabaseWith } from "../../../test/support/postgres.js"

const filename = "École 契約\\.pdf"

const completesADocument = Effect.fnUntraced(function* (url: string) {
  const docflow = yield* (yield* makeInstallation(sqlDatabase({ url }))).open()
  yield* docflow.submit({ ...upload("a lease"), filename })
  yield* docflow.work()
  expect(yield* docflow.wait("doc_1")).toMatchObject({ state: "completed", filename })
  expect(yield* docflow.lastEvent).toBe(1)
})

describe.skipIf(!hasPostgres)("a database", () => {
  it.scoped("is refused if its encoding lacks letters", () =>
    Effect.gen(function* () {
      const url = yield* scratchDatabaseWith("encoding 'LATIN1' locale 'C'")
      const error = yield* Effect.flip(sqlDatabase({ url }).connect)
      expect(error).toMatchObject({ reason: "bad_encoding", message: expect.stringContaining("UTF8") })
    })
  )

  it.scopedLive("works with no encoding", () =>
    Effect.flatMap(scratchDatabaseWith("encoding 'SQL_ASCII' locale 'C'"), completesADocument)
  )

  it.scopedLive("works whatever its sessions' defaults", () =>
    Effect.gen(function* () {
      const url = yield* scratchDatabase
      const settings = {
        search_path: "",
        DateStyle: "German, DMY",
        TimeZone: "Pacific/Chatham",
        IntervalStyle: "sql_standard",
        extra_float_digits: "-10",
        array_nulls: "off",
        default_transaction_isolation: "serializable"
      }
      for (const [name, value] of Object.entries(settings)) {
        yield* sqlDatabase({ url }).query(`alter database ${new URL(url).pathname.slice(1)} set ${name} = '${value}'`)
      }
      yield* completesADocument(url)
    })
  )
})
