import { once } from "node:events"
import { createServer as createProxy } from "node:http"
import { connect, createServer } from "node:net"
import { expect, it } from "@effect/vitest"
import { S3Blobs, WebhookNotifier } from "docflow/node"
import { ConfigProvider, Effect, Redacted } from "effect"

const listening = (server) =>
  Effect.acquireRelease(
    Effect.promise(() => once(server.listen(0, "127.0.0.1"), "listening").then(() => server.address().port)),
    () => Effect.sync(() => server.close())
  )

/** The first byte of a TLS handshake. */
const HANDSHAKE = 22

/** A proxy, and a server that notes each connection's first byte and hangs up. */
const setUp = Effect.fnUntraced(function* (status = 200) {
  const [greetings, tunnels] = [[], []]
  const greet = (socket) =>
    socket.once("data", ([first]) => {
      greetings.push(first)
      socket.destroy()
    })
  const port = yield* listening(createServer(greet))
  const relay = ({ headers, url }, socket) => {
    tunnels.push([url, headers["proxy-authorization"]])
    socket.on("error", () => {}).write(`HTTP/1.1 ${status} Whatever\r\n\r\n`)
    if (status === 200) socket.pipe(connect(port, "127.0.0.1").on("error", () => socket.destroy())).pipe(socket)
    else socket.end()
  }
  return { greetings, tunnels, port, proxy: `127.0.0.1:${yield* listening(createProxy().on("connect", relay))}` }
})

const under = (variables) => Effect.withConfigProvider(ConfigProvider.fromMap(new Map(Object.entries(variables))))

const notify = (url, variables) =>
  WebhookNotifier.make({ url }).pipe(
    Effect.flatMap(({ send }) => Effect.flip(send({ key: "k", body: "{}" }))),
    under(variables)
  )

it.scoped("tunnels a webhook through HTTPS_PROXY, with its credentials", () =>
  Effect.gen(function* () {
    const { greetings, port, proxy, tunnels } = yield* setUp()
    yield* notify(`https://127.0.0.1:${port}`, { HTTPS_PROXY: `http://me:p%40ss@${proxy}` })
    expect([tunnels, greetings]).toEqual([[[`127.0.0.1:${port}`, `Basic ${btoa("me:p@ss")}`]], [HANDSHAKE]])
  })
)

it.scoped("tunnels requests to S3 too", () =>
  Effect.gen(function* () {
    const { greetings, port, proxy } = yield* setUp(403)
    const credentials = { accessKeyId: "id", secretAccessKey: Redacted.make("key") }
    const options = { url: "s3://bucket", endpoint: `https://127.0.0.1:${port}`, region: "eu-west-1", credentials }
    const { message } = yield* Effect.flip(S3Blobs.make(options)).pipe(under({ https_proxy: proxy }))
    expect([message, greetings]).toEqual([expect.stringContaining("HTTP 403 from the proxy"), []])
  })
)

it.scoped.each([
  ["http", 204, "HTTP 204 from the proxy"],
  ["http", 407, "HTTP 407 from the proxy"],
  ["socks5", 200, "an HTTPS_PROXY that is no http or https URL"]
])("takes trouble with the proxy for an outage: %s", ([scheme, status, words]) =>
  Effect.gen(function* () {
    const { greetings, port, proxy } = yield* setUp(status)
    const { message, reason } = yield* notify(`https://127.0.0.1:${port}`, { HTTPS_PROXY: `${scheme}://${proxy}` })
    expect([reason, message, greetings]).toEqual(["receiver_unavailable", expect.stringContaining(words), []])
  })
)

it.scoped("closes a tunnel that the proxy refuses and keeps open", () =>
  Effect.gen(function* () {
    const hungUp = Promise.withResolvers()
    const refuse = (_, socket) => {
      socket.on("end", () => hungUp.resolve(socket.destroy())).resume()
      socket.write("HTTP/1.1 407 Whatever\r\ncontent-length: 0\r\n\r\n")
    }
    const port = yield* listening(createProxy().on("connect", refuse))
    const { reason } = yield* notify(`https://127.0.0.1:${port}`, { HTTPS_PROXY: `http://127.0.0.1:${port}` })
    yield* Effect.promise(() => hungUp.promise)
    expect(reason).toBe("receiver_unavailable")
  })
)

it.scoped.each([
  ["https://127.0.0.1", "*", 0],
  ["https://127.0.0.1", "example.com, 127.0.0.1", 0],
  ["https://127.0.0.1", "127.0.0.0/8", 0],
  ["https://127.0.0.1", "127.0.0.1:PORT", 0],
  ["https://localhost", ".LOCALHOST", 0],
  ["http://127.0.0.1", "", 0],
  ["https://127.0.0.1", "127.0.1.0/24,127.0.0.1:1,127.0.0.0/99,::1", 1],
  ["https://localhost", "host,", 1]
])("follows NO_PROXY, and sends plain HTTP directly: %s", ([origin, list, count]) =>
  Effect.gen(function* () {
    const { greetings, port, proxy, tunnels } = yield* setUp()
    yield* notify(`${origin}:${port}`, { HTTPS_PROXY: proxy, NO_PROXY: list.replace("PORT", port) })
    expect([tunnels.length, greetings.length]).toEqual([count, 1])
  })
)
