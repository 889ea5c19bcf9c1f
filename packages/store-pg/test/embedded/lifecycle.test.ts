import * as fs from "node:fs"
import { join } from "node:path"
import { Embedded } from "docflow/store-pg"
import * as Effect from "effect/Effect"
import { describe, expect, it } from "vitest"
import {
  forkClient,
  forkOwner,
  newClient,
  newPool,
  nextMessage,
  ownerPid,
  scratchDirectory,
  stop,
  until,
  value
} from "./support.js"

const failure = async (directory: string) => Effect.runPromise(Effect.flip(Embedded.connection(directory)))

describe("starting and stopping", () => {
  it.skipIf(process.platform === "win32")("names the signal of an owner that crashes as it starts", async () => {
    const directory = scratchDirectory()
    const [node, crashing] = [process.execPath, join(directory, "crashing")]
    fs.mkdirSync(directory, { recursive: true })
    fs.writeFileSync(crashing, "#!/bin/sh\nulimit -c 0\nkill -SEGV $$\n", { mode: 0o755 })
    process.execPath = crashing
    const { message } = await failure(directory).finally(() => Object.assign(process, { execPath: node }))
    expect(message).toContain("crashed with SIGSEGV")
  })

  it("gives processes that start together one owner, despite a half-built directory", async () => {
    const directory = scratchDirectory()
    fs.mkdirSync(join(directory, "data.new/base"), { recursive: true })
    const startTimes = await Promise.all([1, 2, 3].map(() => nextMessage(forkClient(directory, "identify"))))
    expect(new Set(startTimes).size).toBe(1)
    expect(fs.readdirSync(directory).sort()).toEqual(["data", "lock", "log", "run"])
    if (process.platform === "win32") return
    for (const path of ["data", "run", "run/socket"]) expect(fs.statSync(join(directory, path)).mode & 0o077).toBe(0)
  })

  it("keeps apart two directories whose long, odd paths differ only at the end", async () => {
    const first = scratchDirectory(`${"ü #?%".repeat(25)}1`)
    const second = first.replace(/1$/, "2")
    const [a, b] = await Promise.all([newClient(first), newClient(second)])
    try {
      await a.query("CREATE TABLE mine ()")
      expect(await value(b, "SELECT to_regclass('mine')")).toBeNull()
      expect(await value(a, "SELECT gen_random_uuid()")).not.toBe(await value(b, "SELECT gen_random_uuid()"))
    } finally {
      await stop(second)
    }
  })

  it("exits when idle or asked to, and a pool starts it again", async () => {
    const directory = scratchDirectory()
    const { exited } = await forkOwner(directory, { idleExitMs: 1000 })
    const pool = await newPool(directory)
    const client = await pool.connect()
    await client.query("CREATE TABLE kept AS SELECT 1 AS n")
    client.release(true)
    expect(await exited).toBe(0)
    expect(await value(pool, "SELECT n FROM kept")).toBe(1)

    await (await newClient(directory)).query("BEGIN; DELETE FROM kept")
    await stop(directory)
    await expect(ownerPid(directory)).rejects.toThrow("ENOENT")
    expect(await value(pool, "SELECT n FROM kept")).toBe(1)
  })

  it.skipIf(process.platform === "win32")("exits when its directory is deleted, and spares its successor", async () => {
    const directory = scratchDirectory()
    const { exited } = await forkOwner(directory)
    await (await newClient(directory)).query("CREATE TABLE old ()")
    fs.rmSync(directory, { recursive: true })
    const [client] = await Promise.all([newClient(directory), exited])
    expect(await value(client, "SELECT to_regclass('old')")).toBeNull()
    expect(await ownerPid(directory)).toBeGreaterThan(0)
  })

  it("stops nothing, and creates nothing, where no database is", async () => {
    const directory = scratchDirectory()
    await stop(directory)
    expect(fs.existsSync(directory)).toBe(false)
  })

  it.each([
    ["PG_VERSION", "16\n", /written by Postgres 16, and this docflow embeds Postgres 19/],
    ["PG_VERSION", "19\n", /Postgres did not start/],
    ["notes.txt", "mine", /holds no Postgres database/]
  ])("refuses, and leaves alone, a data directory with only %s holding %j", async (name, content, reason) => {
    const directory = scratchDirectory()
    fs.mkdirSync(join(directory, "data"), { recursive: true })
    fs.writeFileSync(join(directory, "data", name), content)
    expect(await failure(directory)).toMatchObject({ _tag: "EmbeddedError", message: expect.stringMatching(reason) })
    expect(fs.readdirSync(join(directory, "data"))).toEqual([name])
  })

  it("refuses data in another format of the same major version, and changes none of it", async () => {
    const directory = scratchDirectory()
    await (await newClient(directory)).query("CREATE TABLE kept AS SELECT 1 AS n")
    await stop(directory)
    const control = join(directory, "data/global/pg_control")
    const own = fs.readFileSync(control)
    // Its format's number follows the eight bytes of the system's id.
    fs.writeFileSync(control, Buffer.from(own).fill(1, 8, 9))
    expect((await failure(directory)).message).toMatch(/another build of Postgres.*docflow move/)
    fs.writeFileSync(control, own)
    expect(await value(await newClient(directory), "SELECT n FROM kept")).toBe(1)
  })

  it("names a directory that cannot be made", async () => {
    const file = scratchDirectory()
    fs.writeFileSync(file, "")
    expect((await failure(file)).message).toContain(`Cannot open the embedded database in ${file}`)
  })
})

