/** One HTTP POST. Built on node:http, since fetch refuses some ports and URLs with credentials. */
import * as Http from "node:http"
import * as Https from "node:https"
import * as Effect from "effect/Effect"
import type * as Scope from "effect/Scope"
import { makeHttpsAgent } from "../httpsAgent.js"

export interface Answer {
  readonly status: number
  readonly retryAfter: string | undefined
}

export type Post = (headers: Http.OutgoingHttpHeaders, body: string) => Effect.Effect<Answer, NodeJS.ErrnoException>

// Under the five seconds after which common servers close an idle connection, perhaps just as it is reused.
const idleMs = 4000
const drainBytes = 64 * 1024
const drainMs = 1000

/** A connection can be reused only once the body has been read, which is worth it for a short one alone. */
const discardBody = (response: Http.IncomingMessage): void => {
  const timer = setTimeout(() => response.destroy(), drainMs).unref()
  let bytes = 0
  response.on("close", () => clearTimeout(timer))
  response.on("data", (chunk: Buffer) => {
    bytes += chunk.length
    if (bytes > drainBytes) response.destroy()
  })
}

/** Posts to `url` over connections that stay open until the scope closes. */
export const makePost = (url: URL): Effect.Effect<Post, never, Scope.Scope> => {
  const transport = url.protocol === "https:" ? Https : Http
  const settings = { keepAlive: true, timeout: idleMs }
  const connections = Effect.acquireRelease(
    transport === Https ? makeHttpsAgent(settings) : Effect.sync(() => new Http.Agent(settings)),
    (agent) => Effect.sync(() => agent.destroy())
  )
  return Effect.map(
    connections,
    (agent): Post =>
      (headers, body) =>
        Effect.async((resume) => {
          const answer = (response: Http.IncomingMessage): void =>
            resume(Effect.succeed({ status: response.statusCode ?? 0, retryAfter: response.headers["retry-after"] }))
          const request = transport.request(url, { method: "POST", agent, headers })
          request.on("error", (error) => resume(Effect.fail(error)))
          request.on("response", (response) => {
            discardBody(response)
            answer(response)
          })
          request.on("upgrade", (response, socket) => {
            socket.destroy()
            answer(response)
          })
          request.end(body)
          return Effect.sync(() => request.destroy())
        })
  )
}
