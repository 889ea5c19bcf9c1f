/** Databases that an administrator has set up for other purposes. */
import { describe, expect, it } from "@effect/vitest"
import { NodeDocflow } from "docflow/node"
import { Effect } from "effect"
import { type SqlDatabase, sqlDatabase } from "../../../test/support/backends.js"
import { makeInstallation, upload } from "../../../test/support/installation.js"
import { hasPostgres, scratchDatabaseWith } from "../../../test/support/postgres.js"

const filename = "École 契約\\.pdf"

const completesADocument = Effect.fnUntraced(function* (database: SqlDatabase) {
  const docflow = yield* (yield* makeInstallation(database)).open()
  yield* docflow.submit({ ...upload("a lease"), filename })
  yield* docflow.work()
  expect(yield* docflow.wait("doc_1")).toMatchObject({ state: "completed", filename })
  expect(yield* docflow.lastEvent).toBe(1)
})

const withDefaults = Effect.fnUntraced(function* (settings: Record<string, string>) {
  const url = yield* scratchDatabaseWith("")
  const database = sqlDatabase({ url })
  for (const [name, value] of Object.entries(settings)) {
    yield* database.query(`alter database ${new URL(url).pathname.slice(1)} set ${name} = '${value}'`)
  }
  return database
})

describe.skipIf(!hasPostgres)("a database", () => {
  it.scoped("is refused if its encoding lacks letters", () =>
    Effect.gen(function* () {
      const url = yield* scratchDatabaseWith("encoding 'LATIN1' locale 'C'")
      const error = yield* Effect.flip(sqlDatabase({ url }).connect)
      expect(error).toMatchObject({ reason: "bad_encoding", message: expect.stringContaining("UTF8") })
    })
  )

  it.scoped("is refused, with the remedy, to a role that lacks rights", () =>
    Effect.gen(function* () {
      const { options } = yield* withDefaults({ role: "pg_monitor" })
      const { message } = yield* Effect.flip(NodeDocflow.migrate({ databaseUrl: options.url }))
      expect(message).toMatch(/permission denied.*grant the rights/)
    })
  )

  it.scoped("is refused, and no defect, if its URL names a file that is not there", () =>
    Effect.gen(function* () {
      const databaseUrl = `${yield* scratchDatabaseWith("")}?sslmode=verify-full&sslrootcert=absent.pem`
      expect((yield* Effect.flip(NodeDocflow.migrate({ databaseUrl }))).message).toContain("absent.pem")
    })
  )

  it.scopedLive("works with no encoding", () =>
    Effect.flatMap(scratchDatabaseWith("encoding 'SQL_ASCII' locale 'C'"), (url) =>
      completesADocument(sqlDatabase({ url }))
    )
  )

  it.scopedLive("works whatever its sessions' defaults", () =>
    Effect.flatMap(
      withDefaults({
        search_path: "",
        DateStyle: "German, DMY",
        TimeZone: "Pacific/Chatham",
        IntervalStyle: "sql_standard",
        extra_float_digits: "-10",
        array_nulls: "off",
        default_transaction_isolation: "serializable"
      }),
      completesADocument
    )
  )

  it.scopedLive("waits for the disk though its default is not to", () =>
    Effect.gen(function* () {
      const database = yield* withDefaults({ synchronous_commit: "off" })
      const { schema } = database.options
      yield* database.connect
      // Deferred, so that it sees the setting under which the transaction commits.
      yield* database.query(`
        create table commits (setting text);
        create function note() returns trigger language plpgsql as $$
          begin insert into commits values (current_setting('synchronous_commit')); return null; end $$;
        create constraint trigger note after insert or update on ${schema}.runs
          initially deferred for each row execute function note()`)
      yield* completesADocument(database)
      expect(yield* database.query("select distinct setting from commits")).toEqual([{ setting: "on" }])
    })
  )

  it.scopedLive("is not healthy once it takes no writes", () =>
    Effect.gen(function* () {
      const database = yield* withDefaults({})
      const { open } = yield* makeInstallation(database)
      yield* open()
      const name = new URL(database.options.url).pathname.slice(1)
      yield* database.query(`alter database ${name} set default_transaction_read_only = on`)
      const docflow = yield* open()
      expect(yield* docflow.health).toMatchObject({ ready: false, problems: [expect.stringContaining("standby")] })
      expect(yield* docflow.doctor()).toMatchObject({ ok: false, findings: [{ check: "database", level: "error" }] })
    })
  )

  it.scopedLive("works while all its tables are published for replication", () =>
    Effect.gen(function* () {
      const database = yield* withDefaults({})
      yield* database.query("create publication everything for all tables")
      yield* completesADocument(database)
    })
  )
})
