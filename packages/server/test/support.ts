/** A server on loopback, over an installation in memory and on the TestClock. */
import { once } from "node:events"
import { connect } from "node:net"
import { it } from "@effect/vitest"
import { type Access, Docflow, Telemetry } from "docflow"
import { Server } from "docflow/server"
import { FakeConverter, TestDocflow, TestWorker } from "docflow/testing"
import { Effect, Logger, Redacted } from "effect"

export const ADMIN = "the-admin-token"
export const bytes = (text: string) => new TextEncoder().encode(text)

export interface Ask {
  /** Null sends none. */
  readonly token?: string | null
  readonly body?: RequestInit["body"]
  readonly json?: unknown
  readonly headers?: Record<string, string>
}

const open = (url: string, route: string, { body, headers, json, token = ADMIN }: Ask = {}) => {
  const [method, path] = route.split(" ")
  return fetch(new URL(path, url), {
    method,
    body: json === undefined ? body : JSON.stringify(json),
    headers: { ...(token !== null && { authorization: `Bearer ${token}` }), ...headers },
    duplex: "half"
  })
}

/** Reads a response as it comes. `until` gives all that has come once it holds `text`, or has ended. */
const follow = (response: Response) => {
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader()
  let seen = ""
  const until = (text?: string) =>
    Effect.promise(async () => {
      while (text === undefined || !seen.includes(text)) {
        const { done, value } = await reader.read()
        if (done) break
        seen += value
      }
      return seen
    })
  return { until, cancel: Effect.promise(() => reader.cancel()) }
}

export const clientOf = (url: string) => ({
  url,
  /** `route` is a method and a path. An event stream is left unread. */
  ask: (route: string, options?: Ask) =>
    Effect.promise(async () => {
      const response = await open(url, route, options)
      const headers = Object.fromEntries(response.headers)
      if (headers["content-type"] === "text/event-stream") await response.body.cancel()
      const text = response.bodyUsed ? "" : await response.text()
      const json = text && headers["content-type"]?.includes("json") ? JSON.parse(text) : undefined
      return { status: response.status, headers, text, json }
    }),
  listen: (route: string, options?: Ask) => Effect.promise(() => open(url, route, options).then(follow)),
  /** For what `fetch` refuses to send. `answer` waits for the first bytes back. */
  raw: (text: string) =>
    Effect.acquireRelease(
      Effect.sync(() => {
        const socket = connect(Number(new URL(url).port), "127.0.0.1").on("error", () => {})
        const answered = once(socket.setEncoding("utf8"), "data").then(String, String)
        socket.write(text)
        return { socket, answer: Effect.promise(() => answered) }
      }),
      ({ socket }) => Effect.sync(() => socket.destroy())
    )
})

/** A file that says "corrupt" is rejected, and one that says "huge" fails. */
const converter: FakeConverter.Script = {
  validate: ({ content }) => {
    const text = Buffer.from(content.subarray(0, 100)).toString()
    if (text.includes("corrupt")) return FakeConverter.error("corrupt")
    return text.includes("huge") ? FakeConverter.error("memory_limit") : undefined
  }
}

const setUp = Effect.gen(function* () {
  const docflow = yield* Docflow.Docflow
  const url = yield* Server.listen(Server.make({ adminToken: Redacted.make(ADMIN) }), { port: 0, grace: 0 })
  return {
    ...clientOf(url),
    docflow,
    blobs: yield* TestDocflow.TestBlobs,
    drain: (workflows = []) => TestWorker.drain(workflows, { documents: true }),
    add: (text: string, labels = {}) =>
      Effect.map(docflow.submit({ filename: "a.pdf", content: bytes(text), ...labels }), ({ document }) => document),
    token: (name: string, roles: Array<Access.Role>, tenant?: string) =>
      Effect.map(docflow.tokens.create({ name, roles, tenant }), ({ secret }) => Redacted.value(secret))
  }
})

export type Given = Effect.Effect.Success<typeof setUp> & { readonly logs: ReadonlyArray<string> }

export const test = (name: string, body: (given: Given) => Generator<never, void, never>, options?: Docflow.Options) =>
  it.effect(name, () => {
    const logs: Array<string> = []
    const logger = Logger.make(({ message }) => void logs.push(String(message)))
    return Effect.flatMap(setUp, (given) => Effect.gen(() => body({ ...given, logs }))).pipe(
      Effect.scoped,
      Effect.provide(TestDocflow.layer({ converter, ...options })),
      Effect.provideService(Telemetry.LogOutcomes, false),
      Effect.provide(Logger.replace(Logger.defaultLogger, logger))
    )
  })
