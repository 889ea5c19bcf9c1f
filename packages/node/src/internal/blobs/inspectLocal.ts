/** Measures local files, reading each once for as long as it has not been written to. */
import { stat } from "node:fs/promises"
import { dirname } from "node:path"
import { Blobs } from "docflow"
import * as Effect from "effect/Effect"
import { stampOf } from "../stamp.js"
import { absent, measure, tolerate } from "./disk.js"

const REMEMBERED = 1024
/** A disk can also decay with no write, so nothing is trusted for long. */
const TRUSTED_MS = 10 * 60_000

interface Measured {
  readonly at: number
  readonly info: Promise<Blobs.BlobInfo | undefined>
}

/** By stamp, oldest first. If the file changes while it is read, its old stamp is never asked for again. */
const measured = new Map<string, Measured>()

const recall = async (path: string): Promise<Blobs.BlobInfo | undefined> => {
  const stats = await tolerate(absent, stat(path, { bigint: true }))
  const stamp = stats && stampOf(stats)
  if (stamp === undefined) return measure(path)
  const known = measured.get(stamp)
  if (known && Date.now() - known.at < TRUSTED_MS) return known.info
  const info = measure(path)
  measured.delete(stamp)
  measured.set(stamp, { at: Date.now(), info })
  const [oldest = ""] = measured.keys()
  if (measured.size > REMEMBERED) measured.delete(oldest)
  const forget = (): void => void measured.delete(stamp)
  info.then((found) => found ?? forget(), forget)
  return info
}

export const inspectLocal = (path: string): Effect.Effect<Blobs.BlobInfo, Blobs.BlobError> =>
  Effect.tryPromise({
    try: () => recall(path),
    catch: (error) =>
      new Blobs.BlobError({ reason: "blobs_unavailable", message: `Cannot read ${path}: ${(error as Error).message}` })
  }).pipe(Effect.flatMap((info) => (info ? Effect.succeed(info) : Blobs.missing(path, dirname(path)))))
