/** Reads objects. */
import { createHash } from "node:crypto"
import type { IncomingMessage } from "node:http"
import { GetObjectCommand, HeadObjectCommand } from "@aws-sdk/client-s3"
import { Blobs } from "docflow"
import * as Effect from "effect/Effect"
import type * as Scope from "effect/Scope"
import * as Stream from "effect/Stream"
import { digestOf } from "../blobs/disk.js"
import { type Bucket, failure, isAbsent, isPastTheEnd, requestUnless, SILENCE_MS } from "./bucket.js"

export interface Version {
  readonly etag: string
  readonly bytes: number
}

export interface Measured {
  readonly etag: string
  readonly metadata: Readonly<Record<string, string>>
  readonly info: Blobs.BlobInfo
}

interface Opened extends Omit<Measured, "info"> {
  readonly content: Stream.Stream<Uint8Array, Blobs.BlobError>
}

export const orMissing = <A, R>(
  { url }: Bucket,
  key: string,
  lookup: Effect.Effect<A | undefined, Blobs.BlobError, R>
): Effect.Effect<A, Blobs.BlobError, R> =>
  Effect.flatMap(lookup, (found) => (found === undefined ? Blobs.missing(key, url) : Effect.succeed(found)))

export const versionOf = (bucket: Bucket, key: string): Effect.Effect<Version, Blobs.BlobError> => {
  const head = requestUnless(bucket, isAbsent, (options) =>
    bucket.client.send(new HeadObjectCommand(bucket.at(key)), options)
  )
  return Effect.map(orMissing(bucket, key, head), ({ ContentLength = 0, ETag = "" }) => ({
    etag: ETag,
    bytes: ContentLength
  }))
}

const open = Effect.fnUntraced(function* (
  bucket: Bucket,
  key: string,
  range?: Blobs.Range
): Effect.fn.Return<Opened | undefined, Blobs.BlobError, Scope.Scope> {
  const command = new GetObjectCommand({ ...bucket.at(key), Range: range && `bytes=${range.start}-${range.end}` })
  // Aborting drops the connection of a body that was not read to its end.
  const { signal: abortSignal } = yield* Effect.acquireRelease(
    Effect.sync(() => new AbortController()),
    (controller) => Effect.sync(() => controller.abort())
  )
  const reply = yield* requestUnless(bucket, isAbsent, () =>
    bucket.client.send(command, { abortSignal }).catch((error) => (isPastTheEnd(error) ? null : Promise.reject(error)))
  )
  // SeaweedFS answers for a folder as for an empty object, but with no tag.
  if (reply === undefined || reply?.ETag === '""') return undefined
  if (reply === null) return { etag: "", metadata: {}, content: Stream.empty }
  const body = reply.Body as IncomingMessage
  // The client's own timeout ends with the headers.
  if (!body.complete) body.setTimeout(SILENCE_MS, () => body.destroy(new Error("the download stalled")))
  // Closing the iterator would wait for a read in progress, so that is left to the abort.
  const chunks: AsyncIterator<Uint8Array> = body[Symbol.asyncIterator]()
  const unclosed = { [Symbol.asyncIterator]: () => ({ next: () => chunks.next() }) }
  const content = Stream.fromAsyncIterable(unclosed, (error) => failure(bucket, error))
  return { etag: reply.ETag ?? "", metadata: reply.Metadata ?? {}, content }
})

export const read = (bucket: Bucket, key: string, range?: Blobs.Range): Stream.Stream<Uint8Array, Blobs.BlobError> =>
  // A server answers an empty range with the whole object.
  range && range.end < range.start
    ? Stream.drain(versionOf(bucket, key))
    : Stream.unwrapScoped(Effect.map(orMissing(bucket, key, open(bucket, key, range)), ({ content }) => content))

/** Runs `content` into `write`, and hashes it on the way. */
export const drain = <E, R>(
  content: Stream.Stream<Uint8Array, E, R>,
  write: (chunk: Uint8Array) => Effect.Effect<unknown, Blobs.BlobError> = () => Effect.void
): Effect.Effect<Blobs.BlobInfo, E | Blobs.BlobError, R> =>
  Effect.suspend(() => {
    const hash = createHash("sha256")
    let bytes = 0
    const take = (chunk: Uint8Array): Effect.Effect<unknown, Blobs.BlobError> => {
      hash.update(chunk)
      bytes += chunk.length
      return write(chunk)
    }
    return Effect.map(Stream.runForEach(content, take), () => ({ digest: digestOf(hash), bytes }))
  })

/** Reads and hashes an object, if there is one. */
export const measure = (bucket: Bucket, key: string): Effect.Effect<Measured | undefined, Blobs.BlobError> =>
  Effect.scoped(
    Effect.flatMap(open(bucket, key), (opened) =>
      opened
        ? Effect.map(drain(opened.content), (info) => ({ etag: opened.etag, metadata: opened.metadata, info }))
        : Effect.succeed(undefined)
    )
  )
