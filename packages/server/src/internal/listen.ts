/** A Node server that gives slow clients up, and stops gracefully. */
import { once } from "node:events"
import { createServer, type RequestListener, type Server, type ServerResponse } from "node:http"
import type { AddressInfo } from "node:net"
import type { Duplex } from "node:stream"
import * as HttpMiddleware from "@effect/platform/HttpMiddleware"
import { HttpServerRequest } from "@effect/platform/HttpServerRequest"
import * as HttpTraceContext from "@effect/platform/HttpTraceContext"
import * as NodeHttpServer from "@effect/platform-node/NodeHttpServer"
import { Telemetry } from "docflow"
import * as Effect from "effect/Effect"
import * as Option from "effect/Option"
import * as Schema from "effect/Schema"
import type * as Scope from "effect/Scope"
import { PROBLEM_JSON, type Problem, problem } from "../api/Problem.js"
import type { App } from "./app.js"

const HEADERS_TIMEOUT_MS = 20_000
const READER_TIMEOUT_MS = 60_000
/** Longer than the minute for which load balancers keep an idle connection, so that they are the ones to close it. */
const KEEP_ALIVE_MS = 65_000

/** The address could not be listened on. */
export class ListenError extends Schema.TaggedError<ListenError>()("ListenError", { message: Schema.String }) {}

export interface Place {
  readonly host: string
  readonly port: number
  readonly graceMs: number
}

const problemOf = ({ code }: NodeJS.ErrnoException): Problem => {
  if (code === "ERR_HTTP_REQUEST_TIMEOUT") return problem("too_slow", "The headers took over 20 seconds.")
  if (code === "HPE_HEADER_OVERFLOW") return problem("headers_too_large", "The URL and headers are too long.")
  return problem("invalid_input", "The request is not well-formed HTTP.")
}

const rawResponse = (found: Problem): string =>
  `HTTP/1.1 ${found.status} ${found.title}\r\nconnection: close\r\ncontent-type: ${PROBLEM_JSON}\r\n\r\n${JSON.stringify(found)}`

const create = (handler: RequestListener): Server => {
  const answering = new WeakMap<Duplex, ServerResponse>()
  // A body's pace is limited where it is read, since a large upload may rightly take hours.
  const limits = { headersTimeout: HEADERS_TIMEOUT_MS, requestTimeout: 0, connectionsCheckingInterval: 5000 }
  const server = createServer({ ...limits, keepAliveTimeout: KEEP_ALIVE_MS }, (request, response) => {
    answering.set(request.socket, response)
    response.setTimeout(READER_TIMEOUT_MS, () => response.headersSent && response.destroy())
    response.on("close", () => server.listening || server.closeIdleConnections())
    handler(request, response)
  })
  return server.on("clientError", (error, socket) => {
    const response = answering.get(socket)
    if (socket.writable && !(response?.headersSent && !response.writableEnded))
      socket.write(rawResponse(problemOf(error)))
    socket.destroy()
  })
}

const CAUSES: Record<string, string> = {
  EADDRINUSE: "it is in use. Choose another port",
  EACCES: "this user may not. Choose another port, above 1023, and put a proxy in front of it if need be"
}

export const cannotListen = ({ host, port }: Place, error: unknown): ListenError => {
  const { code = "", message } = error as NodeJS.ErrnoException
  return new ListenError({ message: `Cannot listen on ${host}, port ${port}: ${CAUSES[code] ?? message}.` })
}

/** In place of the library's span, which would hold the whole URL, and so a filename or key. */
const traced = (app: App): App =>
  Effect.flatMap(HttpServerRequest, ({ headers, method }) => {
    const spanned = Telemetry.span(`http.server ${method}`, { kind: "server" })(app)
    return Option.match(HttpTraceContext.fromHeaders(headers), {
      onNone: () => spanned,
      onSome: (parent) => Effect.withParentSpan(spanned, parent)
    })
  })

/** Gives the server's URL. When the scope closes, `endStreams` runs and requests get their grace period. */
export const listen = Effect.fnUntraced(function* (
  app: App,
  place: Place,
  endStreams: Effect.Effect<void>
): Effect.fn.Return<string, ListenError, Scope.Scope> {
  const handler = yield* HttpMiddleware.withTracerDisabledWhenEffect(
    NodeHttpServer.makeHandler(traced(app)),
    () => true
  )
  const server = create(handler)
  const stop = Effect.gen(function* () {
    const closed = once(server.close(), "close")
    const deadline = setTimeout(() => server.closeAllConnections(), place.graceMs)
    yield* endStreams
    yield* Effect.promise(() => closed)
    clearTimeout(deadline)
  })
  const start = Effect.tryPromise({
    try: async () => once(server.listen(place.port, place.host), "listening"),
    catch: (error) => cannotListen(place, error)
  })
  yield* Effect.acquireRelease(start, () => stop)
  const { address, family, port } = server.address() as AddressInfo
  return `http://${family === "IPv6" ? `[${address}]` : address}:${port}`
})
