import { once } from "node:events"
import { setTimeout as sleep } from "node:timers/promises"
import pg from "pg"
import { afterAll, beforeAll, describe, expect, it } from "vitest"
import { encode, Request, requestPacket } from "../../src/embedded/protocol.js"
import {
  forkClient,
  forkOwner,
  makeDirectory,
  newClient,
  newPool,
  nextMessage,
  ownerPid,
  sendRaw,
  start,
  until,
  value
} from "./support.js"

/** Longer than a busy machine keeps this process waiting between two statements. */
const idleTransactionMs = 1000
const { directory, remove } = makeDirectory()
const twoClients = () => Promise.all([newClient(directory), newClient(directory)])
const startup = requestPacket(3 << 16)

let firstOwner: number
beforeAll(async () => {
  await forkOwner(directory, { idleTransactionMs, maintenanceMs: 50 })
  firstOwner = await ownerPid(directory)
})
afterAll(async () => {
  const lastOwner = await ownerPid(directory).finally(remove)
  expect(lastOwner, "nothing a client did brought the owner down").toBe(firstOwner)
})

describe("statements", () => {
  it("gives each connection its own replies and errors", async () => {
    const pool = await newPool(directory)
    const numbers = Array.from({ length: 200 }, (_, n) => n % 7)
    const replies = numbers.map((n) => value(pool, "SELECT 60 / $1::int", [n]).catch((error) => error.code))
    expect(await Promise.all(replies)).toEqual(numbers.map((n) => (n === 0 ? "22012" : 60 / n)))
  })

  it("carries large values both ways", async () => {
    const text = "é🙂abcd".repeat(1_000_000)
    expect((await value(await newClient(directory), "SELECT $1::text", [text])) === text).toBe(true)
  })

  it("reads messages that arrive a byte at a time", async () => {
    const socket = (await start(directory)).socket().connect(0)
    for (const byte of Buffer.concat([startup, encode("Q", "SELECT 'pie' || 'ces'\0")])) {
      socket.write(Buffer.of(byte))
      await sleep(1)
    }
    // A goodbye that arrived together with the last byte would withdraw the query.
    let replies = ""
    socket.on("data", (chunk) => (replies += chunk))
    await until(() => expect(replies).toContain("pieces"))
    socket.end(encode("X", ""))
  })

  it("keeps one connection's SET from another", async () => {
    const [a, b] = await twoClients()
    await a.query("SET synchronous_commit = off")
    expect(await value(b, "SHOW synchronous_commit")).toBe("on")
    expect(await value(b, "SHOW wal_sync_method")).toBe("fsync")
  })

  it("lets no Postgres timeout fire between statements", async () => {
    const client = await newClient(directory)
    await client.query("BEGIN; SET LOCAL idle_in_transaction_session_timeout = 1")
    await sleep(30)
    expect((await client.query("COMMIT")).command).toBe("COMMIT")
  })

  it("answers runaway recursion with an error", async () => {
    const client = await newClient(directory)
    await client.query("CREATE FUNCTION deeper() RETURNS int LANGUAGE plpgsql AS 'BEGIN RETURN deeper(); END'")
    await expect(client.query("SELECT deeper()")).rejects.toMatchObject({ code: "54001" })
  })

  it.each([undefined, "extended"])("refuses COPY FROM STDIN, and stays usable (%s query mode)", async (queryMode) => {
    const client = await newClient(directory)
    await client.query("CREATE TABLE IF NOT EXISTS copied (n int)")
    await expect(client.query({ text: "COPY copied FROM STDIN", queryMode })).rejects.toThrow("does not support COPY")
    expect((await client.query({ text: "SELECT 'stdin' AS word", queryMode })).rows).toEqual([{ word: "stdin" }])
  })

  it.each([
    ["Flush", encode("H", ""), "does not support Flush"],
    ["an unknown message", encode("?", ""), "invalid frontend message type"],
    ["an oversized message", Buffer.from("Q\x7f\0\0\0"), "up to 256 MiB"]
  ])("refuses %s", async (_, message, reason) => {
    expect(await sendRaw(directory, Buffer.concat([startup, message]))).toContain(reason)
  })

  it("ignores cancel requests", async () => {
    const [a, b] = await twoClients()
    expect(await sendRaw(directory, requestPacket(Request.cancel))).toBe("")
    expect(await value(b, `SELECT pg_cancel_backend(${a.processID})`)).toBe(false)
    expect(await value(a, "SELECT 1")).toBe(1)
  })

  it("drops a socket that is destroyed while it connects", async () => {
    const { url, socket } = await start(directory)
    const stream = socket()
    const connecting = new pg.Client({ connectionString: url, stream: () => stream }).connect()
    stream.destroy()
    await expect(connecting).rejects.toThrow("terminated")
    await start(directory)
    expect(stream.destroyed).toBe(true)
  })
})

