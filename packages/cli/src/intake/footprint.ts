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

export const footprint = ({ blobs, embedded, inBucket }: NodeDocflow.Folders): string => {
  const loss = "which forgets every document (--out keeps copies of the previews)"
  if (inBucket) {
    const database = embedded
      ? `delete ${embedded.database} (${measure(embedded.database)})`
      : "drop the database's schema"
    return `The blobs are in ${blobs}. To reclaim the space, empty that and ${database}, ${loss}.`
  }
  if (embedded === undefined) {
    return `${blobs} holds ${measure(blobs)}. To reclaim it, delete it and drop the database's schema, ${loss}.`
  }
  const held = measure(embedded.database, blobs)
  return blobs === join(embedded.home, "blobs")
    ? `The home, ${embedded.home}, holds ${held}. To reclaim it, delete its database and blobs folders, ${loss}.`
    : `${embedded.database} and ${blobs} hold ${held}. To reclaim it, delete both, ${loss}.`
}
