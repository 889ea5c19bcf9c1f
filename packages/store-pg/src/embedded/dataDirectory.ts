/** Creates the data directory, whole or not at all, and checks one that exists. */
import { existsSync } from "node:fs"
import { mkdir, open, readFile, rename, rm, writeFile } from "node:fs/promises"
import { join, resolve } from "node:path"
import { gunzipSync } from "node:zlib"
import { files, isWindows } from "./address.js"
import { stringAt } from "./protocol.js"

/** The major version inside the pinned PGlite. */
const postgresVersion = "19"

export const versionFile: string = join(files.data, "PG_VERSION")

const sync = async (path: string, flags: string): Promise<void> => {
  const handle = await open(path, flags)
  await handle.sync().finally(() => handle.close())
}

/** Windows cannot sync a folder, and journals its entries by itself. */
const syncFolder = async (path: string): Promise<void> => (isWindows ? undefined : sync(path, "r"))

/** Reads the build's own tarball: short names, and each folder before what it holds. */
const unpack = async (tar: Buffer, target: string): Promise<void> => {
  const block = 512
  const folders = [target]
  const contents = new Map<string, Buffer>()
  for (let header = 0; tar[header];) {
    const path = join(target, stringAt(tar, header))
    const isFolder = tar.toString("ascii", header + 156, header + 157) === "5"
    const size = Number.parseInt(tar.toString("ascii", header + 124, header + 136), 8)
    if (isFolder) folders.push(path)
    else contents.set(path, tar.subarray(header + block, header + block + size))
    header += block + Math.ceil(size / block) * block
  }
  for (const folder of folders) await mkdir(folder)
  // A few at a time: the disk can sync them together, and few descriptors are open.
  const remaining = contents.entries()
  const writeRemaining = async (): Promise<void> => {
    for (const [path, content] of remaining) await writeFile(path, content).then(() => sync(path, "r+"))
  }
  await Promise.all(Array.from({ length: 8 }, writeRemaining))
  await Promise.all(folders.map(syncFolder))
}

const create = async (template: URL): Promise<void> => {
  await rm(files.unfinishedData, { recursive: true, force: true })
  await unpack(gunzipSync(await readFile(template)), files.unfinishedData)
  await rename(files.unfinishedData, files.data)
  await syncFolder(".")
  // The directory itself may be new. A parent that may not be read cannot be synced.
  await syncFolder("..").catch((error: NodeJS.ErrnoException) => {
    if (error.code !== "EACCES") throw error
  })
}

export const foreignData = (writer: string): Error =>
  new Error(
    `its data was written by ${writer}. ` +
      'Run "docflow move" with the docflow that wrote it: every later one can open what is on a Postgres server.'
  )

export const prepareDataDirectory = async (template: URL): Promise<void> => {
  if (!existsSync(files.data)) await create(template)
  if (!existsSync(versionFile)) throw new Error(`${resolve(files.data)} exists but holds no Postgres database`)
  const found = (await readFile(versionFile, "utf8")).trim()
  if (found !== postgresVersion) {
    throw foreignData(`Postgres ${found}, and this docflow embeds Postgres ${postgresVersion}`)
  }
}
