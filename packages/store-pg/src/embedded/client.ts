/** Finds or starts the owner of a directory. Nothing here loads PGlite. */
import { spawn } from "node:child_process"
import { closeSync, mkdirSync, openSync } from "node:fs"
import { createRequire } from "node:module"
import { connect, Socket } from "node:net"
import { join } from "node:path"
import { setTimeout as sleep } from "node:timers/promises"
import { files, withAddress } from "./address.js"
import type { Report } from "./owner.js"
import { Request, requestPacket } from "./protocol.js"

/** Long enough for crash recovery on a slow disk. */
const patienceMs = 120_000

const crashes = new Set(["SIGSEGV", "SIGABRT", "SIGBUS", "SIGILL", "SIGTRAP"])
const noOwnerCodes = new Set(["ENOENT", "ENOTDIR", "ECONNREFUSED", "ECONNRESET", "EPIPE"])

/** Sends a request and waits for the owner to hang up. False when there is no owner, or it went without answering. */
const ask = async (directory: string, request: number): Promise<boolean> => {
  try {
    const socket = withAddress(directory, (address) => connect(address))
    socket.setTimeout(patienceMs, () =>
      socket.destroy(new Error(`its process gave no answer in ${patienceMs / 1000} s`))
    )
    socket.write(requestPacket(request))
    return (await socket.toArray()).length > 0
  } catch (error) {
    if (noOwnerCodes.has((error as NodeJS.ErrnoException).code ?? "")) return false
    throw error
  }
}

/** Starts a process that tries to become the owner, and waits until it serves or has given way to another. */
const launch = (directory: string): Promise<void> =>
  new Promise((resolve, reject) => {
    mkdirSync(directory, { recursive: true, mode: 0o700 })
    const logPath = join(directory, files.log)
    const log = openSync(logPath, "a", 0o600)
    const child = spawn(process.execPath, [createRequire(import.meta.url).resolve("#bin/embedded-owner"), directory], {
      detached: true,
      windowsHide: true,
      stdio: ["ignore", log, log, "ipc"],
      // The caller's loaders and debugger port are not meant for the owner.
      env: { ...process.env, NODE_OPTIONS: "" }
    })
    closeSync(log)
    child.on("error", reject)
    child.on("message", ({ failure }: Report) => {
      child.unref()
      if (failure === undefined) resolve()
      else reject(new Error(failure))
    })
    child.on("close", (code, signal) => {
      if (code) reject(new Error(`its process exited with code ${code}; see ${logPath}`))
      // One that was killed is launched again, but one that crashed would only crash again.
      else if (signal && crashes.has(signal)) reject(new Error(`its process crashed with ${signal}; see ${logPath}`))
      else resolve()
    })
  })

const reach = async (directory: string): Promise<void> => {
  const deadline = performance.now() + patienceMs
  // A ping also puts off the owner's idle exit, so the connection that follows cannot race with it.
  for (let launches = 0; !(await ask(directory, Request.ping)); launches++) {
    if (performance.now() > deadline) throw new Error(`another process holds ${files.lock} but does not serve`)
    if (launches > 0) await sleep(Math.min(launches * 20, 1000))
    await launch(directory)
  }
}

const explain =
  (verb: string, directory: string) =>
  (cause: Error): never => {
    throw new Error(`Cannot ${verb} the embedded database in ${directory}: ${cause.message}`, { cause })
  }

/** A pool that opens ten connections at once launches one process. */
const underway = new Map<string, Promise<void>>()

export const ensureOwner = (directory: string): Promise<void> => {
  const reaching =
    underway.get(directory) ??
    reach(directory)
      .catch(explain("open", directory))
      .finally(() => underway.delete(directory))
  underway.set(directory, reaching)
  return reaching
}

export const stopOwner = async (directory: string): Promise<void> => {
  // An owner that this process is still launching would otherwise be missed.
  await underway.get(directory)?.catch(() => {})
  await ask(directory, Request.stop).catch(explain("stop", directory))
}

/** Connects to the directory's owner, whatever address it is given. */
export class OwnerSocket extends Socket {
  readonly #directory: string

  constructor(directory: string) {
    super()
    this.#directory = directory
  }

  override connect(): this {
    // While this is set, Node holds back writes and `end`.
    Object.assign(this, { connecting: true })
    ensureOwner(this.#directory)
      .then(() => this.destroyed || withAddress(this.#directory, (address) => super.connect(address)))
      .catch((error: Error) => this.destroy(error))
    return this
  }
}
