/** File system steps that the blob folder is built from. */
import { createHash, type Hash } from "node:crypto"
import { closeSync, fsync, open as openDescriptor } from "node:fs"
import { link, mkdir, open, opendir, readdir } from "node:fs/promises"
import { dirname, join } from "node:path"
import { setImmediate } from "node:timers/promises"
import type { Blobs } from "docflow"
import * as Predicate from "effect/Predicate"

// The umask decides about the group, so that several users can share a store. Others get nothing.
export const fileMode = 0o660
const folderMode = 0o770

export const chunkBytes = 256 * 1024

/** Error codes that mean there is no file at a path. */
export const absent: ReadonlyArray<string> = ["ENOENT", "ENOTDIR", "EISDIR"]

/** By shape: under Jest, the errors of Node's modules are not instances of the global `Error`. */
export const hasCode = (error: unknown, codes: ReadonlyArray<string>): boolean =>
  Predicate.hasProperty(error, "code") && codes.includes(String(error.code))

/** The step's result, or undefined if it fails with one of `codes`. */
export const tolerate = <A>(codes: ReadonlyArray<string>, step: Promise<A>): Promise<A | undefined> =>
  step.catch((error: unknown) => {
    if (hasCode(error, codes)) return undefined
    throw error
  })

/** Repeats a step that gives undefined when another process changed `path` under it. */
export const untilSettled = async <A>(path: string, step: () => Promise<A | undefined>): Promise<A> => {
  for (let round = 0; round < 32; round++) {
    const result = await step()
    if (result !== undefined) return result
  }
  throw new Error(`${path} keeps changing or is not a regular file. Check what else writes to this folder`)
}

export const makeFolder = (path: string): Promise<unknown> => mkdir(path, { recursive: true, mode: folderMode })

export const namesIn = async (folder: string): Promise<ReadonlyArray<string>> =>
  (await tolerate(absent, readdir(folder))) ?? []

/** The paths of the plain files below `folder`. It holds one open folder per level, and follows no link. */
export async function* filesBelow(
  folder: string,
  enters: (name: string) => boolean = () => true
): AsyncGenerator<string> {
  for await (const entry of (await tolerate(absent, opendir(folder))) ?? []) {
    if (!enters(entry.name)) continue
    const path = join(folder, entry.name)
    if (entry.isDirectory()) yield* filesBelow(path, enters)
    else if (entry.isFile()) yield path
  }
}

/** The folders that hold `path`, from the nearest up to `top`, or else to the file system's root. */
export const foldersAbove = (path: string, top?: string): ReadonlyArray<string> =>
  path === top || dirname(path) === path ? [] : [dirname(path), ...foldersAbove(dirname(path), top)]

/** The syncs that have been asked for and have not begun, by folder. */
const coming = new Map<string, Promise<void>>()

const syncSoon = async (path: string): Promise<void> => {
  await setImmediate()
  coming.delete(path)
  // A document takes about fifteen of these, and a FileHandle would double the cost of each.
  const descriptor = await new Promise<number>((resolve, reject) =>
    openDescriptor(path, "r", (error, opened) => (error ? reject(error) : resolve(opened)))
  )
  const failure = await new Promise((resolve) => fsync(descriptor, resolve))
  closeSync(descriptor)
  if (failure) throw failure
}

/**
 * Makes a folder's entries durable. Those who ask in one turn of the event loop share a sync. Windows and some network
 * file systems have no such call.
 */
export const syncFolder = async (path: string): Promise<void> => {
  if (process.platform === "win32") return
  const sync = coming.get(path) ?? tolerate([...absent, "EINVAL"], syncSoon(path))
  coming.set(path, sync)
  await sync
}

/** Makes the entries at `paths` durable. Every folder up to `root` is synced: whoever made it may have died before doing so. */
export const syncEntries = async (root: string, ...paths: ReadonlyArray<string>): Promise<void> => {
  await Promise.all([...new Set(paths.flatMap((path) => foldersAbove(path, root)))].map(syncFolder))
}

/** Gives a file a second name, unless the name is taken. */
export const hardLink = (from: string, to: string): Promise<boolean> =>
  link(from, to).then(
    () => true,
    (error: unknown) => {
      if (hasCode(error, ["EEXIST"])) return false
      // Windows reports a volume without links as EISDIR.
      if (!hasCode(error, ["EPERM", "ENOTSUP", "EOPNOTSUPP", "ENOSYS", "EISDIR"])) throw error
      throw new Error(
        `the file system refused a hard link (${(error as Error).message}). ` +
          "Keep blobs on one that has them, such as ext4, APFS, NTFS or NFS; FAT, exFAT and bucket mounts do not"
      )
    }
  )

export const digestOf = (hash: Hash): string => `sha256:${hash.digest("hex")}`

const measureFile = async (path: string): Promise<Blobs.BlobInfo> => {
  const file = await open(path, "r")
  try {
    const hash = createHash("sha256")
    const buffer = Buffer.allocUnsafe(chunkBytes)
    for (let bytes = 0; ;) {
      const { bytesRead } = await file.read(buffer, 0, chunkBytes, null)
      if (bytesRead === 0) return { digest: digestOf(hash), bytes }
      hash.update(buffer.subarray(0, bytesRead))
      bytes += bytesRead
    }
  } finally {
    await file.close()
  }
}

/** Reads and hashes a file, if there is one. */
export const measure = (path: string): Promise<Blobs.BlobInfo | undefined> => tolerate(absent, measureFile(path))

/** A fixed-length file name that stands for `text`. */
export const nameFor = (text: string): string => createHash("sha256").update(text).digest("hex").slice(0, 32)