describe("durability", () => {
  it("syncs the log before each commit is acknowledged, and acknowledges none that it could not sync", async () => {
    const directory = scratchDirectory()
    const { exited, stderr } = await forkOwner(directory)
    const client = await newClient(directory)
    const synced = (path: RegExp) => fs.readFileSync(join(directory, "synced"), "utf8").match(path)?.length ?? 0
    await client.query("CREATE TABLE numbers (n int)")
    const before = synced(/pg_wal\//g)
    for (let n = 1; n <= 5; n++) {
      await client.query("INSERT INTO numbers VALUES ($1)", [n])
      expect(synced(/pg_wal\//g)).toBe(before + n)
    }
    await client.query("CHECKPOINT")
    expect(synced(new RegExp(`${await value(client, "SELECT pg_relation_filepath('numbers')")}\n`))).toBe(1)

    fs.writeFileSync(join(directory, "disk-broken"), "")
    await expect(client.query("INSERT INTO numbers VALUES (6)")).rejects.toThrow()
    expect(await exited).toBe(1)
    expect(await stderr).toContain("Cannot sync")
  })

  it("replaces a backend that has failed, instead of carrying on with it", async () => {
    const directory = scratchDirectory()
    const pool = await newPool(directory)
    await pool.query("CREATE TABLE kept AS SELECT 1 AS n")
    // This overflows V8's stack, which Postgres cannot see.
    await expect(pool.query("DELETE FROM kept; SELECT repeat('[', 1000000)::jsonb")).rejects.toThrow()
    expect(await value(pool, "SELECT n FROM kept")).toBe(1)
    expect(fs.readFileSync(join(directory, "log"), "utf8")).toContain("Postgres failed")
  })

  it("keeps every acknowledged write, whole, while owners and clients are killed", async () => {
    const directory = scratchDirectory()
    await (await newClient(directory)).query("CREATE TABLE pairs (id uuid, half int)")
    const acknowledged: Array<{ id: string; ownReply: boolean }> = []
    const writer = () => forkClient(directory, "write").on("message", (message) => acknowledged.push(message))
    const progress = (target = acknowledged.length + 30) =>
      until(() => expect(acknowledged.length).toBeGreaterThan(target))

    const writers = [writer(), writer(), writer(), writer()]
    for (const victim of writers.slice(2)) {
      await progress()
      victim.kill("SIGKILL")
      await progress()
      process.kill(await ownerPid(directory), "SIGKILL")
    }
    await progress()
    for (const survivor of writers) survivor.kill("SIGKILL")

    const expected = [...acknowledged]
    const { rows } = await (await newClient(directory)).query("SELECT id, sum(half)::int FROM pairs GROUP BY id")
    const stored = new Set(rows.map(({ id }) => id))
    expect(rows.filter(({ sum }) => sum !== 3)).toEqual([])
    expect(expected.filter(({ id, ownReply }) => !ownReply || !stored.has(id))).toEqual([])
  })
})
