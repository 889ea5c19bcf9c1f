import { createHmac } from "node:crypto"
import { Readable } from "node:stream"
import { setImmediate } from "node:timers/promises"
import { inspect } from "node:util"
import { expect, it } from "@effect/vitest"
import { Notifier } from "docflow"
import { WebhookNotifier } from "docflow/node"
import { Config, ConfigProvider, Effect, Fiber, Option, Redacted, TestClock } from "effect"
import { Webhook } from "standardwebhooks"
import { makeReceiver, type Reply, rateLimited } from "../../../test/support/receiver.js"

const signingKey = Buffer.from("a signing key of thirty-two byte")
const secret = `whsec_${signingKey.toString("base64")}`
const notification = { key: "evt_1", body: '{ "type": "document.completed",\n"title": "Bail à céder 契約" }' }
const now = Date.UTC(2030, 0, 1)

const notifierFor = (url: string, secret?: string) =>
  WebhookNotifier.make({ url: Redacted.make(url), secret: secret === undefined ? undefined : Redacted.make(secret) })

const setUp = Effect.fnUntraced(function* (...script: Array<Reply>) {
  yield* TestClock.setTime(now)
  const receiver = yield* makeReceiver(script)
  const notifier = yield* notifierFor(receiver.url, secret)
  return { receiver, send: notifier.send(notification) }
})

for (const [form, written] of Object.entries({
  plain: secret,
  unpadded: secret.slice(0, -1),
  "line-ended": `${secret}\n`
})) {
  it.scoped(`posts the body as it is, signed with the secret ${form}`, () =>
    Effect.gen(function* () {
      yield* TestClock.setTime(now + 999)
      const receiver = yield* makeReceiver()
      const notifier = yield* notifierFor(receiver.url, written)
      expect(yield* notifier.send(notification)).toBe("HTTP 204")
      const signature = createHmac("sha256", signingKey).update(`evt_1.${now / 1000}.${notification.body}`)
      expect(yield* receiver.request(1)).toMatchObject({
        ...notification,
        method: "POST",
        path: "/hook",
        headers: {
          "content-type": "application/json",
          "content-length": String(Buffer.byteLength(notification.body)),
          "webhook-id": "evt_1",
          "webhook-timestamp": String(now / 1000),
          "webhook-signature": `v1,${signature.digest("base64")}`
        }
      })
    })
  )
}

it.scopedLive("signs with each secret of a rotation, so that a receiver may have either", () =>
  Effect.gen(function* () {
    const [next, other] = ["next", "other"].map((fill) => `whsec_${Buffer.alloc(32, fill).toString("base64")}`)
    const receiver = yield* makeReceiver()
    yield* (yield* notifierFor(receiver.url, `${secret} ${next}`)).send(notification)
    const { body, headers } = yield* receiver.request(1)
    for (const held of [secret, next]) expect(new Webhook(held).verify(body, headers)).toEqual(JSON.parse(body))
    expect(() => new Webhook(other).verify(body, headers)).toThrow("No matching signature")
  })
)

it.scoped("sends unsigned without a secret", () =>
  Effect.gen(function* () {
    const receiver = yield* makeReceiver()
    const notifier = yield* Notifier.Notifier.pipe(
      Effect.tap((notifier) => notifier.send(notification)),
      Effect.provide(WebhookNotifier.layerConfig({ url: Config.redacted("URL") })),
      Effect.withConfigProvider(ConfigProvider.fromJson({ URL: receiver.url }))
    )
    expect(notifier.external).toBe(true)
    const { headers } = yield* receiver.request(1)
    expect(headers["webhook-id"]).toBe("evt_1")
    expect(headers).not.toHaveProperty("webhook-signature")
    expect(headers).not.toHaveProperty("authorization")
  })
)

it.scoped("refuses a bad URL or secret without repeating it", () =>
  Effect.gen(function* () {
    for (const url of ["", "hunter2", "hunter2:80/hook", "ftp://hunter2/", "http://a:hunter2#@localhost/"]) {
      const error = yield* Effect.flip(notifierFor(url))
      expect(error).toMatchObject({ _tag: "WebhookConfigError", setting: "url" })
      expect(inspect(error)).not.toContain("hunter2")
    }
    for (const bad of ["", "hunter22", "whsec_", "whsec_hunter2!", "whsec_hunter2xx", "whsec_====", "whsk_hunter22"]) {
      const error = yield* Effect.flip(notifierFor("http://127.0.0.1/", bad))
      expect(error).toMatchObject({ setting: "secret", message: expect.stringContaining("whsec_") })
      expect(inspect(error)).not.toContain("hunter2")
    }
  })
)

it.scoped("turns credentials into Basic authentication, and keeps secrets out of errors", () =>
  Effect.gen(function* () {
    const receiver = yield* makeReceiver([{ status: 401, body: "hunter2" }, "drop"])
    const notifier = yield* notifierFor(`${receiver.url.replace("//", "//ann:hunter2%40é+%zz@")}/hunter2?t=hunter2`)
    for (const cause of ["HTTP 401", "ECONNRESET"]) {
      const error = yield* Effect.flip(notifier.send(notification))
      expect(error.message).toContain(cause)
      expect(inspect(error)).not.toContain("hunter2")
    }
    expect(yield* receiver.request(1)).toMatchObject({
      path: "/hook/hunter2?t=hunter2",
      headers: { authorization: `Basic ${Buffer.from("ann:hunter2@é+%zz").toString("base64")}` }
    })
  })
)

