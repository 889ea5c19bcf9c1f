/** The stages that read a document's bytes: validate, preview and metadata. */
import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import * as Stream from "effect/Stream"
import { Discard, type Outcome, Retry, Text, type Workflow } from "../../engine/index.js"
import type * as Blobs from "../Blobs.js"
import * as Converter from "../Converter.js"
import { artifactOf, blobTrouble, checkInput } from "./artifacts.js"
import { countExit } from "./converterExits.js"
import type { Described, Input, Previewed, Validated } from "./stored.js"

const MAX_FIELD_LENGTH = 1000
const MetadataJson = Schema.parseJson(Converter.Metadata)

export interface Ports {
  readonly blobs: Blobs.Service
  readonly converter: Converter.Service
}

type Attempt = Workflow.Attempt<Input, unknown>
type LaterAttempt = Workflow.Attempt<Input, { readonly validate: typeof Validated.Type }>

const outcomeOf = ({ message, reason }: Converter.ConverterError): Outcome => {
  if (Schema.is(Converter.Rejection)(reason)) return new Discard({ fault: "input", reason, message })
  return Schema.is(Converter.Limit)(reason)
    ? new Discard({ fault: "environment", reason, message })
    : new Retry({ reason, message })
}

/** Runs one call of the converter on the input, and puts its exit class and duration on record. */
const convert = <A>(
  { blobs }: Ports,
  { input, note }: Attempt,
  call: (source: Converter.Source) => Effect.Effect<A, Converter.ConverterError>
): Effect.Effect<A, Outcome> =>
  Effect.gen(function* () {
    const path = yield* Effect.mapError(blobs.localFile(input.blob), blobTrouble)
    const clock = yield* Effect.clock
    const startedAt = clock.unsafeCurrentTimeMillis()
    const record = (exit: Converter.ExitClass): Effect.Effect<void> =>
      Effect.zipRight(
        note({ converterExit: exit, converterMs: clock.unsafeCurrentTimeMillis() - startedAt }),
        countExit(exit)
      )
    return yield* call({ path, bytes: input.bytes }).pipe(
      Effect.onInterrupt(() => record("killed")),
      Effect.tap(() => record("ok")),
      // Whatever the converter says stands only if it read the bytes that were submitted.
      Effect.tapError((error) => Effect.zipRight(record(error.exit), checkInput(blobs, input))),
      Effect.mapError((error) => (error._tag === "ConverterError" ? outcomeOf(error) : error)),
      Effect.tap(() => checkInput(blobs, input))
    )
  }).pipe(Effect.scoped)

export const validate = (ports: Ports, attempt: Attempt): Effect.Effect<typeof Validated.Type, Outcome> =>
  convert(ports, attempt, ports.converter.validate)

export const preview = (ports: Ports, attempt: LaterAttempt): Effect.Effect<typeof Previewed.Type, Outcome> => {
  const { converter } = ports
  const render = convert(ports, attempt, (source) =>
    converter.preview({ ...source, ...attempt.results.validate })
  ).pipe(
    Effect.map(({ image }) => image),
    Effect.filterOrFail(
      (image) => image.length > 0,
      () => new Retry({ reason: "converter_crashed", message: "The converter gave an empty preview." })
    )
  )
  const published = artifactOf(ports, attempt, ["preview", `${converter.transforms.preview}.png`], render)
  return Effect.map(published, ({ artifact }) => ({ artifact }))
}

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

export const metadata = Effect.fnUntraced(function* (
  ports: Ports,
  attempt: LaterAttempt
): Effect.fn.Return<typeof Described.Type, Outcome> {
  const { blobs, converter } = ports
  const extract = Effect.flatMap(
    convert(ports, attempt, (source) => converter.metadata({ ...source, ...attempt.results.validate })),
    serialize
  )
  const file = `${converter.transforms.metadata}.json`
  const { artifact, content } = yield* artifactOf(ports, attempt, ["metadata", file], extract)
  // The result is read from the artifact, so the two agree whichever attempt wrote it.
  const bytes = content ? Stream.succeed(content) : blobs.read(artifact.key)
  const text = yield* Effect.mapError(Stream.mkString(Stream.decodeText(bytes)), blobTrouble)
  return { artifact, metadata: Schema.decodeSync(MetadataJson)(text) }
})
