/** How a stage calls the converter: on one local copy of the input, and on record. */
import * as Effect from "effect/Effect"
import * as Scope from "effect/Scope"
import { type Outcome, Retry, type Workflow } from "../../engine/index.js"
import type * as Blobs from "../Blobs.js"
import * as Converter from "../Converter.js"
import type * as Previews from "../Previews.js"
import { blobTrouble, checkInput } from "./artifacts.js"
import { countExit } from "./converterExits.js"
import type { Input } from "./stored.js"

export interface Ports {
  readonly blobs: Blobs.Service
  readonly converter: Converter.Service
  /** This process's own. A worker uses each for documents whose submitter did not give it. */
  readonly settings?: Previews.Settings | undefined
}

export type Convert = <A>(
  call: (source: Converter.Source) => Effect.Effect<A, Converter.ConverterError>
) => Effect.Effect<A, Outcome>

/** The input is fetched at the first call, if there is one. The record has the last exit class and the total time. */
export const converting = <A>(
  { blobs }: Ports,
  { input, note }: Workflow.Context<Input>,
  use: (convert: Convert) => Effect.Effect<A, Outcome>
): Effect.Effect<A, Outcome> =>
  Effect.scopedWith((scope) => {
    let [fetched, converterMs]: [string | undefined, number] = [undefined, 0]
    return use(
      Effect.fnUntraced(function* (call) {
        fetched ??= yield* Effect.mapError(Scope.extend(blobs.localFile(input.blob), scope), blobTrouble)
        const check = checkInput(blobs, input, fetched)
        const clock = yield* Effect.clock
        const startedAt = clock.unsafeCurrentTimeMillis()
        const record = (exit: Converter.ExitClass): Effect.Effect<void> => {
          converterMs += clock.unsafeCurrentTimeMillis() - startedAt
          return Effect.zipRight(note({ converterExit: exit, converterMs }), countExit(exit))
        }
        return yield* call({ path: fetched, bytes: input.bytes }).pipe(
          Effect.onInterrupt(() => record("killed")),
          Effect.tap(() => record("ok")),
          // Whatever the converter says stands only if it read the bytes that were submitted.
          Effect.tapError((error) => Effect.zipRight(record(error.exit), check)),
          Effect.mapError((error) => (error._tag === "ConverterError" ? Converter.outcomeOf(error) : error)),
          Effect.tap(() => check)
        )
      })
    )
  })

export const render = (
  { converter }: Ports,
  convert: Convert,
  mediaType: string,
  view: Converter.View
): Effect.Effect<Uint8Array, Outcome> =>
  convert((source) => converter.preview({ ...source, mediaType }, view)).pipe(
    Effect.map(({ image }) => image),
    Effect.filterOrFail(
      (image) => image.length > 0,
      () => new Retry({ reason: "converter_crashed", message: "The converter gave an empty preview." })
    )
  )
