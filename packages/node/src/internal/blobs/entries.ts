/** Where a key's files are, and how they come and go. */
import { rm, rmdir, unlink } from "node:fs/promises"
import { dirname, join } from "node:path"
import { Blobs } from "docflow"
import {
  absent,
  foldersAbove,
  hardLink,
  makeFolder,
  measure,
  nameFor,
  syncEntries,
  tolerate,
  untilSettled
} from "./disk.js"

export interface Entry {
  readonly root: string
  readonly key: string
  readonly blob: string
  readonly lineage: string
  readonly aside: string
}

export const asideOf = (root: string): string => join(root, ".aside")

export const entryOf = (root: string, key: string): Entry => {
  const name = nameFor(Blobs.checkKey(key))
  // In the key's own folder, so that removing a prefix finds the copies even if their blob is gone.
  const aside = join(asideOf(root), dirname(key), `.${name}`)
  return { root, key, blob: join(root, key), lineage: join(root, ".lineage", name), aside }
}

/** Links a synced file into place. False if the place is taken, or a removal took the folder in between. */
export const linkFirst = async (entry: Entry, file: string): Promise<boolean> => {
  const linking = makeFolder(dirname(entry.blob)).then(() => hardLink(file, entry.blob))
  return (await tolerate(["ENOENT"], linking)) ?? false
}

/** Publishes a synced file, or reports the blob that got there first. */
export const publish = async (entry: Entry, file: string, info: Blobs.BlobInfo): Promise<Blobs.Published> => {
  const published = await untilSettled(entry.blob, async () => {
    if (await linkFirst(entry, file)) return { ...info, created: true }
    const winner = await measure(entry.blob)
    return winner && { ...winner, created: false }
  })
  await syncEntries(entry.root, entry.blob)
  return published
}

/** Removes the emptied folders above `path`, except the root and those directly in it, which every writer shares. */
export const prune = async (root: string, path: string): Promise<void> => {
  for (const folder of foldersAbove(path, root).slice(0, -2)) {
    await tolerate([...absent, "ENOTEMPTY", "EEXIST", "EBUSY"], rmdir(folder))
  }
}

export const remove = async ({ root, blob, lineage, aside }: Entry): Promise<void> => {
  // A replacement waiting in `aside` could bring the blob back, so it goes first.
  await rm(aside, { recursive: true, force: true })
  await tolerate(absent, unlink(blob))
  await rm(lineage, { recursive: true, force: true })
  await prune(root, blob)
  await prune(root, aside)
  await syncEntries(root, blob, lineage, aside)
}
