/** Says how much docflow keeps on disk, and how to get the space back. */
import { type Dirent, lstatSync, readdirSync } from "node:fs"
import { join } from "node:path"
import type { NodeDocflow } from "docflow/node"
import * as Option from "effect/Option"
import { size } from "../terminal/text.js"

/** A store of millions of files must not hold up the exit. */
const PATIENCE_MS = 2000

// Other workers may be adding and removing files meanwhile.
const entriesOf = Option.liftThrowable((folder: string): Array<Dirent> => readdirSync(folder, { withFileTypes: true }))
const bytesOf = Option.liftThrowable((file: string): number => lstatSync(file).size)

const measure = (...pending: Array<string>): string => {
  const deadline = performance.now() + PATIENCE_MS
  let bytes = 0
  for (let folder = pending.pop(); folder !== undefined; folder = pending.pop()) {
    if (performance.now() > deadline) return `over ${size(bytes)}`
    for (const entry of Option.getOrElse(entriesOf(folder), () => [])) {
      if (entry.isDirectory()) pending.push(join(folder, entry.name))
      else bytes += Option.getOrElse(bytesOf(join(folder, entry.name)), () => 0)
    }
  }
  return size(bytes)
}

const RECLAIM =
  'To reclaim it, run "docflow cleanup", with --keep-documents 30d to drop older documents too (--out keeps copies of the previews).'

export const footprint = ({ blobs, embedded, inBucket }: NodeDocflow.Folders): string => {
  if (inBucket) return `${blobs} holds the inputs and artifacts. ${RECLAIM}`
  if (embedded === undefined) return `${blobs} holds ${measure(blobs)}. ${RECLAIM}`
  const held = measure(embedded.database, blobs)
  return blobs === join(embedded.home, "blobs")
    ? `The home, ${embedded.home}, holds ${held}. ${RECLAIM}`
    : `${embedded.database} and ${blobs} hold ${held}. ${RECLAIM}`
}
