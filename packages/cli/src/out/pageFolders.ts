/** Puts a document's page previews into `<path with its extension>.pages`, a folder that it marks as that file's. */
import { mkdir, readdir, readFile, rm, rmdir, writeFile } from "node:fs/promises"
import { join } from "node:path"
import { sweepDrafts } from "./drafts.js"
import { candidate, holds, inspect, writeWhole } from "./files.js"

const MARKER = ".docflow-pages"
const PAGE_FILE = /^\d+\.(png|webp|jpg)$/

export interface Owner {
  /** The input's absolute path. */
  readonly source: string
  readonly digest: string
}

const markOf = ({ digest, source }: Owner): string => `${digest} ${source}`

/** The first such folder that is this source's or is free, and its mark if it has one. */
const seek = async (parent: string, name: string, { source }: Owner): Promise<{ path: string; mark?: string }> => {
  for (let number = 1; ; number++) {
    const path = join(parent, candidate(name, number, "pages"))
    const found = await inspect(path)
    if (found === undefined) return { path }
    if (!found.isDirectory()) continue
    // A run that was killed may have left it empty.
    if ((await readdir(path)).length === 0) return { path }
    const mark = (await inspect(join(path, MARKER)))?.isFile() ? await readFile(join(path, MARKER), "utf8") : ""
    if (mark.slice(mark.indexOf(" ") + 1) === source) return { path, mark }
  }
}

const removePages = async (folder: string, except: ReadonlySet<string>): Promise<void> => {
  await sweepDrafts(folder)
  for (const entry of await readdir(folder, { withFileTypes: true })) {
    if (entry.isFile() && PAGE_FILE.test(entry.name) && !except.has(entry.name)) await rm(join(folder, entry.name))
  }
}

/** Padded, so that the names sort in the pages' order. */
export const pageFile = (page: number, last: number, extension: string): string =>
  `${String(page).padStart(String(last).length, "0")}.${extension}`

/** Gives the folder, in which no pages are left but `files`. */
export const claimFolder = async (
  parent: string,
  name: string,
  owner: Owner,
  files: ReadonlyArray<string>
): Promise<string> => {
  const { mark, path } = await seek(parent, name, owner)
  await mkdir(path, { recursive: true })
  await removePages(path, new Set(mark === markOf(owner) ? files : []))
  await writeFile(join(path, MARKER), markOf(owner))
  return path
}

export const placePage = async (path: string, image: Buffer): Promise<void> => {
  if (!(await holds(path, await inspect(path), image))) await writeWhole(path, image)
}

/** Removes pages that an earlier run made of other bytes at this path. */
export const withdrawPages = async (parent: string, name: string, owner: Owner): Promise<void> => {
  const { mark, path } = await seek(parent, name, owner)
  if (mark === undefined || mark === markOf(owner)) return
  await removePages(path, new Set())
  if ((await readdir(path)).length > 1) return
  await rm(join(path, MARKER))
  await rmdir(path)
}
