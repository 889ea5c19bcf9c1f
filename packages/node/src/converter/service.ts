/** The Converter port, as requests to a pool. */
import { resolve } from "node:path"
import { Converter, Previews } from "docflow"
import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import type { Call, Lane } from "./pool.js"
import { Counted, Previewed, type Question, type Request, Stretch, Validated } from "./protocol.js"
import { malformed } from "./subprocess.js"

type Converting<A> = Effect.Effect<A, Converter.ConverterError>

const TRANSFORMS: Converter.Service["transforms"] = { preview: "transform-v2", metadata: "transform-v1" }

export const FIRST_PAGE: Converter.View = { ...Previews.DEFAULT_RENDERING, page: 1 }

export const laneOf = ({ page }: Pick<Converter.View, "page">): Lane => (page === 1 ? "heavy" : "bulk")

export const serviceOf = (call: Call<Request>): Required<Omit<Converter.Service, "shortcomings">> => {
  const ask = <A, I>(
    source: Converter.Source,
    question: Question,
    answer: Schema.Schema<A, I>,
    lane: Lane = "quick"
  ): Converting<A> => {
    const path = resolve(source.path)
    return Effect.flatMap(call({ request: { ...question, path, bytes: source.bytes }, lane, path }), (result) =>
      Effect.mapError(Schema.decodeUnknown(answer)(result), malformed)
    )
  }

  const text = Effect.fnUntraced(function* (source: Converter.Source, limit: number) {
    const stretches: Array<Stretch> = []
    for (let page: number | undefined = 1, maxBytes = limit; page !== undefined;) {
      const stretch: Stretch = yield* ask(source, { operation: "text", page, maxBytes }, Stretch)
      stretches.push(stretch)
      maxBytes -= stretch.utf8.length
      page = stretch.next
    }
    if (stretches.every(({ blank }) => blank)) return undefined
    return {
      utf8: Buffer.concat(stretches.map(({ utf8 }) => utf8)),
      truncated: stretches.some(({ truncated }) => truncated)
    }
  })

  return {
    transforms: TRANSFORMS,
    validate: (source) => ask(source, { operation: "validate" }, Validated),
    preview: (source, { format, page, size } = FIRST_PAGE) =>
      ask(source, { operation: "preview", format, page, size }, Previewed, laneOf({ page })),
    metadata: (source) => ask(source, { operation: "metadata" }, Converter.Metadata),
    // For some formats this takes a whole conversion.
    countPages: (source) =>
      Effect.map(ask(source, { operation: "countPages" }, Counted, "heavy"), ({ pages }) => pages),
    text
  }
}
