/** The `.tmp` folder, where files are written before they are published. */
import { randomUUID } from "node:crypto"
import { type FileHandle, lstat, open, readFile, readlink, rm, unlink } from "node:fs/promises"
import { hostname } from "node:os"
import { basename, join } from "node:path"
import { signal } from "../../converter/tree.js"
import { fileMode, foldersAbove, makeFolder, nameFor, namesIn, syncFolder, tolerate } from "./disk.js"

export interface TemporaryFile {
  readonly path: string
  readonly handle: FileHandle
}

export interface TemporaryFolder {
  readonly open: (key: string) => Promise<TemporaryFile>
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

/** A neighbour's file is abandoned once its process is gone; one from elsewhere, after a day without a write. */
const isAbandoned = async (path: string, ownSpace: string): Promise<boolean> => {
  const [, space, pid] = /^([0-9a-f]{32})\.(\d+)\./.exec(basename(path)) ?? []
  if (space === undefined) return false
  return space === ownSpace ? !signal(Number(pid), 0) : Date.now() - (await lstat(path)).mtimeMs > abandonedAfterMs
}

/** The sizes of the abandoned files in `folder`, which go unless this is a dry run. */
export const sweepAbandoned = async (folder: string, dryRun = false): Promise<ReadonlyArray<number>> => {
  const ownSpace = await processSpace()
  const sweepOne = async (name: string): Promise<ReadonlyArray<number>> => {
    const path = join(folder, name)
    if (!(await isAbandoned(path, ownSpace))) return []
    const { size } = await lstat(path)
    if (!dryRun) await rm(path, { recursive: true, force: true })
    return [size]
  }
  // A leftover that cannot be removed is no reason to refuse a write.
  return (await Promise.all((await namesIn(folder)).map((name) => sweepOne(name).catch(() => [])))).flat()
}

/** A temporary file's name ends in this, which tells the key that it is meant for. */
const labelOf = (key: string): string => `=${key.replaceAll("/", "+").slice(0, 140)}`

export const temporariesOf = (root: string): string => join(root, ".tmp")

/** Removes the unfinished writes to keys that begin with `start`. A writer that still lives then fails. */
export const removeTemporaries = async (root: string, start: string): Promise<void> => {
  const folder = temporariesOf(root)
  for (const name of await namesIn(folder)) {
    if (name.includes(labelOf(start))) await rm(join(folder, name), { recursive: true, force: true })
  }
}

/** Touches the disk only when the first file is opened. */
export const temporaryFolder = (root: string): TemporaryFolder => {
  const folder = temporariesOf(root)
  let prepared: { readonly at: number; readonly space: Promise<string> } | undefined

  const prepare = async (): Promise<string> => {
    await makeFolder(folder)
    // The store's own folder may be new. One above it that this user cannot read was not made by docflow.
    await Promise.all(foldersAbove(root).map((path) => tolerate(["EACCES", "EPERM", "EROFS"], syncFolder(path))))
    await sweepAbandoned(folder)
    return processSpace()
  }

  const create = async (key: string): Promise<TemporaryFile> => {
    if (!prepared || Date.now() - prepared.at > sweepEveryMs) prepared = { at: Date.now(), space: prepare() }
    try {
      const path = join(folder, `${await prepared.space}.${process.pid}.${randomUUID()}${labelOf(key)}`)
      return { path, handle: await open(path, "wx", fileMode) }
    } catch (error) {
      prepared = undefined
      throw error
    }
  }

  // The second try makes the folder again if somebody has deleted it.
  return { open: async (key) => (await tolerate(["ENOENT"], create(key))) ?? create(key) }
}

/** Never fails: the outcome of the write stands, and a later sweep takes what cannot be removed now. */
export const discard = async ({ path, handle }: TemporaryFile): Promise<void> => {
  await handle.close().catch(() => undefined)
  await unlink(path).catch(() => undefined)
}
