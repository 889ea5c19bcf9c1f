/** Each child's private temporary folder. Its name says who owns it, so that a later process can clear it away. */
import { createHash } from "node:crypto"
import { mkdtempSync } from "node:fs"
import { readdir, rm } from "node:fs/promises"
import { hostname, tmpdir } from "node:os"
import { join, resolve } from "node:path"
import { socketsOf } from "./office/socket.js"
import { signal, WHOLE_FOLDER } from "./tree.js"

const hostPrefix = (): string => `docflow-scratch-${createHash("sha256").update(hostname()).digest("hex").slice(0, 8)}-`

// A restarted container gives its worker the same pid again, so the start time is part of the name.
const ownPrefix = (): string => `${hostPrefix()}${process.pid}-${Math.round(performance.timeOrigin).toString(36)}-`

export const makeScratch = (): string => mkdtempSync(resolve(tmpdir(), ownPrefix()))

/** Never fails: a folder that will not go is left for a later sweep. */
export const removeScratch = async (folder: string): Promise<void> => {
  for (const path of [...socketsOf(folder), folder]) await rm(path, WHOLE_FOLDER).catch(() => {})
}

/** Removes what is left when a worker and its children die at once, as in a power cut. */
export const sweepScratch = async (): Promise<void> => {
  const [host, own] = [hostPrefix(), ownPrefix()]
  const isAbandoned = (name: string): boolean => {
    if (!name.startsWith(host) || name.startsWith(own)) return false
    const owner = Number.parseInt(name.slice(host.length), 10)
    return owner === process.pid || !signal(owner, 0)
  }
  const names = await readdir(tmpdir()).catch(() => [])
  await Promise.all(names.filter(isAbandoned).map((name) => removeScratch(join(tmpdir(), name))))
}
