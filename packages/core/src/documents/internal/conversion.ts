/** The stages that read a document's bytes: validate, preview and metadata. */
import * as Effect from "effect/Effect"
import * as Either from "effect/Either"
import * as Schema from "effect/Schema"
import * as Stream from "effect/Stream"
import { type Outcome, Retry, Text, type Workflow } from "../../engine/index.js"
import * as Converter from "../Converter.js"
import * as Previews from "../Previews.js"
import { artifactOf, blobTrouble } from "./artifacts.js"
import { type Convert, converting, type Ports, render } from "./convert.js"
import { wantedOf } from "./groups.js"
import type { Described, Input, Previewed, Validated } from "./stored.js"

const MAX_FIELD_LENGTH = 1000
const MetadataJson = Schema.parseJson(Converter.Metadata)

type Attempt = Workflow.Attempt<Input, unknown>
type LaterAttempt = Workflow.Attempt<Input, { readonly validate: typeof Validated.Type }>

export const validate = (ports: Ports, attempt: Attempt): Effect.Effect<typeof Validated.Type, Outcome> =>
  converting(ports, attempt, (convert) => convert(ports.converter.validate))

const settingsOf = (ports: Ports, { input }: Attempt): Previews.Settings | undefined =>
  Previews.merge(input.settings, ports.settings)

const countPages = (
  converter: Converter.Service,
  source: Converter.TypedSource
): Effect.Effect<number, Converter.ConverterError> =>
  converter.countPages?.(source) ?? Effect.map(converter.metadata(source), ({ pages }) => pages ?? 1)

export const preview = (ports: Ports, attempt: LaterAttempt): Effect.Effect<typeof Previewed.Type, Outcome> =>
  converting(
    ports,
    attempt,
    Effect.fnUntraced(function* (convert) {
      const { converter } = ports
      const { mediaType } = attempt.results.validate
      const rendering = Previews.renderingOf(settingsOf(ports, attempt))
      const file = `${Previews.transformOf(converter.transforms.preview, rendering)}.${Previews.EXTENSIONS[rendering.format]}`
      const image = render(ports, convert, mediaType, { ...rendering, page: 1 })
      const { artifact } = yield* artifactOf(ports, attempt, ["preview", file], image)
      if (wantedOf(attempt.input) === undefined) return { artifact }
      const count = yield* convert((source) => countPages(converter, { ...source, mediaType }))
      return { artifact, paging: { count, ...rendering } }
    })
  ).pipe(
    Effect.catchIf(
      ({ reason }) => Schema.is(Converter.PreviewUnavailable)(reason),
      ({ message, reason }) => Effect.succeed({ warnings: [Text.clean(`${reason}: ${message}`, MAX_FIELD_LENGTH)] })
    )
  )

/** Bounds text, and drops what is blank or what JSON cannot hold. Padding goes first, so that it uses none of the bound. */
const tidy = (_field: string, value: unknown): unknown => {
  if (typeof value === "number") return Number.isFinite(value) ? value : undefined
  if (typeof value !== "string") return value
  return Text.clean(Text.clean(value, value.length).trim(), MAX_FIELD_LENGTH) || undefined
}

/** Checked before it is published, since a retry would reuse it. A parse error is not passed on: it quotes values. */
const serialize = (found: Converter.Metadata): Effect.Effect<Uint8Array, Outcome> =>
  Schema.decode(MetadataJson)(JSON.stringify(found, tidy)).pipe(
    Effect.mapBoth({
      onSuccess: (cleaned) => new TextEncoder().encode(JSON.stringify(cleaned)),
      onFailure: () => new Retry({ reason: "converter_crashed", message: "The converter gave malformed metadata." })
    })
  )

const describe = Effect.fnUntraced(function* (
  ports: Ports,
  attempt: LaterAttempt,
  convert: Convert
): Effect.fn.Return<typeof Described.Type, Outcome> {
  const { blobs, converter } = ports
  const extract = Effect.flatMap(
    convert((source) => converter.metadata({ ...source, ...attempt.results.validate })),
    serialize
  )
  const file = `${converter.transforms.metadata}.json`
  const { artifact, content } = yield* artifactOf(ports, attempt, ["metadata", file], extract)
  // The result is read from the artifact, so the two agree whichever attempt wrote it.
  const text = content
    ? new TextDecoder().decode(content)
    : yield* Effect.mapError(Stream.mkString(Stream.decodeText(blobs.read(artifact.key))), blobTrouble)
  // It may have been damaged since it was found whole. The next attempt then makes it again.
  const damaged = (): Retry =>
    new Retry({ reason: "blob_damaged", message: `${artifact.key} changed while it was read.` })
  return { artifact, metadata: yield* Either.mapLeft(Schema.decodeEither(MetadataJson)(text), damaged) }
})

const withRemedy = ({ exit, message, reason }: Converter.ConverterError): Converter.ConverterError => {
  const remedy = Schema.is(Converter.Limit)(reason)
    ? " It was reading the text, which DOCFLOW_TEXT=false leaves out."
    : ""
  return new Converter.ConverterError({ exit, reason, message: message + remedy })
}

/** A document with no text gets no artifact. The text itself goes nowhere but into the artifact. */
const keepText = Effect.fnUntraced(function* (
  ports: Ports,
  attempt: LaterAttempt,
  convert: Convert
): Effect.fn.Return<Pick<typeof Described.Type, "text" | "warnings">, Outcome> {
  const { text, transforms } = ports.converter
  if (text === undefined || settingsOf(ports, attempt)?.text === false) return {}
  const layer = yield* convert((source) =>
    Effect.mapError(text({ ...source, ...attempt.results.validate }, Previews.MAX_TEXT_BYTES), withRemedy)
  )
  if (layer === undefined) return {}
  const noting = { input: attempt.input, note: () => attempt.note({ textBytes: layer.utf8.length }) }
  const { artifact } = yield* artifactOf(
    ports,
    noting,
    ["metadata", `${transforms.metadata}.txt`],
    Effect.succeed(layer.utf8)
  )
  return { text: artifact, warnings: layer.truncated ? ["text_truncated"] : undefined }
})

export const metadata = (ports: Ports, attempt: LaterAttempt): Effect.Effect<typeof Described.Type, Outcome> =>
  converting(ports, attempt, (convert) =>
    Effect.zipWith(describe(ports, attempt, convert), keepText(ports, attempt, convert), (facts, text) => ({
      ...facts,
      ...text
    }))
  )
