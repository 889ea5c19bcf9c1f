/** The `.tmp` folder, where files are written before they are published. */
import { randomUUID } from "node:crypto"
import { type FileHandle, lstat, open, readdir, readFile, readlink, rm, unlink } from "node:fs/promises"
import { hostname } from "node:os"
import { join } from "node:path"
import { fileMode, foldersAbove, hasCode, makeFolder, nameFor, syncFolder, tolerate } from "./disk.js"

export interface TemporaryFile {
  readonly path: string
  readonly handle: FileHandle
}

export interface TemporaryFolder {
  readonly open: () => Promise<TemporaryFile>
}

const sweepEveryMs = 60 * 60 * 1000
const abandonedAfterMs = 24 * 60 * 60 * 1000

/** Names the set of processes among which a process id means the same thing. */
const processSpace = async (): Promise<string> => {
  if (process.platform !== "linux") return nameFor(hostname())
  // Containers may share a host name. Without /proc, no other process can be assumed to be a neighbour.
  return Promise.all([readFile("/proc/sys/kernel/random/boot_id", "utf8"), readlink("/proc/self/ns/pid")]).then(
    (parts) => nameFor([hostname(), ...parts].join()),
    () => nameFor(randomUUID())
  )
}

const isRunning = (pid: number): boolean => {
  try {
    return process.kill(pid, 0)
  } catch (error) {
    return !hasCode(error, ["ESRCH"])
  }
}

/** A neighbour's file is abandoned once its process is gone; one from elsewhere, after a day without a write. */
const sweep = async (folder: string, ownSpace: string): Promise<void> => {
  const sweepOne = async (name: string): Promise<void> => {
    const [, space, pid] = /^([0-9a-f]{32})\.(\d+)\./.exec(name) ?? []
    if (space === undefined) return
    const path = join(folder, name)
    const abandoned =
      space === ownSpace ? !isRunning(Number(pid)) : Date.now() - (await lstat(path)).mtimeMs > abandonedAfterMs
    if (abandoned) await rm(path, { recursive: true, force: true })
  }
  // A leftover that cannot be removed is no reason to refuse a write.
  await Promise.allSettled((await readdir(folder)).map(sweepOne))
}

/** Touches the disk only when the first file is opened. */
export const temporaryFolder = (root: string): TemporaryFolder => {
  const folder = join(root, ".tmp")
  let prepared: { readonly at: number; readonly space: Promise<string> } | undefined

  const prepare = async (): Promise<string> => {
    await makeFolder(folder)
    // The store's own folder may be new. One above it that this user cannot read was not made by docflow.
    await Promise.all(foldersAbove(root).map((path) => tolerate(["EACCES", "EPERM", "EROFS"], syncFolder(path))))
    const space = await processSpace()
    await sweep(folder, space)
    return space
  }

  const create = async (): Promise<TemporaryFile> => {
    if (!prepared || Date.now() - prepared.at > sweepEveryMs) prepared = { at: Date.now(), space: prepare() }
    try {
      const path = join(folder, `${await prepared.space}.${process.pid}.${randomUUID()}`)
      return { path, handle: await open(path, "wx", fileMode) }
    } catch (error) {
      prepared = undefined
      throw error
    }
  }

  // The second try makes the folder again if somebody has deleted it.
  return { open: async () => (await tolerate(["ENOENT"], create())) ?? create() }
}

/** Never fails: the outcome of the write stands, and a later sweep takes what cannot be removed now. */
export const discard = async ({ path, handle }: TemporaryFile): Promise<void> => {
  await handle.close().catch(() => undefined)
  await unlink(path).catch(() => undefined)
}
