/** The life of the one process that has a data directory open. */
import { once } from "node:events"
import fs from "node:fs"
import { createRequire } from "node:module"
import { createServer, type Server, type Socket } from "node:net"
import { dirname } from "node:path"
import { files, isWindows, listenAddress } from "./address.js"
import { prepareDataDirectory, versionFile } from "./dataDirectory.js"
import { makeMaintenance } from "./maintenance.js"
import { Multiplexer } from "./multiplexer.js"

export interface Options {
  /** The tarball of an empty database. */
  readonly template: URL
  readonly idleTransactionMs: number
  readonly idleExitMs: number
  readonly maintenanceMs: number
}

/** What a new process tells the client that launched it. */
export interface Report {
  readonly failure?: string
}

const maxLogBytes = 1024 * 1024

/** The lock file's descriptor, unless another process holds it. The system releases it however this process ends. */
const tryLock = (): number | undefined => {
  let native: { readonly tryLock: (descriptor: number) => boolean }
  try {
    native = createRequire(import.meta.url)("fs-native-extensions")
  } catch (cause) {
    throw new Error("file locking is not built for this platform (Alpine is one such). Use a Postgres server.", {
      cause
    })
  }
  const descriptor = fs.openSync(files.lock, "a")
  return native.tryLock(descriptor) ? descriptor : undefined
}

const listen = async (server: Server): Promise<void> => {
  fs.mkdirSync(dirname(files.socket), { recursive: true })
  fs.rmSync(files.socket, { force: true })
  await once(server.listen(listenAddress()), "listening").catch((cause: Error) => {
    throw new Error(`${cause.message}. Choose a directory on a local disk that can hold a socket.`)
  })
}

/** With its lock file gone, another process may own the directory by now: this one must not write again. */
const isDeleted = (lock: number): boolean => fs.fstatSync(lock).nlink === 0 || !fs.existsSync(versionFile)

/** Resolves once this process is serving `directory`, or has found that another owns it. */
export const own = async (directory: string, options: Options): Promise<void> => {
  process.chdir(directory)
  process.umask(0o077)
  const lock = tryLock()
  if (lock === undefined) return
  if ((fs.statSync(files.log, { throwIfNoEntry: false })?.size ?? 0) > maxLogBytes) fs.truncateSync(files.log)

  // Listening comes first, so that clients wait here for the start instead of launching rivals.
  const early: Array<Socket> = []
  let accept = (socket: Socket): void => void early.push(socket)
  // An error is followed by "close", which is where a connection is cleaned up.
  const server = createServer({ pauseOnConnect: true }, (socket) => accept(socket.on("error", () => {})))
  await listen(server)

  const [{ startBackend }] = await Promise.all([import("./backend.js"), prepareDataDirectory(options.template)])
  const backend = await startBackend()

  let stopping = false
  const stop = (): void => {
    if (stopping) return
    stopping = true
    if (isDeleted(lock)) process.exit()
    for (const timer of timers) clearInterval(timer)
    server.close()
    multiplexer.close()
    void backend.close().then(() => process.exit())
  }
  const multiplexer = new Multiplexer(backend, { ...options, stop })
  const maintain = makeMaintenance(backend)
  const maintainOrLog = (): void => {
    try {
      maintain()
    } catch (error) {
      process.stderr.write(`${new Date().toISOString()} ${(error as Error).message}\n`)
    }
  }
  const isUnreachable = (): boolean => !isWindows && !fs.existsSync(files.socket)
  const timers = [
    setInterval(() => multiplexer.betweenTransactions(maintainOrLog), options.maintenanceMs),
    setInterval(() => (isDeleted(lock) || isUnreachable()) && stop(), 250)
  ]
  process.on("SIGTERM", stop).on("SIGINT", stop)
  accept = (socket) => multiplexer.accept(socket)
  for (const socket of early.splice(0)) if (!socket.destroyed) accept(socket)
}
