/** Reads a request's body, within limits on its size and pace. */
import { IncomingMessage } from "node:http"
import { Readable } from "node:stream"
import { HttpServerRequest } from "@effect/platform/HttpServerRequest"
import * as Clock from "effect/Clock"
import * as Effect from "effect/Effect"
import * as Option from "effect/Option"
import * as ParseResult from "effect/ParseResult"
import * as Schema from "effect/Schema"
import * as Stream from "effect/Stream"
import { type Problem, problem } from "../api/Problem.js"
import { malformed } from "./problems.js"

const MAX_JSON_BYTES = 2 ** 20
const PATIENCE_MS = 30_000
/** Each byte earns a millisecond of waiting, so a sender must keep up 1 kB/s. */
const MS_PER_BYTE = 1
const LINGER_MS = 5000

export type Content = Stream.Stream<Uint8Array, Problem>

/**
 * Unlike the library's adapters, this fails if `readable` was cut off before it was read, and leaves it open when the
 * reader stops, so that a refusal can still be sent.
 */
export const chunksOf = (readable: Readable): Content =>
  Stream.suspend(() => {
    const iterator: AsyncIterator<Uint8Array> = readable.iterator({ destroyOnReturn: false })
    const next = Effect.tryPromise({
      try: () => iterator.next(),
      catch: (error) => Option.some(unreadable(error))
    })
    return Stream.repeatEffectOption(
      Effect.flatMap(next, (step) => (step.done ? Effect.fail(Option.none()) : Effect.succeed(step.value)))
    )
  })

export const unreadable = (error: unknown): Problem =>
  problem("invalid_input", `The body is cut short or malformed: ${error instanceof Error ? error.message : error}.`)

/** Counts only the time spent waiting for the sender, and not that in which the reader is busy. */
const paced = (content: Content): Content =>
  Stream.unwrapScoped(
    Effect.map(Stream.toPull(content), (pull) => {
      let creditMs = PATIENCE_MS
      const onTimeout = (): Option.Option<Problem> =>
        Option.some(problem("too_slow", "The body stalled for 30 seconds, or came at less than 1 kB a second."))
      return Stream.repeatEffectChunkOption(
        Effect.gen(function* () {
          const began = yield* Clock.currentTimeMillis
          const chunks = yield* Effect.timeoutFail(pull, { duration: creditMs, onTimeout })
          creditMs -= (yield* Clock.currentTimeMillis) - began
          for (const { length } of chunks) creditMs = Math.min(creditMs + length * MS_PER_BYTE, PATIENCE_MS)
          return chunks
        })
      )
    })
  )

export const contentOf = ({ source }: HttpServerRequest): Content => {
  if (source instanceof Readable) return paced(chunksOf(source))
  const { body } = source as Request
  return body ? paced(Stream.fromReadableStream(() => body, unreadable)) : Stream.empty
}

export const lengthOf = ({ headers }: HttpServerRequest): number | undefined =>
  headers["content-length"] === undefined ? undefined : Number(headers["content-length"])

const atMost = (content: Content, maxBytes: number): Content =>
  Stream.mapAccumEffect(content, 0, (seen, chunk) =>
    seen + chunk.length > maxBytes
      ? Effect.fail(problem("too_large", `A JSON body is over the limit of ${maxBytes} bytes.`))
      : Effect.succeed([seen + chunk.length, chunk] as const)
  )

export const decode = <A, I>(schema: Schema.Schema<A, I>, value: unknown): Effect.Effect<A, Problem> =>
  Effect.mapError(Schema.decodeUnknown(schema)(value), (error) =>
    malformed(ParseResult.ArrayFormatter.formatErrorSync(error))
  )

/** The body as JSON, whatever type it claims. No body is an empty object. */
export const json = <A, I>(schema: Schema.Schema<A, I>): Effect.Effect<A, Problem, HttpServerRequest> =>
  Effect.flatMap(HttpServerRequest, (request) =>
    Stream.mkString(Stream.decodeText(atMost(contentOf(request), MAX_JSON_BYTES)))
  ).pipe(Effect.flatMap((body) => decode(Schema.parseJson(schema), body || "{}")))

/** Closing on a sender at once would lose it the answer, so what is left of its body is dropped, for a short while. */
export const dropRest = ({ source }: HttpServerRequest): void => {
  if (!(source instanceof IncomingMessage) || source.readableEnded) return
  source.removeAllListeners("readable").resume()
  if (!source.complete) setTimeout(() => source.complete || source.destroy(), LINGER_MS).unref()
}
