/** Presigned URLs. */
import { PutObjectCommand } from "@aws-sdk/client-s3"
import { getSignedUrl } from "@aws-sdk/s3-request-presigner"
import type { Blobs } from "docflow"
import * as Duration from "effect/Duration"
import type * as Effect from "effect/Effect"
import { type Bucket, request } from "./bucket.js"

/** The most that a signature allows. */
const WEEK_SECONDS = 7 * 24 * 60 * 60

const secondsOf = (duration: Duration.DurationInput): number =>
  Math.min(Math.max(Math.floor(Duration.toSeconds(duration)), 1), WEEK_SECONDS)

export const signUpload = (
  bucket: Bucket,
  key: string,
  { bytes, expiresIn }: Blobs.UploadOptions
): Effect.Effect<Blobs.SignedUpload, Blobs.BlobError> =>
  request(bucket, async () => {
    // Both are signed, so whoever holds the URL can neither change the size nor overwrite bytes that were checked.
    // Clients set the length themselves, and some refuse to be given it.
    const headers = { "if-none-match": "*" }
    const signableHeaders = new Set([...Object.keys(headers), "content-length"])
    const command = new PutObjectCommand({ ...bucket.at(key), IfNoneMatch: "*", ContentLength: bytes })
    const signing = { expiresIn: secondsOf(expiresIn), signableHeaders }
    return { method: "PUT", url: await getSignedUrl(bucket.client, command, signing), headers }
  })
