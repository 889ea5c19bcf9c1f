/** Some servers accept a write whose condition is false. There, a late worker would overwrite a recorded artifact. */
import { CompleteMultipartUploadCommand, CreateMultipartUploadCommand, UploadPartCommand } from "@aws-sdk/client-s3"
import { Blobs } from "docflow"
import * as Effect from "effect/Effect"
import { type Bucket, isOutrun, request, requestUnless } from "./bucket.js"
import { abortUpload } from "./upkeep.js"
import { putIf } from "./writing.js"

const NAME = ".probe"
const Body = "docflow tests conditional writes on this object.\n"

const completesOverAnother = (bucket: Bucket): Effect.Effect<boolean, Blobs.BlobError> => {
  const { client } = bucket
  const begun = request(bucket, () => client.send(new CreateMultipartUploadCommand(bucket.at(NAME))))
  return Effect.acquireUseRelease(
    Effect.map(begun, ({ UploadId }) => ({ ...bucket.at(NAME), UploadId })),
    (upload) =>
      requestUnless(bucket, isOutrun, async (options) => {
        const { ETag } = await client.send(new UploadPartCommand({ ...upload, PartNumber: 1, Body }), options)
        const rest = { MultipartUpload: { Parts: [{ PartNumber: 1, ETag }] }, IfNoneMatch: "*" }
        return client.send(new CompleteMultipartUploadCommand({ ...upload, ...rest }), options)
      }).pipe(Effect.map((reply) => reply !== undefined)),
    (upload) => Effect.ignore(abortUpload(bucket, upload))
  )
}

export const checkConditions = Effect.fnUntraced(function* (bucket: Bucket): Effect.fn.Return<void, Blobs.BlobError> {
  const create = putIf(bucket, NAME, { Body, IfNoneMatch: "*" })
  const checks = {
    "If-None-Match": (yield* create) ? create : Effect.succeed(false),
    "If-Match": putIf(bucket, NAME, { Body, IfMatch: `"${"0".repeat(32)}"` }),
    "If-None-Match on a multipart upload": completesOverAnother(bucket)
  }
  const ignored = Object.entries(yield* Effect.all(checks, { concurrency: "unbounded" })).find(([, wrote]) => wrote)
  if (ignored === undefined) return
  const message = `The server of ${bucket.url} ignores ${ignored[0]}, so one worker could overwrite another's blob. Upgrade it, or use one with conditional writes.`
  return yield* new Blobs.BlobError({ reason: "blobs_unavailable", message })
})
