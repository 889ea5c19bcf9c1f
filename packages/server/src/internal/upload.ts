/** The file in a request: its whole body, or the one file of a form. Neither is held in memory or in a temporary file. */
import type { HttpServerRequest } from "@effect/platform/HttpServerRequest"
import { Busboy, type BusboyFileStream } from "@fastify/busboy"
import type { Upload } from "docflow"
import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import type * as Schema from "effect/Schema"
import type * as Scope from "effect/Scope"
import * as Stream from "effect/Stream"
import { type Problem, problem } from "../api/Problem.js"
import { type Content, chunksOf, contentOf, decode, lengthOf, unreadable } from "./body.js"

/** For all of a form but its file. */
const MAX_FORM_BYTES = 2 ** 20

interface Received {
  readonly content: Content
  readonly bytes?: number | undefined
  /** Those of the form's fields that were asked for. `filename` is by default the file's own name. */
  readonly fields: Readonly<Record<string, string>>
}

const invalid = (detail: string): Problem => problem("invalid_input", detail)

const readForm = Effect.fnUntraced(function* (
  request: HttpServerRequest,
  names: ReadonlyArray<string>
): Effect.fn.Return<Received, Problem, Scope.Scope> {
  const headers = { "content-type": request.headers["content-type"] ?? "" }
  const parser = yield* Effect.try({ try: () => new Busboy({ headers }), catch: unreadable })
  const [found, ended] = yield* Effect.all([Deferred.make<Received, Problem>(), Deferred.make<void, Problem>()])
  const fields: Record<string, string> = {}
  let file: BusboyFileStream | undefined
  let received = 0
  const refuse = (cause: Problem): void => {
    Deferred.unsafeDone(found, Exit.fail(cause))
    Deferred.unsafeDone(ended, Exit.fail(cause))
  }

  parser.on("field", (name, value) => {
    // A browser sends the fields that were left empty too.
    if (!names.includes(name) || value === "") return
    if (file) refuse(invalid(`The form's field "${name}" must come before its file.`))
    fields[name] = value
  })
  parser.on("file", (_name, stream, filename) => {
    stream.on("error", (error) => refuse(unreadable(error)))
    if (file) return refuse(invalid("The form has more than one file. Send each in a request of its own."))
    file = stream
    // The file ends only with the form, so that nothing is kept of a form that turns out to be bad.
    const content = chunksOf(stream).pipe(
      Stream.concat(Stream.execute(Deferred.await(ended))),
      Stream.interruptWhen(Effect.zipRight(Deferred.await(ended), Effect.never))
    )
    Deferred.unsafeDone(found, Exit.succeed({ content, fields: { filename, ...fields } }))
  })
  parser.on("error", (error) => refuse(unreadable(error)))
  parser.on("finish", () => (file ? Deferred.unsafeDone(ended, Exit.void) : refuse(invalid("The form has no file."))))

  const write = (chunk: Uint8Array): Effect.Effect<void, Problem> =>
    Effect.async((resume) => {
      if (received - (file?.bytesRead ?? 0) > MAX_FORM_BYTES) {
        const detail = `The form, apart from its file, is over the limit of ${MAX_FORM_BYTES} bytes.`
        return resume(Effect.fail(problem("too_large", detail)))
      }
      received += chunk.length
      parser.write(chunk, () => resume(Effect.void))
    })
  yield* Stream.runForEach(contentOf(request), write).pipe(
    Effect.map(() => parser.end()),
    Effect.catchAllDefect((thrown) => Effect.fail(unreadable(thrown))),
    Effect.mapError(refuse),
    Effect.forkScoped
  )
  return yield* Deferred.await(found)
})

type Named = { readonly filename?: string | undefined }

/** The file, with the options that `schema` knows: those of the form, and over them those of the URL. */
export const receive = Effect.fnUntraced(function* <Options extends Named, Encoded>(
  request: HttpServerRequest,
  schema: Schema.Schema<Options, Encoded> & { readonly fields: object },
  query: Options
): Effect.fn.Return<Options & Upload<Problem>, Problem, Scope.Scope> {
  const { fields, ...file }: Received = /^\s*multipart\/form-data/i.test(request.headers["content-type"] ?? "")
    ? yield* readForm(request, Object.keys(schema.fields))
    : { content: contentOf(request), bytes: lengthOf(request), fields: {} }
  const options: Options = { ...(yield* decode(schema, fields)), ...query }
  const { filename } = options
  if (!filename) return yield* Effect.fail(invalid("Name the file, as in ?filename=contract.pdf."))
  return { ...options, ...file, filename }
})
