import { randomUUID } from "node:crypto"
import { once } from "node:events"
import { createServer, type IncomingMessage, request, type ServerResponse } from "node:http"
import type { AddressInfo } from "node:net"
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
    return Contents.map(({ Key = "" }) => Key.slice(Prefix.length)).filter((key) => !key.startsWith(".probe"))
  }
  const uploads = async () => {
    const { Uploads = [] } = await client.listMultipartUploads({ Bucket: BUCKET })
    return Uploads.filter(({ Key }) => Key?.startsWith(Prefix))
  }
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

/** Stands between the store and the test server. `meddle` may answer a request itself, and then returns true. */
export const relay = (meddle: (incoming: IncomingMessage, reply: ServerResponse) => unknown) =>
  Effect.gen(function* () {
    const server = createServer((incoming, reply) => {
      if (meddle(incoming, reply) === true) return
      const { headers, method, url } = incoming
      const onward = request(`${process.env.AWS_ENDPOINT_URL_S3}${url}`, { method, headers }, (answer) =>
        answer.pipe(reply.writeHead(answer.statusCode ?? 500, answer.headers))
      )
      incoming.pipe(onward.on("error", () => reply.destroy()))
    })
    yield* Effect.promise(() => once(server.listen(0, "127.0.0.1"), "listening"))
    yield* Effect.addFinalizer(() => Effect.sync(() => server.close().closeAllConnections()))
    return { endpoint: `http://127.0.0.1:${(server.address() as AddressInfo).port}` }
  })