describe("transactions", () => {
  const emptyTable = async () => {
    const client = await newClient(directory)
    await client.query("DROP TABLE IF EXISTS held; CREATE TABLE held (n int)")
    return () => value(client, "SELECT count(*)::int FROM held")
  }

  it("keeps others out until it ends, for as long as it stays busy", async () => {
    const count = await emptyTable()
    const holder = await newClient(directory)
    await holder.query("BEGIN")
    const counted = count()
    let rows = 0
    for (const end = Date.now() + 2 * idleTransactionMs; Date.now() < end; rows++) {
      await holder.query("INSERT INTO held VALUES (1)")
    }
    await holder.query("COMMIT")
    expect(await counted).toBe(rows)
  })

  it("may idle without limit while nobody waits", async () => {
    const count = await emptyTable()
    const holder = await newClient(directory)
    await holder.query("BEGIN; INSERT INTO held VALUES (1)")
    await newClient(directory)
    await sleep(2 * idleTransactionMs)
    await holder.query("COMMIT")
    expect(await count()).toBe(1)
  })

  it("is rolled back, with the reason, when it idles while another waits", async () => {
    const count = await emptyTable()
    const holder = await newClient(directory)
    await holder.query("BEGIN; INSERT INTO held VALUES (1)")
    const error = once(holder, "error")
    expect(await count()).toBe(0)
    expect((await error)[0].code).toBe("25P03")
    await expect(holder.query("COMMIT")).rejects.toThrow()
  })

  it("is rolled back when its client is killed", async () => {
    const count = await emptyTable()
    const holder = forkClient(directory, "hold")
    await nextMessage(holder)
    holder.kill("SIGKILL")
    expect(await count()).toBe(0)
  })

  it.skipIf(process.platform === "win32")("never reports a commit to a frozen client that it rolled back", async () => {
    const count = await emptyTable()
    const holder = forkClient(directory, "hold")
    await nextMessage(holder)
    holder.kill("SIGSTOP")
    expect(await count()).toBe(0)
    holder.send("commit")
    holder.kill("SIGCONT")
    expect(await nextMessage(holder)).toBe("error")
    expect(await count()).toBe(0)
  })
})

describe("notifications", () => {
  /** Gives a function that lists all that the client has heard so far. */
  const listener = async (sql: string) => {
    const client = await newClient(directory)
    const heard: Array<string> = []
    client.on("notification", ({ channel, payload }) => heard.push(`${channel}:${payload}`))
    await client.query(sql)
    return { client, heard: () => client.query("SELECT 1").then(() => heard) }
  }

  it("reach the channel's listeners in other processes, and nobody else", async () => {
    const clients = await Promise.all(["LISTEN jobs", "listen JOBS", 'LISTEN "Jobs"', "SELECT 1"].map(listener))
    await nextMessage(forkClient(directory, "notify"))
    await clients[3].client.query('NOTIFY "Jobs"')
    expect(await Promise.all(clients.map(({ heard }) => heard()))).toEqual([
      ["jobs:from afar"],
      ["jobs:from afar"],
      ["Jobs:"],
      []
    ])
  })

  it.each(["UNLISTEN jobs", "UNLISTEN *", "DISCARD ALL"])("stop only for the client that says %s", async (sql) => {
    const [stays, leaves, goes] = await Promise.all([1, 2, 3].map(() => listener("LISTEN jobs")))
    await leaves.client.query(sql)
    await goes.client.end()
    await leaves.client.query("NOTIFY jobs, 'still'")
    expect([await stays.heard(), await leaves.heard()]).toEqual([["jobs:still"], []])
  })

  it("are sent only on commit", async () => {
    const { heard } = await listener("LISTEN jobs")
    const sender = await newClient(directory)
    for (const end of ["ROLLBACK", "COMMIT"]) await sender.query(`BEGIN; NOTIFY jobs, '${end}'; ${end}`)
    expect(await heard()).toEqual(["jobs:COMMIT"])
  })
})

describe("maintenance", () => {
  it("vacuums, analyses and checkpoints", async () => {
    const client = await newClient(directory)
    const checkpoint = () => value(client, "SELECT checkpoint_lsn FROM pg_control_checkpoint()")
    await client.query('CREATE TABLE "Churn" (text text)')
    const before = await checkpoint()
    await client.query(
      `INSERT INTO "Churn" SELECT repeat('x', 1500) FROM generate_series(1, 25000); DELETE FROM "Churn"`
    )
    await until(async () => expect(await checkpoint()).not.toBe(before))
    expect(await value(client, `SELECT pg_relation_size('"Churn"')::int`)).toBe(0)
    expect(await value(client, `SELECT pg_stat_get_analyze_count('"Churn"'::regclass)::int`)).toBe(1)
  })
})
