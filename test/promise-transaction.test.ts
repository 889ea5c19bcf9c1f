import { readdirSync } from "node:fs"
import { text } from "node:stream/consumers"
import { type Client, defineJob, migrate, open, type Query, StoreError } from "docflow/promise"
import { CompiledQuery, Kysely, PostgresDialect } from "kysely"
import pg from "pg"
import { afterAll, beforeAll, describe, expect, it, vi } from "vitest"
import { makeSite, type Site } from "./support/cli.js"
import { hasPostgres, scratchDatabase } from "./support/postgres.js"

type Transact = <A>(body: (query: Query) => Promise<A>) => Promise<A>

const upload = (content = "a lease") => ({ filename: "lease.pdf", content: Buffer.from(content) })

describe.skipIf(!hasPostgres)("a caller's transaction", () => {
  let [site, docflow, pool] = [] as unknown as [Site, Client, pg.Pool]
  beforeAll(async () => {
    site = await makeSite()
    const options = { databaseUrl: await site.keep(scratchDatabase), blobs: site.path("blobs") }
    await migrate(options)
    docflow = await open(options)
    pool = new pg.Pool({ connectionString: options.databaseUrl }).on("error", () => {})
    await pool.query("create table orders (document text)")
  })
  afterAll(async () => {
    await Promise.all([docflow.close(), pool.end()])
    await site.remove()
  })

  const withPg: Transact = async (body) => {
    const client = await pool.connect()
    try {
      await client.query("begin")
      const result = await body(async (sql, params) => {
        expect(params.filter(Array.isArray)).toEqual([])
        return (await client.query(sql, params)).rows
      })
      await client.query("commit")
      return result
    } finally {
      await client.query("rollback")
      client.release()
    }
  }
  const withKysely: Transact = (body) =>
    new Kysely({ dialect: new PostgresDialect({ pool }) })
      .transaction()
      .execute((trx) => body((sql, params) => trx.executeQuery(CompiledQuery.raw(sql, params))))

  describe.each(Object.entries({ pg: withPg, kysely: withKysely }))("through %s", (name, transact) => {
    it("rolls a submit and a start back, and then commits the same staged bytes", async () => {
      const tenant = docflow.forTenant(name)
      const job = defineJob(`invoice-${name}`, { run: () => {} })
      const staged = await tenant.stage(upload())
      const order = async (query: Query) => {
        const joined = tenant.inTransaction(query)
        const { created, document } = await joined.submit({ staged, key: "k" })
        await query("insert into orders values ($1)", [document.document])
        await joined.jobs.start(job, null)
        expect(await counts()).toEqual([0, 0, 0])
        return created
      }
      const counts = async () => [
        (await tenant.list()).documents.length,
        (await tenant.jobs.list()).jobs.length,
        (await pool.query("select from orders")).rowCount
      ]
      await pool.query("truncate orders")
      await expect(transact((query) => order(query).then(() => Promise.reject("no")))).rejects.toBe("no")
      expect(await counts()).toEqual([0, 0, 0])
      expect([await transact(order), await counts()]).toEqual([true, [1, 1, 1]])
      expect(await text(await tenant.download("k", "input"))).toBe("a lease")
    })

    it("finds keys that hold the punctuation of an array", async () => {
      const job = defineJob(`keyed-${name}`, { run: () => {} })
      const starts = ['a"b', "a\\", "{a,b}", "NULL", " "].map((key) => ({ input: null, key }))
      const first = await docflow.jobs.startMany(job, starts)
      const again = await transact((query) => docflow.inTransaction(query).jobs.startMany(job, starts))
      expect(again).toEqual(first.map(({ run }) => ({ run, created: false })))
    })
  })

  it.each(["commit", "rollback"])("holds up a rival for the same staged bytes until its %s", async (ending) => {
    const staged = await docflow.stage(upload())
    const submit = (query: Query) => docflow.inTransaction(query).submit({ staged })
    let [first, rival] = [] as Array<never>
    const holding = withPg(async (query) => {
      first = await submit(query)
      rival = withPg(submit)
      const waiting = "select from pg_stat_activity where datname = current_database() and wait_event_type = 'Lock'"
      await vi.waitFor(async () => expect((await pool.query(waiting)).rowCount).toBe(1), 20_000)
      if (ending === "rollback") throw "no"
    })
    await (ending === "rollback" ? expect(holding).rejects.toBe("no") : holding)
    expect(await rival).toMatchObject({
      created: ending === "rollback",
      document: { document: first.document.document }
    })
  })

  it("takes a submit with its content, and passes the driver's error on", async () => {
    const { document } = await withPg((query) => docflow.inTransaction(query).submit(upload()))
    expect((await docflow.status(document.document)).state).toBe("queued")
    const inputs = () => readdirSync(site.path("blobs/input"), { recursive: true }).length
    const before = inputs()
    const cause = new Error("The transaction has ended")
    const error = await docflow
      .inTransaction(() => Promise.reject(cause))
      .submit({ ...upload(), key: "x" })
      .catch((e) => e)
    expect([error instanceof StoreError, error.cause, inputs()]).toEqual([true, cause, before])
  })
})
