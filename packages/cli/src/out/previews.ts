/** Puts previews into the output folder. Nothing is written outside it, or over a file that is another's. */

import { mkdir, rm } from "node:fs/promises"
import { dirname, join, relative, resolve, sep } from "node:path"
import { Previews as Kinds } from "docflow"
import type { Root } from "../intake/walk.js"
import { sweepDrafts } from "./drafts.js"
import { candidate, holds, inspect, writeWhole } from "./files.js"
import { INDEX, type IndexFile } from "./indexFile.js"
import { claimFolder, type Owner, withdrawPages } from "./pageFolders.js"

const segmentsOf = (path: string): Array<string> => resolve(path).split(sep).filter(Boolean)

/** The segments of the deepest folder that holds all the inputs. Below it, no two of them have the same path. */
export const commonFolder = (roots: ReadonlyArray<Root>): Array<string> =>
  roots
    .map(({ isFolder, path }) => segmentsOf(isFolder ? path : dirname(path)))
    .reduce((common, next) => {
      const parting = common.findIndex((segment, index) => segment !== next[index])
      return parting === -1 ? common : common.slice(0, parting)
    })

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

/** Calls must not overlap. */
export interface Previews {
  /** Gives the preview's path within the folder, with forward slashes. */
  readonly place: (source: string, image: Buffer, extension: string) => Promise<string>
  /** Removes what an earlier run made of other bytes at this path. */
  readonly withdraw: (source: string) => Promise<undefined>
  /** Gives the folder for these files, a page each. */
  readonly pageFolder: (owner: Owner, files: ReadonlyArray<string>) => Promise<string>
  readonly withdrawPages: (owner: Owner) => Promise<void>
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

  const withdraw = async (source: string, kept?: string): Promise<undefined> => {
    const { folders, name } = mirrored(source)
    for (const extension of Object.values(Kinds.EXTENSIONS).filter((each) => each !== kept)) {
      const file = candidate(name, 1, extension)
      if (index.holder([...folders, file].join("/"), source) !== "same") continue
      const path = join(await makeFolders(out, folders), file)
      if (index.holder(within(path), source) === "same") await rm(path, { force: true })
    }
  }

  return {
    place: async (source, image, extension) => {
      const { folders, name } = mirrored(source)
      const folder = await makeFolders(out, folders)
      if (!swept.has(folder)) await sweepDrafts(folder)
      swept.add(folder)
      // The index lists one preview for a file, so one in another format would be left unlisted.
      await withdraw(source, extension)
      for (let number = 1; ; number++) {
        const path = join(folder, candidate(name, number, extension))
        const holder = index.holder(within(path), source)
        const found = await inspect(path)
        if (holder === "other" || (found && !found.isFile())) continue
        // A run that was killed leaves previews that no index lists.
        if (await holds(path, found, image)) return within(path)
        if (found && holder === "none") continue
        await writeWhole(path, image)
        return within(path)
      }
    },
    withdraw: (source) => withdraw(source),
    pageFolder: async (owner, files) => {
      const { folders, name } = mirrored(owner.source)
      return claimFolder(await makeFolders(out, folders), name, owner, files)
    },
    withdrawPages: async (owner) => {
      const { folders, name } = mirrored(owner.source)
      if (await inspect(join(out, ...folders))) await withdrawPages(await makeFolders(out, folders), name, owner)
    }
  }
}
