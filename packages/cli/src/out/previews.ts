/** Puts previews into the output folder. Nothing is written outside it, or over a file that is another's. */
import type { Stats } from "node:fs"
import { lstat, mkdir, readFile, rename, rm, writeFile } from "node:fs/promises"
import { dirname, join, relative, resolve, sep } from "node:path"
import type { Root } from "../intake/walk.js"
import { draftIn, sweepDrafts } from "./drafts.js"
import { INDEX, type IndexFile } from "./indexFile.js"

const MAX_NAME_BYTES = 255

const segmentsOf = (path: string): Array<string> => resolve(path).split(sep).filter(Boolean)

/** The segments of the deepest folder that holds all the inputs. Below it, no two of them have the same path. */
export const commonFolder = (roots: ReadonlyArray<Root>): Array<string> =>
  roots
    .map(({ isFolder, path }) => segmentsOf(isFolder ? path : dirname(path)))
    .reduce((common, next) => {
      const parting = common.findIndex((segment, index) => segment !== next[index])
      return parting === -1 ? common : common.slice(0, parting)
    })

/** `<name>.png`, and then `<name> (2).png` and so on, each cut to what a file system takes. */
const candidate = (name: string, number: number): string => {
  const ending = `${number > 1 ? ` (${number})` : ""}.png`
  const { read } = new TextEncoder().encodeInto(name, new Uint8Array(MAX_NAME_BYTES - ending.length))
  return name.slice(0, read) + ending
}

const inspect = (path: string): Promise<Stats | undefined> =>
  lstat(path).catch((error: NodeJS.ErrnoException) => (error.code === "ENOENT" ? undefined : Promise.reject(error)))

/** Makes each folder on the way. A name that a file or a link has taken gives way to `<name> (2)`. */
const makeFolders = async (out: string, names: ReadonlyArray<string>): Promise<string> => {
  let folder = out
  for (const name of names) {
    for (let number = 1; ; number++) {
      const path = join(folder, number > 1 ? `${name} (${number})` : name)
      const found = await inspect(path)
      if (path === join(out, INDEX) || (found && !found.isDirectory())) continue
      if (!found) await mkdir(path, { recursive: true })
      folder = path
      break
    }
  }
  return folder
}

const writeWhole = async (path: string, content: Uint8Array): Promise<void> => {
  const draft = draftIn(dirname(path))
  try {
    await writeFile(draft, content, { flag: "wx" })
    await rename(draft, path)
  } catch (error) {
    await rm(draft, { force: true })
    throw error
  }
}

/** Calls must not overlap. */
export interface Previews {
  /** Gives the preview's path within the folder, with forward slashes. */
  readonly place: (source: string, png: Buffer) => Promise<string>
  /** Removes what an earlier run made of other bytes at this path. */
  readonly withdraw: (source: string) => Promise<undefined>
}

export const makePreviews = (out: string, base: ReadonlyArray<string>, index: IndexFile): Previews => {
  const mirrored = (source: string): { readonly folders: Array<string>; readonly name: string } => {
    // Inputs on two Windows drives have no folder in common, and a drive's colon cannot be in a name.
    const names = segmentsOf(source)
      .slice(base.length)
      .map((name) => (sep === "/" ? name : name.replace(":", "")))
    return { folders: names.slice(0, -1), name: names.at(-1) ?? "" }
  }
  const within = (path: string): string => relative(out, path).replaceAll(sep, "/")
  // The index has swept the top folder, and has its own draft there.
  const swept = new Set([out])

  return {
    place: async (source, png) => {
      const { folders, name } = mirrored(source)
      const folder = await makeFolders(out, folders)
      if (!swept.has(folder)) await sweepDrafts(folder)
      swept.add(folder)
      for (let number = 1; ; number++) {
        const path = join(folder, candidate(name, number))
        const holder = index.holder(within(path), source)
        const found = await inspect(path)
        if (holder === "other" || (found && !found.isFile())) continue
        // A run that was killed leaves previews that no index lists.
        if (found?.size === png.length && png.equals(await readFile(path))) return within(path)
        if (found && holder === "none") continue
        await writeWhole(path, png)
        return within(path)
      }
    },
    withdraw: async (source) => {
      const { folders, name } = mirrored(source)
      if (index.holder([...folders, candidate(name, 1)].join("/"), source) !== "same") return
      const path = join(await makeFolders(out, folders), candidate(name, 1))
      if (index.holder(within(path), source) === "same") await rm(path, { force: true })
    }
  }
}
