/** Naming and writing files in the output folder. */
import type { Stats } from "node:fs"
import { lstat, readFile, rename, rm, writeFile } from "node:fs/promises"
import { dirname } from "node:path"
import { draftIn } from "./drafts.js"

const MAX_NAME_BYTES = 255

/** `<name>.png`, and then `<name> (2).png` and so on, each cut to what a file system takes. */
export const candidate = (name: string, number: number, extension: string): string => {
  const ending = `${number > 1 ? ` (${number})` : ""}.${extension}`
  const { read } = new TextEncoder().encodeInto(name, new Uint8Array(MAX_NAME_BYTES - ending.length))
  return name.slice(0, read) + ending
}

export const inspect = (path: string): Promise<Stats | undefined> =>
  lstat(path).catch((error: NodeJS.ErrnoException) =>
    error.code === "ENOENT" || error.code === "ENOTDIR" ? undefined : Promise.reject(error)
  )

export const holds = async (path: string, found: Stats | undefined, content: Buffer): Promise<boolean> =>
  found?.isFile() === true && found.size === content.length && content.equals(await readFile(path))

export const writeWhole = async (path: string, content: Uint8Array): Promise<void> => {
  const draft = draftIn(dirname(path))
  try {
    await writeFile(draft, content, { flag: "wx" })
    await rename(draft, path)
  } catch (error) {
    await rm(draft, { force: true })
    throw error
  }
}
