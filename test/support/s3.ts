import { randomUUID } from "node:crypto"
import { S3 } from "@aws-sdk/client-s3"
import { Effect } from "effect"
import { BUCKET, optionsOf } from "./seaweed.mjs"

/** Whether the run has an S3 server. Guard its tests with `describe.skipIf(!hasS3)`. */
export const hasS3: boolean = process.env.DOCFLOW_TEST_S3 === "true"

/** A prefix of its own in the run's bucket, and a view of it behind the store's back. */
export const scratchPrefix = () => {
  if (!hasS3) throw new Error("This test needs S3: guard it with describe.skipIf(!hasS3).")
  const client = new S3(optionsOf(process.env))
  const Prefix = `tests/${randomUUID()}/`
  const at = (key: string) => ({ Bucket: BUCKET, Key: Prefix + key })
  const keys = async () => {
    const { Contents = [] } = await client.listObjectsV2({ Bucket: BUCKET, Prefix })
    return Contents.map(({ Key = "" }) => Key.slice(Prefix.length)).filter((key) => key !== ".probe")
  }
  const uploads = async () => (await client.listMultipartUploads({ Bucket: BUCKET, Prefix })).Uploads ?? []
  const textOf = async (key: string) => (await (await client.getObject(at(key))).Body?.transformToString()) ?? ""
  return {
    url: `s3://${BUCKET}/${Prefix.slice(0, -1)}`,
    client,
    at,
    keys,
    uploads,
    /** Keeps the object's metadata, as rot on a disk would. */
    damage: (key: string, Body: Uint8Array) =>
      Effect.promise(async () =>
        client.putObject({ ...at(key), Body, Metadata: (await client.headObject(at(key))).Metadata })
      ),
    holdings: Effect.promise(async () =>
      [...(await Promise.all((await keys()).map(textOf))), ...(await uploads()).map(() => "unfinished upload")].sort()
    )
  }
}
