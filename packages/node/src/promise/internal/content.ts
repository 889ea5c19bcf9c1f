/** Takes bytes in the forms that Node and web servers hand out. */
import { IncomingMessage } from "node:http"
import { Readable } from "node:stream"
import { InvalidInput, TooLarge, type Upload } from "docflow"
import * as Effect from "effect/Effect"
import * as Option from "effect/Option"
import * as Predicate from "effect/Predicate"
import * as Stream from "effect/Stream"

/** By shape, so that Node's and the DOM's types both fit. At run time each is async iterable. */
type WebStream = { readonly getReader: () => unknown }
type WebBlob = { readonly size: number; readonly stream: () => WebStream }

/** A Buffer, a Node or web stream, a Blob or File, or any async iterable of bytes. */
export type Content = Uint8Array | ArrayBuffer | WebBlob | WebStream | AsyncIterable<Uint8Array>

export type Given<Rest = unknown> = Omit<Upload, "content"> & { readonly content: Content } & Rest

const notBytes = (): InvalidInput =>
  new InvalidInput({
    message: "The content must be bytes, not text: a Buffer, a stream with no encoding, a Blob or an async iterable."
  })

const isIterable = (value: unknown): value is AsyncIterable<unknown> =>
  Predicate.hasProperty(value, Symbol.asyncIterator)
const isBlob = (value: unknown): value is WebBlob => Predicate.hasProperty(value, "size") && "stream" in value

const SPENT =
  "The content has been read already, as by a body parser or an earlier call. Give its bytes, or a new stream."

/** Such a stream would pass for an empty file, and take its key for good. */
const isSpent = (content: Content): boolean =>
  content instanceof Readable ? content.readableEnded : Readable.isDisturbed(content as Readable)

const CUT = "The form's parser cut the file off at its own size limit. Raise its limits.fileSize."

/** A file in a multipart form, from busboy. */
const isPart = (content: Content): content is Readable & { readonly truncated: unknown } =>
  content instanceof Readable && "truncated" in content

/** `Stream.fromAsyncIterable` awaits `return`, which never settles behind a read that has stalled. */
const streamOf = (source: AsyncIterable<unknown>): Stream.Stream<Uint8Array, unknown> =>
  Stream.acquireRelease(
    Effect.sync(() => source[Symbol.asyncIterator]()),
    (iterator) => Effect.sync(() => void Promise.resolve(iterator.return?.()).catch(() => {}))
  ).pipe(
    Stream.flatMap((iterator) =>
      Stream.repeatEffectOption(
        Effect.flatMap(
          Effect.tryPromise({ try: async () => iterator.next(), catch: Option.some }),
          ({ done, value }) => {
            if (done) return Effect.fail(Option.none())
            return value instanceof Uint8Array ? Effect.succeed(value) : Effect.fail(Option.some(notBytes()))
          }
        )
      )
    )
  )

/** The rest of a refused request is dropped, as Node does with an unread one, so that its connection stays usable. */
async function* bodyOf(body: Readable): AsyncIterable<unknown> {
  try {
    yield* body.iterator({ destroyOnReturn: false })
  } finally {
    body.resume()
  }
  // Busboy, and so @fastify/multipart at 1 MiB by default, ends a file at its limit as if it were whole.
  if (isPart(body) && body.truncated) throw new TooLarge({ message: CUT })
}

const uploadOf = ({
  bytes,
  content
}: Given): Effect.Effect<Pick<Upload<unknown>, "bytes" | "content">, InvalidInput> => {
  if (content instanceof Uint8Array) return Effect.succeed({ bytes, content })
  if (content instanceof ArrayBuffer) return Effect.succeed({ bytes, content: new Uint8Array(content) })
  if (isSpent(content)) return new InvalidInput({ message: SPENT })
  if (content instanceof IncomingMessage) {
    const length = content.headers["content-length"]
    return Effect.succeed({ bytes: bytes ?? (length ? Number(length) : undefined), content: streamOf(bodyOf(content)) })
  }
  if (isPart(content)) return Effect.succeed({ bytes, content: streamOf(bodyOf(content)) })
  const [source, size] = isBlob(content) ? [content.stream(), content.size] : [content]
  return isIterable(source) ? Effect.succeed({ bytes: bytes ?? size, content: streamOf(source) }) : notBytes()
}

/** A Node stream is destroyed at the end, read or not; but not a request or a part of one, whose socket must carry the answer. */
export const withContent = <Rest, A, E>(
  given: Given<Rest>,
  use: (upload: Upload<unknown> & Omit<Given<Rest>, "content">) => Effect.Effect<A, E>
): Effect.Effect<A, E | InvalidInput> => {
  const { content } = given
  // An error that comes before the first read would otherwise end the process. The read still gets it.
  if (content instanceof Readable) content.on("error", () => {})
  const release = Effect.sync(() => {
    if (isPart(content)) content.resume()
    else if (content instanceof Readable && !(content instanceof IncomingMessage)) content.destroy()
  })
  return Effect.ensuring(
    Effect.flatMap(uploadOf(given), (upload) => use({ ...given, ...upload })),
    release
  )
}
