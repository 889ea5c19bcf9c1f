/** A file as an upload. */
import { createHash } from "node:crypto"
import { createReadStream } from "node:fs"
import { readFile, stat } from "node:fs/promises"
import { basename } from "node:path"
import * as Effect from "effect/Effect"
import * as Stream from "effect/Stream"
import { describe, reading, type Skipped, unreadable } from "./errors.js"

const CHUNK_BYTES = 256 * 1024
/** A file up to this size is read once and whole, since running a stream costs more than reading it. */
const WHOLE_BYTES = 2 ** 20

export interface FileUpload {
  readonly filename: string
  readonly bytes: number
  /** A stream opens the file only when it is run. */
  readonly content: Uint8Array | Stream.Stream<Uint8Array, Skipped>
}

const chunksOf = (file: string, signal?: AbortSignal): AsyncIterable<Buffer> =>
  createReadStream(file, { highWaterMark: CHUNK_BYTES, signal })

export const uploadOf = Effect.fnUntraced(function* (file: string): Effect.fn.Return<FileUpload, Skipped> {
  const stats = yield* reading(file, () => stat(file))
  // Opening a pipe would wait for a writer, and a device may never end.
  if (!stats.isFile()) return yield* unreadable(file, "it is not a regular file")
  const content =
    stats.size <= WHOLE_BYTES
      ? yield* reading(file, () => readFile(file))
      : Stream.suspend(() => Stream.fromAsyncIterable(chunksOf(file), (error) => unreadable(file, describe(error))))
  return { filename: basename(file), bytes: stats.size, content }
})

export const digestOf = (file: string, { content }: FileUpload): Effect.Effect<string, Skipped> => {
  const digest = async (chunks: AsyncIterable<Uint8Array> | Iterable<Uint8Array>): Promise<string> => {
    const hash = createHash("sha256")
    for await (const chunk of chunks) hash.update(chunk)
    return `sha256:${hash.digest("hex")}`
  }
  return content instanceof Uint8Array
    ? reading(file, () => digest([content]))
    : reading(file, (signal) => digest(chunksOf(file, signal)))
}
