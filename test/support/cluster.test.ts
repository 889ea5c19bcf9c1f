import { describe, expect, it, onTestFinished } from "@effect/vitest"
import * as Effect from "effect/Effect"
import pg from "pg"
import { startCluster } from "./cluster.mjs"
import { canStartCluster, hasPostgres, scratchDatabase } from "./postgres.js"

const query = async (url: string, text: string) => {
  const client = new pg.Client({ connectionString: url })
  await client.connect()
  return (await client.query(text).finally(() => client.end())).rows
}

describe.skipIf(!hasPostgres)("scratchDatabase", () => {
  it("is dropped with its scope, even while a client is connected", async () => {
    const url = await Effect.runPromise(
      Effect.scoped(
        Effect.tap(scratchDatabase, (url) => new pg.Client({ connectionString: url }).on("error", () => {}).connect())
      )
    )
    // Asked of the server, since a pooler would wait for the database to come back.
    const direct = Object.assign(new URL(url), { host: new URL(process.env.DOCFLOW_TEST_DATABASE_URL).host })
    await expect(query(direct.href, "SELECT 1")).rejects.toThrow("does not exist")
  })
})

describe.skipIf(!canStartCluster)("startCluster", () => {
  it("keeps its address, settings and data through a crash", async () => {
    const cluster = await startCluster({ settings: { work_mem: "7MB" } })
    onTestFinished(cluster.destroy)
    await query(cluster.url, "CREATE TABLE kept AS SELECT 1 AS n")
    await cluster.stop("immediate")
    await expect(query(cluster.url, "SELECT 1")).rejects.toThrow("ECONNREFUSED")
    await cluster.start()
    expect(await query(cluster.url, "SELECT n, current_setting('work_mem') AS memory FROM kept")).toEqual([
      { n: 1, memory: "7MB" }
    ])
  })
})
