/** Listing, removing, and reclaiming leftovers. */
import {
  AbortMultipartUploadCommand,
  DeleteObjectCommand,
  ListMultipartUploadsCommand,
  type ListMultipartUploadsCommandOutput,
  ListObjectsV2Command,
  type ListObjectsV2CommandOutput,
  ListPartsCommand,
  type ListPartsCommandOutput,
  type MultipartUpload,
  type Part
} from "@aws-sdk/client-s3"
import { Blobs } from "docflow"
import * as Chunk from "effect/Chunk"
import * as Clock from "effect/Clock"
import * as Effect from "effect/Effect"
import * as Option from "effect/Option"
import * as Stream from "effect/Stream"
import { type Bucket, isAbsent, request, requestUnless } from "./bucket.js"

const ASIDE = ".aside/"
const REMOVALS_AT_ONCE = 16
const ABANDONED_AFTER_MS = 24 * 60 * 60 * 1000

/** What the names of a key's set-aside copies begin with. No key holds a tilde. */
export const asideOf = (key: string): string => `${ASIDE}${key}~`

const paged = <Page extends { readonly IsTruncated?: boolean | undefined }, A>(
  pageAfter: (last: Page | undefined) => Effect.Effect<Page | undefined, Blobs.BlobError>,
  itemsOf: (page: Page) => ReadonlyArray<A> | undefined
): Stream.Stream<A, Blobs.BlobError> =>
  Stream.paginateChunkEffect(undefined, (last: Page | undefined) =>
    Effect.map(pageAfter(last), (page) => [
      Chunk.fromIterable((page && itemsOf(page)) ?? []),
      page?.IsTruncated ? Option.some(page) : Option.none()
    ])
  )

/** The store's own objects too. */
export const objects = (bucket: Bucket, start: string): Stream.Stream<Blobs.Listed, Blobs.BlobError> => {
  const query = { Bucket: bucket.bucket, Prefix: bucket.prefix + start }
  return paged<ListObjectsV2CommandOutput, Blobs.Listed>(
    (last) =>
      request(bucket, (options) =>
        bucket.client.send(
          new ListObjectsV2Command({ ...query, ContinuationToken: last?.NextContinuationToken }),
          options
        )
      ),
    ({ Contents }) =>
      Contents?.map(({ Key = "", LastModified, Size = 0 }) => ({
        key: Key.slice(bucket.prefix.length),
        bytes: Size,
        modifiedAt: Number(LastModified)
      }))
  )
}

/** The store's unfinished uploads, or one key's. MinIO lists them by a whole key or a whole bucket, and by no prefix. */
const uploads = (bucket: Bucket, key?: string): Stream.Stream<MultipartUpload, Blobs.BlobError> => {
  const only = key && bucket.at(key).Key
  return paged<ListMultipartUploadsCommandOutput, MultipartUpload>(
    (last) => {
      const from = { KeyMarker: last?.NextKeyMarker, UploadIdMarker: last?.NextUploadIdMarker }
      const command = new ListMultipartUploadsCommand({ Bucket: bucket.bucket, Prefix: only, ...from })
      return request(bucket, (options) => bucket.client.send(command, options))
    },
    (page) => page.Uploads?.filter(({ Key = "" }) => (only ? Key === only : Key.startsWith(bucket.prefix)))
  )
}

/** Not every server says when an upload began. Without that or a part, `modifiedAt` is 0. */
const progressOf = (
  bucket: Bucket,
  { Initiated, Key, UploadId }: MultipartUpload
): Effect.Effect<Omit<Blobs.Listed, "key">, Blobs.BlobError> =>
  paged<ListPartsCommandOutput, Part>(
    (last) => {
      const command = new ListPartsCommand({
        Bucket: bucket.bucket,
        Key,
        UploadId,
        PartNumberMarker: last?.NextPartNumberMarker
      })
      return requestUnless(bucket, isAbsent, (options) => bucket.client.send(command, options))
    },
    (page) => page.Parts
  ).pipe(
    Stream.runFold({ bytes: 0, modifiedAt: Number(Initiated ?? 0) }, (sum, { LastModified, Size = 0 }) => ({
      bytes: sum.bytes + Size,
      modifiedAt: Math.max(sum.modifiedAt, Number(LastModified ?? 0))
    }))
  )

export const abortUpload = (bucket: Bucket, { Key, UploadId }: MultipartUpload): Effect.Effect<void, Blobs.BlobError> =>
  requestUnless(bucket, isAbsent, (options) =>
    bucket.client.send(new AbortMultipartUploadCommand({ Bucket: bucket.bucket, Key, UploadId }), options)
  )

export const removeObject = (bucket: Bucket, name: string): Effect.Effect<void, Blobs.BlobError> =>
  requestUnless(bucket, isAbsent, (options) => bucket.client.send(new DeleteObjectCommand(bucket.at(name)), options))

const removeObjects = (bucket: Bucket, start: string): Effect.Effect<void, Blobs.BlobError> =>
  Stream.runForEachChunk(objects(bucket, start), (page) =>
    Effect.forEach(page, ({ key }) => removeObject(bucket, key), { concurrency: REMOVALS_AT_ONCE, discard: true })
  )

/** A killed writer's parts hold the same bytes, so they go too. */
export const remove = (bucket: Bucket, key: string): Effect.Effect<void, Blobs.BlobError> =>
  Stream.runForEach(uploads(bucket, key), (upload) => abortUpload(bucket, upload)).pipe(
    Effect.zipRight(removeObjects(bucket, asideOf(key))),
    Effect.zipRight(removeObject(bucket, key))
  )

/** An artifact goes up in one request, and so leaves no parts. */
export const removeAll = (bucket: Bucket, start: string): Effect.Effect<void, Blobs.BlobError> =>
  Effect.zipRight(removeObjects(bucket, start), removeObjects(bucket, ASIDE + start))

/** No machine can tell whether another's upload still runs, so one counts as abandoned after a day without a part. */
export const sweep = Effect.fnUntraced(function* (
  bucket: Bucket,
  { before, dryRun }: Blobs.SweepOptions
): Effect.fn.Return<Blobs.Swept, Blobs.BlobError> {
  const now = yield* Clock.currentTimeMillis
  const copies = objects(bucket, ASIDE).pipe(
    Stream.filter(({ modifiedAt }) => modifiedAt < before),
    Stream.mapEffect(({ bytes, key }) => Effect.as(dryRun ? Effect.void : removeObject(bucket, key), bytes))
  )
  const abandoned = uploads(bucket).pipe(
    Stream.mapEffect((upload) => Effect.map(progressOf(bucket, upload), (progress) => ({ ...progress, upload }))),
    Stream.filter(({ modifiedAt }) => modifiedAt > 0 && now - modifiedAt > ABANDONED_AFTER_MS),
    Stream.mapEffect(({ bytes, upload }) => Effect.as(dryRun ? Effect.void : abortUpload(bucket, upload), bytes))
  )
  return Blobs.sweptOf([...(yield* Stream.runCollect(Stream.concat(copies, abandoned)))])
})
