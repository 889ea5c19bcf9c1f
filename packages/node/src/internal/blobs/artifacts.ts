/**
 * Artifacts: blobs with a lineage.
 *
 * An artifact is valid for a source if its lineage folder has a mark: an empty file named after that source
 * and the digest of its bytes. Marks are files, not appended lines, because NFS loses concurrent appends.
 * They name no inode or time, so a copy of the store is as valid as the original.
 */
import { rename, rm, stat, writeFile } from "node:fs/promises"
import { join } from "node:path"
import type { Blobs } from "docflow"
import {
  absent,
  fileMode,
  hardLink,
  makeFolder,
  measure,
  nameFor,
  namesIn,
  syncEntries,
  tolerate,
  untilSettled
} from "./disk.js"
import { type Entry, linkFirst } from "./entries.js"

/** A synced temporary file that is to become the artifact. */
export interface Candidate {
  readonly file: string
  readonly info: Blobs.BlobInfo
  readonly source: string
}

const markOf = (source: string, info: Blobs.BlobInfo): string => nameFor(`${source} ${info.digest}`)

const addMark = async (entry: Entry, mark: string): Promise<void> => {
  await makeFolder(entry.lineage)
  await writeFile(join(entry.lineage, mark), "", { flag: "a", mode: fileMode })
}

const syncArtifact = (entry: Entry, source: string, info: Blobs.BlobInfo): Promise<void> =>
  syncEntries(entry.root, entry.blob, join(entry.lineage, markOf(source, info)))

const inspect = async (entry: Entry, source: string): Promise<Blobs.BlobInfo | "missing" | "invalid"> => {
  const info = await measure(entry.blob)
  if (!info) return "missing"
  return (await tolerate(absent, stat(join(entry.lineage, markOf(source, info))))) ? info : "invalid"
}

export const findArtifact = async (entry: Entry, source: string): Promise<Blobs.BlobInfo | undefined> => {
  const found = await inspect(entry, source)
  if (typeof found === "string") return undefined
  await syncArtifact(entry, source, found)
  return found
}

// Replacing an invalid blob needs a compare-and-swap, which file systems lack, and a lock would let a frozen
// writer block the rest. So replacements are numbered. A writer claims a number by renaming a folder, holding the
// evidence and its successor, to `<aside>/<number>`. That fails once the number is taken, as the evidence stays
// there. Anyone may then move the successor into place, and that too can happen only once.
export const evidence = "invalid"
const successorPrefix = "next."

const lastReplacement = async (entry: Entry): Promise<number> =>
  Math.max(0, ...(await namesIn(entry.aside)).map(Number).filter(Number.isInteger))

const finishReplacement = async (entry: Entry, number: number): Promise<void> => {
  const folder = join(entry.aside, String(number))
  const successor = (await namesIn(folder)).find((name) => name.startsWith(successorPrefix))
  if (successor === undefined) return
  // Only a claim's winner is marked. A loser's mark could make the doomed blob valid just before it is displaced.
  await addMark(entry, successor.slice(successorPrefix.length))
  await tolerate(["ENOENT"], rename(join(folder, successor), entry.blob))
}

const claimReplacement = async (entry: Entry, number: number, candidate: Candidate): Promise<boolean> => {
  const claim = join(entry.aside, String(number))
  const draft = `${candidate.file}.claim`
  try {
    await makeFolder(draft)
    await hardLink(entry.blob, join(draft, evidence))
    await hardLink(candidate.file, join(draft, successorPrefix + markOf(candidate.source, candidate.info)))
    await rename(draft, claim)
  } catch (error) {
    await rm(draft, { recursive: true, force: true })
    // Platforms differ on the code for a taken name, so look at what is there.
    if ((await namesIn(claim)).length > 0) return false
    throw error
  }
  await syncEntries(entry.root, join(claim, evidence))
  return true
}

/** True if the candidate took the place of an invalid blob. */
const replaceInvalid = async (entry: Entry, candidate: Candidate): Promise<boolean> => {
  // Made before the verdict, so that a claim fails if the key is removed after it.
  await makeFolder(entry.aside)
  const last = await lastReplacement(entry)
  await finishReplacement(entry, last)
  if ((await inspect(entry, candidate.source)) !== "invalid") return false
  const won = await claimReplacement(entry, last + 1, candidate)
  if (won) await finishReplacement(entry, last + 1)
  return won
}

export const publishArtifact = async (entry: Entry, candidate: Candidate): Promise<Blobs.Published> => {
  const { file, info, source } = candidate
  let replaced = false
  const round = async (): Promise<Blobs.Published | undefined> => {
    const found = await inspect(entry, source)
    if (typeof found !== "string") return { ...found, created: replaced && found.digest === info.digest }
    if (found === "invalid") {
      replaced = await replaceInvalid(entry, candidate)
      return undefined
    }
    await addMark(entry, markOf(source, info))
    return (await linkFirst(entry, file)) ? { ...info, created: true } : undefined
  }
  // ENOENT is a removal of the key in mid-round.
  const published = await untilSettled(entry.blob, () => tolerate(["ENOENT"], round()))
  await syncArtifact(entry, source, published)
  return published
}