it.scoped.each([
  [200, "HTTP 200"],
  [299, "HTTP 299"],
  [101, "receiver_refused"],
  [302, "receiver_refused"],
  [307, "receiver_refused"],
  [400, "receiver_refused"],
  [410, "receiver_refused"],
  [408, "receiver_unavailable"],
  [500, "receiver_unavailable"],
  [503, "receiver_unavailable"]
] as const)("classifies %s, in one request", ([status, expected]) =>
  Effect.gen(function* () {
    const headers = status === 101 ? { connection: "upgrade", upgrade: "websocket" } : { location: "/moved" }
    const { receiver, send } = yield* setUp({ status, headers })
    expect(yield* Effect.merge(Effect.mapError(send, ({ reason }) => reason))).toBe(expected)
    expect(receiver.requests).toHaveLength(1)
  })
)

it.scoped.each([
  ["120", 120_000],
  ["0", 0],
  ["9".repeat(400), Number.MAX_SAFE_INTEGER],
  ["Tue, 01 Jan 2030 00:01:30 GMT", 90_000],
  ["Tuesday, 01-Jan-30 00:01:30 GMT", 90_000],
  ["Tue Jan  1 00:01:30 2030", 90_000],
  ["Sun, 06 Nov 1994 08:49:37 GMT", 0],
  ["Tue, 99 Jan 2030 00:01:30 GMT", undefined],
  ["-5", undefined],
  ["soon 5", undefined],
  ["", undefined],
  [undefined, undefined]
] as const)("reads Retry-After, case %#", ([header, retryAfterMs]) =>
  Effect.gen(function* () {
    const { send } = yield* setUp({ status: 429, headers: header === undefined ? {} : { "retry-after": header } })
    expect(yield* Effect.flip(send)).toMatchObject({ reason: "receiver_rate_limited", retryAfterMs })
  })
)

it.scoped("waits as long as a 503 asks", () =>
  Effect.gen(function* () {
    const { send } = yield* setUp({ status: 503, headers: { "retry-after": "7200" } })
    expect(yield* Effect.flip(send)).toMatchObject({ reason: "receiver_rate_limited", retryAfterMs: 7_200_000 })
  })
)

it.scoped("repeats one key over one connection, which closes with the scope", () =>
  Effect.gen(function* () {
    const receiver = yield* makeReceiver([...rateLimited(2), { status: 200, body: "thanks" }])
    yield* Effect.scoped(
      Effect.flatMap(notifierFor(receiver.url), (notifier) =>
        Effect.repeatN(
          Effect.zipRight(
            Effect.ignore(notifier.send(notification)),
            Effect.promise(() => setImmediate())
          ),
          3
        )
      )
    )
    yield* (yield* receiver.request(4)).disconnected
    expect(receiver.keys()).toEqual(["evt_1"])
    expect(receiver.connections()).toBe(1)
  })
)

it.scoped("times out after 15 seconds, and hangs up", () =>
  Effect.gen(function* () {
    const { receiver, send } = yield* setUp("hang")
    const sending = yield* Effect.fork(Effect.flip(send))
    const request = yield* receiver.request(1)
    yield* TestClock.adjust(14_999)
    expect(yield* Fiber.poll(sending)).toEqual(Option.none())
    yield* TestClock.adjust(1)
    expect((yield* Fiber.join(sending)).reason).toBe("receiver_timeout")
    yield* request.disconnected
  })
)

it.scoped("hangs up when interrupted", () =>
  Effect.gen(function* () {
    const { receiver, send } = yield* setUp("hang")
    const sending = yield* Effect.fork(send)
    const request = yield* receiver.request(1)
    yield* Fiber.interrupt(sending)
    yield* request.disconnected
    expect(yield* send).toBe("HTTP 204")
  })
)

it.scoped("takes the status and leaves a body that is endless, stalled or cut short", () =>
  Effect.gen(function* () {
    const replies: Array<Reply> = [
      (response) =>
        void new Readable({
          read() {
            this.push(Buffer.alloc(16_384))
          }
        }).pipe(response),
      (response) => void response.write("and"),
      (response) => void response.write("and", () => response.destroy())
    ]
    const { receiver, send } = yield* setUp(...replies)
    for (let number = 1; number <= replies.length; number++) {
      expect(yield* send).toBe("HTTP 200")
      yield* (yield* receiver.request(number)).disconnected
    }
  })
)

it.scoped("reports a failed TLS handshake as unavailable", () =>
  Effect.gen(function* () {
    const receiver = yield* makeReceiver()
    const notifier = yield* notifierFor(receiver.url.replace("http:", "https:"))
    expect((yield* Effect.flip(notifier.send(notification))).reason).toBe("receiver_unavailable")
    expect(receiver.connections()).toBe(1)
  })
)
