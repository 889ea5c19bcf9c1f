/** Some servers accept a write whose condition is false. There, a late worker would overwrite a recorded artifact. */
import {
  CompleteMultipartUploadCommand,
  CreateMultipartUploadCommand,
  PutObjectCommand,
  type PutObjectCommandInput,
  UploadPartCommand
} from "@aws-sdk/client-s3"
import { Blobs } from "docflow"
import * as Effect from "effect/Effect"
import { type Bucket, isOutrun, isThrottled, type Request, request, requestUnless } from "./bucket.js"
import { abortUpload } from "./upkeep.js"

const Body = "docflow tests conditional writes on this object.\n"

/** Whether a conditional write to this object went ahead. */
type Attempt = (bucket: Bucket, name: string) => Effect.Effect<boolean, Blobs.BlobError>

/** R2 takes one write a second to an object, so processes that start together throttle each other. */
const wrote = (bucket: Bucket, send: Request<unknown>): Effect.Effect<boolean, Blobs.BlobError> =>
  Effect.map(
    requestUnless(bucket, (error) => isOutrun(error) || isThrottled(error), send),
    (reply) => reply !== undefined
  )

const put =
  (condition: Pick<PutObjectCommandInput, "IfMatch" | "IfNoneMatch">): Attempt =>
  (bucket, name) =>
    wrote(bucket, (options) =>
      bucket.client.send(new PutObjectCommand({ ...bucket.at(name), Body, ...condition }), options)
    )

const putInParts: Attempt = (bucket, name) => {
  const { client } = bucket
  const begun = request(bucket, () => client.send(new CreateMultipartUploadCommand(bucket.at(name))))
  return Effect.acquireUseRelease(
    Effect.map(begun, ({ UploadId }) => ({ ...bucket.at(name), UploadId })),
    (upload) =>
      wrote(bucket, async (options) => {
        const { ETag } = await client.send(new UploadPartCommand({ ...upload, PartNumber: 1, Body }), options)
        const rest = { MultipartUpload: { Parts: [{ PartNumber: 1, ETag }] }, IfNoneMatch: "*" }
        return client.send(new CompleteMultipartUploadCommand({ ...upload, ...rest }), options)
      }),
    (upload) => Effect.ignore(abortUpload(bucket, upload))
  )
}

const CHECKS: ReadonlyArray<readonly [condition: string, name: string, attempt: Attempt]> = [
  ["If-None-Match", ".probe-create", put({ IfNoneMatch: "*" })],
  ["If-Match", ".probe-replace", put({ IfMatch: `"${"0".repeat(32)}"` })],
  ["If-None-Match on a multipart upload", ".probe-parts", putInParts]
]

/** A first write may only have made the object. A second that goes ahead has overwritten it. */
export const checkConditions = (bucket: Bucket): Effect.Effect<void, Blobs.BlobError> =>
  Effect.forEach(
    CHECKS,
    Effect.fnUntraced(function* ([condition, name, attempt]) {
      if (!(yield* attempt(bucket, name)) || !(yield* attempt(bucket, name))) return
      const message = `The server of ${bucket.url} ignores ${condition}, so one worker could overwrite another's blob. Upgrade it, or use one with conditional writes.`
      return yield* new Blobs.BlobError({ reason: "blobs_unavailable", message })
    }),
    { concurrency: "unbounded", discard: true }
  )
