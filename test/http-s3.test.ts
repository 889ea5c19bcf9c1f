import { describe, expect, it } from "@effect/vitest"
import { Docflow } from "docflow"
import { S3Blobs } from "docflow/node"
import { Server } from "docflow/server"
import { TestDocflow } from "docflow/testing"
import { Effect, Layer, Redacted } from "effect"
import { ADMIN, clientOf } from "../packages/server/test/support.js"
import { hasS3, scratchPrefix } from "./support/s3.js"

describe.skipIf(!hasS3)("the HTTP API over S3", () => {
  it.scoped("sends an upload straight to the bucket, and serves a range of it", () =>
    Effect.gen(function* () {
      const ports = Layer.merge(TestDocflow.layerPorts(), S3Blobs.layer({ url: scratchPrefix().url }))
      const services = yield* Layer.build(Layer.provide(Docflow.layer(), ports))
      const serving = Server.listen(Server.make({ adminToken: Redacted.make(ADMIN) }), { port: 0, grace: 0 })
      const { ask } = clientOf(yield* Effect.provide(serving, services))

      const { id, target } = (yield* ask("POST /api/uploads", { json: { filename: "a.pdf", bytes: 5 } })).json
      expect(new URL(target.url).origin).toBe(process.env.AWS_ENDPOINT_URL_S3)
      const sent = yield* ask(`PUT ${target.url}`, { token: null, headers: target.headers, body: "lease" })
      const { document } = (yield* ask(`POST /api/uploads/${id}/complete`)).json
      const part = yield* ask(`GET /api/documents/${document}/artifacts/input`, { headers: { range: "bytes=1-3" } })
      expect([sent.status, part.status, part.text]).toEqual([200, 206, "eas"])
    })
  )
})
