/** Writes objects, always on a condition that the server checks. */
import { createHash, randomUUID } from "node:crypto"
import { PassThrough } from "node:stream"
import { CopyObjectCommand, PutObjectCommand, type PutObjectCommandInput } from "@aws-sdk/client-s3"
import { Upload } from "@aws-sdk/lib-storage"
import type { Blobs } from "docflow"
import * as Effect from "effect/Effect"
import type * as Stream from "effect/Stream"
import { digestOf } from "../blobs/disk.js"
import { type Bucket, failure, isOutrun, request, requestUnless } from "./bucket.js"
import { drain, type Measured, measure } from "./reading.js"
import { asideOf, removeObject } from "./upkeep.js"

/** S3 takes 10,000 parts, so a blob can have 78 GiB. */
const PART_BYTES = 8 * 2 ** 20
const PARTS_AT_ONCE = 2
const MAX_ROUNDS = 32

const unsettled = (bucket: Bucket, key: string): Blobs.BlobError =>
  failure(bucket, new Error(`other writers keep changing ${key}`))

/** Starts an upload of what is written to `body`. If `body` is destroyed, it ends by removing its parts. */
const startUpload = ({ at, client }: Bucket, key: string): { body: PassThrough; created: Promise<boolean> } => {
  const body = new PassThrough()
  const params = { ...at(key), Body: body, IfNoneMatch: "*" }
  const created = new Upload({ client, params, partSize: PART_BYTES, queueSize: PARTS_AT_ONCE }).done().then(
    () => true,
    (error) => (isOutrun(error) ? false : Promise.reject(error))
  )
  created.catch(() => body.destroy())
  return { body, created }
}

export const put = Effect.fnUntraced(function* <E, R>(
  bucket: Bucket,
  key: string,
  content: Stream.Stream<Uint8Array, E, R>
): Effect.fn.Return<Blobs.Published, E | Blobs.BlobError, R> {
  const published = yield* Effect.acquireUseRelease(
    Effect.sync(() => startUpload(bucket, key)),
    Effect.fnUntraced(function* ({ body, created }) {
      const outcome = request(bucket, () => created)
      const write = (chunk: Uint8Array): Effect.Effect<unknown, Blobs.BlobError> =>
        Effect.async((resume) => {
          const proceed = (): void => {
            body.off("close", proceed)
            resume(body.destroyed ? outcome : Effect.void)
          }
          // A copy, since the producer may use its buffer again.
          body.once("close", proceed).write(Buffer.from(chunk), proceed)
        })
      const info = yield* drain(content, write)
      body.end()
      return { ...info, created: yield* outcome }
    }),
    // Waits, or the blob could appear after the caller has moved on.
    ({ body, created }) => Effect.promise(() => Promise.allSettled([body.destroy(), created]))
  )
  if (published.created) return published
  const winner = yield* measure(bucket, key)
  return winner ? { ...winner.info, created: false } : yield* unsettled(bucket, key)
})

/** False if the condition in `input` did not hold. Uninterruptible, or the object could appear after the caller has moved on. */
const putIf = (
  bucket: Bucket,
  name: string,
  input: Omit<PutObjectCommandInput, "Bucket" | "Key">
): Effect.Effect<boolean, Blobs.BlobError> =>
  requestUnless(bucket, isOutrun, () =>
    bucket.client.send(new PutObjectCommand({ ...bucket.at(name), ...input }))
  ).pipe(
    Effect.map((reply) => reply !== undefined),
    Effect.uninterruptible
  )

/** An artifact's lineage is in its object's metadata, so the two appear together. */
export const isArtifactOf = (source: string, { info, metadata }: Measured): boolean =>
  metadata.source === source && metadata.digest === info.digest

/** Each rival sets its own copy aside, and those who lose take theirs away again. */
const replace = Effect.fnUntraced(function* (
  bucket: Bucket,
  key: string,
  etag: string,
  write: Effect.Effect<boolean, Blobs.BlobError>
): Effect.fn.Return<boolean, Blobs.BlobError> {
  const [aside, { Bucket, Key }] = [asideOf(key) + randomUUID(), bucket.at(key)]
  const copy = new CopyObjectCommand({ ...bucket.at(aside), CopySource: `${Bucket}/${Key}`, CopySourceIfMatch: etag })
  if (!(yield* requestUnless(bucket, isOutrun, () => bucket.client.send(copy)))) return false
  const won = yield* write
  if (!won) yield* removeObject(bucket, aside)
  return won
}, Effect.uninterruptible)

export const putArtifact = Effect.fnUntraced(function* (
  bucket: Bucket,
  key: string,
  content: Uint8Array,
  source: string
): Effect.fn.Return<Blobs.Published, Blobs.BlobError> {
  const digest = digestOf(createHash("sha256").update(content))
  const object = { Body: content, Metadata: { source, digest } }
  let invalid: Measured | undefined
  for (let round = 0; round < MAX_ROUNDS; round++) {
    const created = yield* invalid
      ? replace(bucket, key, invalid.etag, putIf(bucket, key, { ...object, IfMatch: invalid.etag }))
      : putIf(bucket, key, { ...object, IfNoneMatch: "*" })
    if (created) return { digest, bytes: content.length, created }
    const found = yield* measure(bucket, key)
    if (found && isArtifactOf(source, found)) return { ...found.info, created }
    invalid = found
  }
  return yield* unsettled(bucket, key)
})
