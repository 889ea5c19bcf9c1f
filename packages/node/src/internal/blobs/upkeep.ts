/** Work on many keys at once: listing them, removing a prefix, and reclaiming leftovers. */
import { lstat, rm } from "node:fs/promises"
import { basename, dirname, join, relative, resolve, sep } from "node:path"
import { Blobs } from "docflow"
import { evidence } from "./artifacts.js"
import { absent, filesBelow, makeFolder, syncEntries, tolerate } from "./disk.js"
import { asideOf, entryOf, prune, remove } from "./entries.js"
import { removeTemporaries, sweepAbandoned, temporariesOf } from "./temporary.js"

export async function* list(root: string, start: string): AsyncGenerator<Blobs.Listed> {
  for await (const path of filesBelow(join(root, start), Blobs.isKey)) {
    const stats = await tolerate(absent, lstat(path))
    const key = relative(root, path).replaceAll(sep, "/")
    if (stats) yield { key, bytes: stats.size, modifiedAt: Math.floor(stats.mtimeMs) }
  }
}

export const removeAll = async (root: string, start: string): Promise<void> => {
  await removeTemporaries(root, start)
  // One by one first, since only a key leads to its lineage.
  for await (const { key } of list(root, start)) await remove(entryOf(root, key))
  for (const folder of [resolve(asideOf(root), start), resolve(root, start)]) {
    if ((await tolerate(absent, lstat(folder)))?.isDirectory()) await rm(folder, { recursive: true, force: true })
    await prune(root, folder)
    await syncEntries(root, folder)
  }
}

export const sweep = async (root: string, { before, dryRun }: Blobs.SweepOptions): Promise<Blobs.Swept> => {
  const sizes = [...(await sweepAbandoned(temporariesOf(root), dryRun))]
  for await (const path of filesBelow(asideOf(root))) {
    if (basename(path) !== evidence) continue
    const [claim, copy] = (await tolerate(absent, Promise.all([lstat(dirname(path)), lstat(path)]))) ?? []
    if (!claim || !copy || claim.mtimeMs >= before) continue
    sizes.push(copy.size)
    if (dryRun) continue
    // A replacement's number stays taken only while its folder holds something.
    await makeFolder(join(dirname(path), "swept"))
    await rm(path, { force: true })
  }
  return Blobs.sweptOf(sizes)
}
