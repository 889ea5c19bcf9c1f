/** A file as an upload. */
import { createHash } from "node:crypto"
import { createReadStream } from "node:fs"
import { stat } from "node:fs/promises"
import { basename } from "node:path"
import * as Effect from "effect/Effect"
import * as Stream from "effect/Stream"
import { describe, reading, type Skipped, unreadable } from "./errors.js"

const CHUNK_BYTES = 256 * 1024

export interface FileUpload {
  readonly filename: string
  readonly bytes: number
  /** Opens the file only when it is run. */
  readonly content: Stream.Stream<Uint8Array, Skipped>
}

const chunksOf = (file: string, bytes: number, signal?: AbortSignal): AsyncIterable<Buffer> =>
  createReadStream(file, { highWaterMark: Math.min(bytes + 1, CHUNK_BYTES), signal })

export const uploadOf = Effect.fnUntraced(function* (file: string): Effect.fn.Return<FileUpload, Skipped> {
  const stats = yield* reading(file, () => stat(file))
  // Opening a pipe would wait for a writer, and a device may never end.
  if (!stats.isFile()) return yield* unreadable(file, "it is not a regular file")
  const content = Stream.suspend(() =>
    Stream.fromAsyncIterable(chunksOf(file, stats.size), (error) => unreadable(file, describe(error)))
  )
  return { filename: basename(file), bytes: stats.size, content }
})

export const digestOf = (file: string, bytes: number): Effect.Effect<string, Skipped> =>
  reading(file, async (signal) => {
    const hash = createHash("sha256")
    for await (const chunk of chunksOf(file, bytes, signal)) hash.update(chunk)
    return `sha256:${hash.digest("hex")}`
  })
