import { existsSync, readFileSync } from "node:fs"
import type { IncomingMessage, ServerResponse } from "node:http"
import { describe, expect, it } from "@effect/vitest"
import { S3Blobs } from "docflow/node"
import { Effect, Fiber, Redacted, Stream, TestClock } from "effect"
import { blobsConformance, bytes, infoOf, key, streamOf, textAt } from "../../../test/support/blobs-conformance.js"
import { hasS3, relay, scratchPrefix } from "../../../test/support/s3.js"

const MiB = 2 ** 20

const open = (options: Partial<S3Blobs.Options> = {}) =>
  Effect.gen(function* () {
    const prefix = scratchPrefix()
    const blobs = yield* S3Blobs.make({ url: prefix.url, ...options })
    return { ...prefix, blobs, readLocalFile: (path: string) => readFileSync(path) }
  })

const answer = (incoming: IncomingMessage, reply: ServerResponse, status: number, body: string) => {
  incoming.resume().on("end", () => reply.writeHead(status).end(body))
  return true
}

const eventually = (check: () => unknown) => Effect.promise(() => expect.poll(check, { timeout: 60_000 }).toBeTruthy())

describe.skipIf(!hasS3)("on an S3 server", () => {
  blobsConformance("S3Blobs", Effect.orDie(open()))

  const large = (fill: number) => Stream.make(Buffer.alloc(8 * MiB, fill), Buffer.alloc(MiB, fill))

  it.scoped("gives racing multipart uploads one winner, and keeps no part of the others", () =>
    Effect.gen(function* () {
      const { blobs, uploads } = yield* open()
      const results = yield* Effect.forEach([1, 2, 3], (fill) => blobs.put(key, large(fill)), { concurrency: 3 })
      const winner = results.findIndex(({ created }) => created)
      const info = infoOf(Buffer.alloc(9 * MiB, winner + 1))
      expect(results).toEqual([0, 1, 2].map((each) => ({ ...info, created: each === winner })))
      expect(yield* blobs.inspect(key)).toEqual(info)
      expect(yield* Effect.promise(uploads)).toEqual([])
    })
  )

  it.scoped("keeps no part of a multipart upload that fails or is interrupted", () =>
    Effect.gen(function* () {
      const { blobs, holdings, uploads } = yield* open()
      const begun = eventually(async () => (await uploads()).length)
      const cut = Stream.concat(large(1), Effect.zipRight(begun, Effect.fail("cut")))
      expect(yield* Effect.flip(blobs.put(key, cut))).toBe("cut")
      expect(yield* holdings).toEqual([])
      const writer = yield* Effect.fork(blobs.put(key, Stream.concat(large(1), Stream.never)))
      yield* Effect.zipRight(begun, Fiber.interrupt(writer))
      expect(yield* holdings).toEqual([])
    })
  )

  it.scoped("stops reading its content when the server refuses a part", () =>
    Effect.gen(function* () {
      const full = "<Error><Code>QuotaExceeded</Code></Error>"
      const { blobs, holdings } = yield* open(
        yield* relay(
          (incoming, reply) => /endless.*partNumber/.test(incoming.url ?? "") && answer(incoming, reply, 403, full)
        )
      )
      expect((yield* Effect.flip(blobs.put("endless", Stream.repeatValue(Buffer.alloc(MiB))))).reason).toBe("disk_full")
      expect(yield* holdings).toEqual([])
    })
  )

  it.scoped("reclaims a dead writer's parts with their key or after a day, and no other store's", () =>
    Effect.gen(function* () {
      const { at, blobs, client, holdings } = yield* open()
      const other = scratchPrefix()
      for (const object of [at("a/b"), at("a/bc"), other.at("a/b")]) {
        const { UploadId } = yield* Effect.promise(() => client.createMultipartUpload(object))
        yield* Effect.promise(() => client.uploadPart({ ...object, UploadId, PartNumber: 1, Body: "half" }))
      }
      yield* blobs.remove("a/b")
      yield* TestClock.setTime(Date.now() + 23 * 3_600_000)
      expect(yield* blobs.sweep({ before: 0 })).toEqual({ files: 0, bytes: 0 })
      yield* TestClock.adjust("2 hours")
      expect(yield* blobs.sweep({ before: 0, dryRun: true })).toEqual({ files: 1, bytes: 4 })
      expect(yield* blobs.sweep({ before: 0 })).toEqual({ files: 1, bytes: 4 })
      expect([yield* holdings, yield* other.holdings]).toEqual([[], ["unfinished upload"]])
    })
  )

  it.scoped("lists more than a page of blobs", () =>
    Effect.gen(function* () {
      const { at, blobs, client } = yield* open()
      const names = Array.from({ length: 1001 }, (_, n) => `many/${n}`)
      yield* Effect.forEach(names, (name) => Effect.promise(() => client.putObject({ ...at(name), Body: bytes("") })), {
        concurrency: 8
      })
      expect(yield* Stream.runCount(blobs.list("many"))).toBe(1001)
    })
  )

  it.scoped("signs an upload for one size and one write, and a download", () =>
    Effect.gen(function* () {
      const { blobs } = yield* open()
      const { headers, method, url } = yield* blobs.signUpload(key, { expiresIn: "1 minute", bytes: 5 })
      const send = (body: string, given = headers) =>
        Effect.promise(async () => {
          const reply = await fetch(url, { method, body, headers: given })
          return reply.status
        })
      expect(yield* Effect.all([send("longer"), send("whole"), send("again")])).toEqual([403, 200, 412])
      // Servers differ in how they refuse a request that lacks a signed header.
      expect([400, 403]).toContain(yield* send("other", {}))
      expect(yield* textAt(blobs, key)).toBe("whole")
    })
  )

  it.scoped("downloads a blob once for all its users, and drops the copy when it is idle, changed or removed", () =>
    Effect.gen(function* () {
      let downloads = 0
      const { blobs, damage, at, client } = yield* open(
        yield* relay(({ method, url }) => void (method === "GET" && url?.includes(key) && downloads++))
      )
      const use = Effect.scoped(blobs.localFile(key))
      yield* blobs.put(key, streamOf("whole"))
      const [first, second] = yield* Effect.all([use, use], { concurrency: 2 })
      expect([second, yield* use, yield* blobs.inspect(key), downloads]).toEqual([first, first, infoOf("whole"), 1])

      yield* damage(key, bytes("torn"))
      expect(yield* blobs.inspect(key)).toEqual(infoOf("torn"))
      const changed = yield* use
      expect([readFileSync(changed, "utf8"), existsSync(first)]).toEqual(["torn", false])
      yield* Effect.repeat(TestClock.adjust("5 seconds"), { while: () => existsSync(changed) })
      expect(yield* TestClock.currentTimeMillis).toBeGreaterThanOrEqual(30_000)

      const held = yield* Effect.scoped(
        Effect.tap(blobs.localFile(key), (path) =>
          Effect.map(blobs.remove(key), () => expect(existsSync(path)).toBe(true))
        )
      )
      expect(existsSync(held)).toBe(false)

      yield* blobs.put(key, streamOf("again"))
      const erased = yield* use
      yield* Effect.promise(() => client.deleteObject(at(key)))
      expect([(yield* Effect.flip(use)).reason, existsSync(erased)]).toEqual(["blob_missing", false])
    })
  )

  it.scoped("takes a download that breaks off for an outage, and lets one that stalls be interrupted", () =>
    Effect.gen(function* () {
      let trouble: "cut" | "stall" | undefined
      let stalled: ServerResponse | undefined
      const { blobs } = yield* open(
        yield* relay(({ method }, reply) => {
          if (method !== "GET" || !trouble) return false
          reply.writeHead(200, { "content-length": 5 }).write("wh", () => {
            if (trouble === "cut") reply.destroy()
            else stalled = reply
          })
          return true
        })
      )
      yield* blobs.put(key, streamOf("whole"))
      trouble = "cut"
      for (const reading of [textAt(blobs, key), blobs.inspect(key), blobs.localFile(key)]) {
        expect((yield* Effect.flip(reading)).reason).toBe("blobs_unavailable")
      }
      trouble = "stall"
      const reader = yield* Effect.fork(Effect.scoped(blobs.localFile(key)))
      yield* Effect.zipRight(
        eventually(() => stalled),
        Fiber.interrupt(reader)
      )
      yield* eventually(() => stalled?.destroyed)
      trouble = undefined
      expect(readFileSync(yield* blobs.localFile(key), "utf8")).toBe("whole")
    })
  )

  it.scoped.each([
    ["If-None-Match,", "PUT", "if-none-match"],
    ["If-Match,", "PUT", "if-match"],
    ["If-None-Match on a multipart upload", "POST", "if-none-match"]
  ])("refuses a server that ignores %s", ([named, method, header]) =>
    Effect.gen(function* () {
      const done = "<CompleteMultipartUploadResult></CompleteMultipartUploadResult>"
      const careless = yield* relay(
        (incoming, reply) =>
          incoming.method === method && header in incoming.headers && answer(incoming, reply, 200, done)
      )
      expect((yield* Effect.flip(open(careless))).message).toContain(`ignores ${named}`)
    })
  )

  it.scoped("starts though the server throttles its probes", () =>
    Effect.gen(function* () {
      const throttling = yield* relay(
        (incoming, reply) => /probe-create/.test(incoming.url ?? "") && answer(incoming, reply, 429, "")
      )
      const { blobs } = yield* open(throttling)
      expect((yield* blobs.put(key, streamOf("whole"))).created).toBe(true)
    })
  )

  it.scoped("names the cause and the remedy when it cannot start", () =>
    Effect.gen(function* () {
      const credentials = { accessKeyId: "nobody", secretAccessKey: Redacted.make("hunter2") }
      const gone = yield* Effect.scoped(relay(() => false))
      const empty = yield* relay((incoming, reply) =>
        answer(incoming, reply, 404, "<Error><Code>NoSuchBucket</Code></Error>")
      )
      for (const [options, words] of [
        [{ credentials }, /InvalidAccessKeyId.*Check AWS_ACCESS_KEY_ID/],
        [gone, /ECONNREFUSED.*AWS_ENDPOINT_URL/],
        [empty, /NoSuchBucket.*Create the bucket/],
        [{ url: "s3://me:hunter2@bucket" }, /must look like s3:\/\/bucket\/prefix/]
      ] as const) {
        const error = yield* Effect.flip(open(options))
        expect(error).toMatchObject({ reason: "blobs_unavailable", message: expect.stringMatching(words) })
        expect(error.message).not.toContain("hunter2")
      }
    })
  )
})
