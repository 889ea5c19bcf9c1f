/** Where an owner keeps its files, and how its socket is reached. */
import { createHash } from "node:crypto"
import { mkdtempSync, realpathSync, rmSync, symlinkSync } from "node:fs"
import { tmpdir } from "node:os"
import { join } from "node:path"

/** Relative to the database's directory, which is the owner's working directory. */
export const files = { data: "data", unfinishedData: "data.new", lock: "lock", log: "log", socket: "run/socket" }

export const isWindows: boolean = process.platform === "win32"

/** The limit on macOS; Linux allows 107 bytes. */
const fitsSocketAddress = (path: string): boolean => Buffer.byteLength(path) <= 103

const pipeName = (directory: string): string =>
  `\\\\.\\pipe\\docflow-${createHash("sha256").update(realpathSync.native(directory)).digest("hex")}`

/** A relative path is short however deep the directory lies. */
export const listenAddress = (): string => (isWindows ? pipeName(".") : files.socket)

/** Calls `connect` with an address that is good only during the call: a long path is reached through a short link. */
export const withAddress = <A>(directory: string, connect: (address: string) => A): A => {
  if (isWindows) return connect(pipeName(directory))
  const path = join(directory, files.socket)
  if (fitsSocketAddress(path)) return connect(path)
  const folder = mkdtempSync(
    join(fitsSocketAddress(join(tmpdir(), "docflow-XXXXXX/s")) ? tmpdir() : "/tmp", "docflow-")
  )
  try {
    symlinkSync(path, join(folder, "s"))
    return connect(join(folder, "s"))
  } finally {
    rmSync(folder, { recursive: true })
  }
}
