import { type ChildProcess, fork } from "node:child_process"
import { once } from "node:events"
import { mkdirSync, mkdtempSync, rmSync } from "node:fs"
import { connect } from "node:net"
import { tmpdir } from "node:os"
import { join } from "node:path"
import { Embedded } from "docflow/store-pg"
import * as Effect from "effect/Effect"
import pg from "pg"
import { onTestFinished, vi } from "vitest"
import { withAddress } from "../../src/embedded/address.js"
import type { Options } from "../../src/embedded/owner.js"
import { Request, requestPacket } from "../../src/embedded/protocol.js"

export const until = <A>(check: () => A | Promise<A>) => vi.waitFor(check, { timeout: 30_000, interval: 20 })

export const start = (directory: string) => Effect.runPromise(Embedded.connection(directory))
export const stop = (directory: string) => Effect.runPromise(Embedded.stop(directory))

export const makeDirectory = (name = "database") => {
  const root = mkdtempSync(join(tmpdir(), "docflow-"))
  const directory = join(root, name)
  return { directory, remove: () => stop(directory).finally(() => rmSync(root, { recursive: true, force: true })) }
}

/** A path that does not exist yet. Its owner and files go when the test ends. */
export const scratchDirectory = (name?: string) => {
  const { directory, remove } = makeDirectory(name)
  onTestFinished(remove)
  return directory
}

export const newClient = async (directory: string) => {
  const { url, socket } = await start(directory)
  const client = new pg.Client({ connectionString: url, stream: socket }).on("error", () => {})
  await client.connect()
  onTestFinished(() => client.end())
  return client
}

export const newPool = async (directory: string) => {
  const { url, socket } = await start(directory)
  const pool = new pg.Pool({ connectionString: url, stream: socket }).on("error", () => {})
  onTestFinished(() => pool.end())
  return pool
}

/** The first column of the first row. */
export const value = async (client: pg.Client | pg.Pool, text: string, values: Array<unknown> = []) =>
  (await client.query({ text, values, rowMode: "array" })).rows[0]?.[0]

/** Sends bytes to a running owner, and gives all that it says before it hangs up. */
export const sendRaw = async (directory: string, bytes: Buffer) => {
  const socket = withAddress(directory, (address) => connect(address))
  socket.write(bytes)
  return Buffer.concat(await socket.toArray()).toString()
}

export const ownerPid = async (directory: string) => {
  const pid = Number(await sendRaw(directory, requestPacket(Request.ping)))
  if (!(pid > 0)) throw new Error("The owner did not answer")
  return pid
}

export const nextMessage = async (child: ChildProcess) => (await once(child, "message"))[0]

export const forkClient = (directory: string, role: "identify" | "write" | "hold" | "notify") => {
  const child = fork(new URL("client.mjs", import.meta.url), [directory, role], { execArgv: [] })
  onTestFinished(() => void child.kill("SIGKILL"))
  return child
}

export const forkOwner = async (directory: string, limits: Partial<Options> = {}) => {
  mkdirSync(directory, { recursive: true })
  const owner = fork(new URL("owner.mjs", import.meta.url), [directory, JSON.stringify(limits)], {
    execArgv: [],
    silent: true
  })
  const exited = once(owner, "exit").then(([code]) => code)
  await nextMessage(owner)
  return { exited, stderr: owner.stderr?.toArray().then((chunks) => chunks.join("")) }
}
