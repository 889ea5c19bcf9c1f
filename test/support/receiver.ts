/** A webhook receiver on loopback that records what it is sent and answers from a script. */
import { once } from "node:events"
import { createServer, type IncomingHttpHeaders, type ServerResponse } from "node:http"
import type { AddressInfo } from "node:net"
import { Effect, type Scope } from "effect"

export interface Received {
  /** The Idempotency-Key header. */
  readonly key: string
  readonly body: string
  readonly headers: IncomingHttpHeaders
  readonly method: string
  /** With the query. */
  readonly path: string
  /** Waits until the connection that brought this request has closed. */
  readonly disconnected: Effect.Effect<void>
}

/** What to do once a request is recorded. "hang" never answers; "drop" cuts the connection. */
export type Reply =
  | { readonly status: number; readonly headers?: Record<string, string>; readonly body?: string }
  | "hang"
  | "drop"
  | ((response: ServerResponse) => void)

/** One reply for each request in turn, or a function of the request and its number, from 1. The default is 204. */
export type Script = ReadonlyArray<Reply> | ((request: Received, number: number) => Reply | undefined)

export interface Receiver {
  readonly url: string
  readonly requests: ReadonlyArray<Received>
  /** The distinct keys received, in order of arrival, whatever the reply was. */
  readonly keys: () => ReadonlyArray<string>
  readonly connections: () => number
  /** Waits for the request with this number, from 1. */
  readonly request: (number: number) => Effect.Effect<Received>
}

/** Answers 429 to the first requests. */
export const rateLimited = (times = 1, retryAfterSeconds = 1): ReadonlyArray<Reply> =>
  Array.from({ length: times }, () => ({ status: 429, headers: { "retry-after": String(retryAfterSeconds) } }))

const perform = (reply: Reply, response: ServerResponse) => {
  if (reply === "drop") response.destroy()
  else if (typeof reply === "function") reply(response)
  else if (reply !== "hang") response.writeHead(reply.status, reply.headers).end(reply.body)
}

export const makeReceiver = (script: Script = []): Effect.Effect<Receiver, never, Scope.Scope> =>
  Effect.gen(function* () {
    const requests: Array<Received> = []
    const closings = new WeakMap<object, Promise<void>>()
    let connections = 0

    const server = createServer((incoming, response) => {
      const chunks: Array<Buffer> = []
      const closing = closings.get(incoming.socket)
      incoming.on("data", (chunk) => chunks.push(chunk))
      incoming.on("end", () => {
        const request: Received = {
          key: String(incoming.headers["idempotency-key"] ?? ""),
          body: Buffer.concat(chunks).toString(),
          headers: incoming.headers,
          method: incoming.method ?? "",
          path: incoming.url ?? "",
          disconnected: Effect.promise(async () => closing)
        }
        const number = requests.push(request)
        const reply = typeof script === "function" ? script(request, number) : script[number - 1]
        perform(reply ?? { status: 204 }, response)
        server.emit("recorded")
      })
    })
    server.setMaxListeners(0)
    server.on("connection", (socket) => {
      connections++
      closings.set(socket, new Promise((resolve) => socket.on("close", () => resolve())))
    })

    yield* Effect.acquireRelease(
      Effect.promise(() => once(server.listen(0, "127.0.0.1"), "listening")),
      () =>
        Effect.async((resume) => {
          server.close(() => resume(Effect.void))
          server.closeAllConnections()
        })
    )

    return {
      url: `http://127.0.0.1:${(server.address() as AddressInfo).port}/hook`,
      requests,
      keys: () => [...new Set(requests.map(({ key }) => key))],
      connections: () => connections,
      request: (number) =>
        Effect.promise(async (signal) => {
          while (requests.length < number) await once(server, "recorded", { signal })
          return requests[number - 1] as Received
        })
    }
  })
