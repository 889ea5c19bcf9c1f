/** A Converter that runs external programs for some calls, and leaves the rest to the Converter beneath it. */
import { resolve } from "node:path"
import { Blobs, Converter } from "docflow"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import type * as Scope from "effect/Scope"
import * as Commands from "./converter/command.js"
import { Failure } from "./converter/failure.js"
import * as Budgets from "./converter/options.js"
import { FIRST_PAGE, laneOf } from "./converter/service.js"
import { errorOf } from "./converter/subprocess.js"
import { converterConfig, type SettingError } from "./internal/docflow/settings.js"

/** An exit code stands for a reason, such as `corrupt` or `converter_unavailable`. */
export type Command = Commands.Command<Converter.ConverterError["reason"]>

/** A command whose result is parsed. */
export interface Reading<A> extends Command {
  /** Takes the program's result as UTF-8. */
  readonly parse: (output: string) => A
}

/** Each gives the command for a file, or undefined to leave that file to the Converter beneath. Paths are absolute. */
export interface Tools {
  /** Part of the keys of what these make, such as `pdftoppm-v1`. Change it whenever they would make something else. */
  readonly transform: string
  /** With undefined from `parse`, too, the file is left to the Converter beneath. */
  readonly validate?:
    | ((source: Converter.Source) => Reading<{ readonly mediaType: string } | undefined> | undefined)
    | undefined
  /** The program makes a PNG, JPEG, WebP, GIF or TIFF, which is then brought to the size and format of the settings. */
  readonly preview?: ((source: Converter.TypedSource, view: Converter.View) => Command | undefined) | undefined
  readonly metadata?:
    | ((source: Converter.TypedSource) => Reading<Omit<Converter.Metadata, "mediaType" | "bytes">> | undefined)
    | undefined
}

type Converting<A> = Effect.Effect<A, Converter.ConverterError>

const absolute = <S extends Converter.Source>(source: S): S => ({ ...source, path: resolve(source.path) })

const onExit = (reason: Converter.ConverterError["reason"], message: string): Converter.ConverterError =>
  errorOf({ reason, message }, "error")

/** What `parse` throws is not passed on: it may quote the document. */
const read = <A>(run: Commands.Run, reading: Reading<A>): Converting<A> =>
  Effect.tryMap(run(reading, { lane: "quick", onExit }), {
    try: ({ output }) => reading.parse(new TextDecoder().decode(output)),
    catch: () =>
      errorOf(new Failure("converter_crashed", `The output of ${reading.command} could not be parsed.`), "ok")
  })

const over = (beneath: Converter.Service, tools: Tools, run: Commands.Run): Converter.Service => {
  const transformOf = (stage: "preview" | "metadata"): string =>
    Blobs.checkKey(tools[stage] ? `${beneath.transforms[stage]}-${tools.transform}` : beneath.transforms[stage])
  const metadata: Converter.Service["metadata"] = (source) =>
    Effect.suspend(() => {
      const reading = tools.metadata?.(absolute(source))
      const { bytes, mediaType } = source
      return reading
        ? Effect.map(read(run, reading), (facts) => ({ ...facts, mediaType, bytes }))
        : beneath.metadata(source)
    })
  const { countPages, text } = beneath
  return {
    ...beneath,
    transforms: { preview: transformOf("preview"), metadata: transformOf("metadata") },
    validate: Effect.fnUntraced(function* (source) {
      const reading = tools.validate?.(absolute(source))
      return (reading && (yield* read(run, reading))) ?? (yield* beneath.validate(source))
    }),
    preview: Effect.fnUntraced(function* (source, view = FIRST_PAGE) {
      const command = tools.preview?.(absolute(source), view)
      if (command === undefined) return yield* beneath.preview(source, view)
      return { image: (yield* run(command, { lane: laneOf(view), rendering: view, onExit })).output }
    }),
    metadata,
    countPages: (source) =>
      countPages && tools.preview?.(absolute(source), FIRST_PAGE) === undefined
        ? countPages(source)
        : Effect.map(metadata(source), ({ pages }) => pages ?? 1),
    // A type that only the tools know has no text, and must not be rejected for that.
    text: (source, maxBytes) =>
      Effect.catchIf(
        text?.(source, maxBytes) ?? Effect.succeed(undefined),
        ({ reason }) => reason === "unsupported_type",
        () => Effect.succeed(undefined)
      )
  }
}

/** `budgets` are for the programs. A transform or a budget that is out of range is a defect. */
export const make: (
  tools: Tools,
  budgets?: Budgets.Options
) => Effect.Effect<Converter.Service, never, Converter.Converter | Scope.Scope> = Effect.fnUntraced(function* (
  tools: Tools,
  budgets: Budgets.Options = {}
) {
  return over(yield* Converter.Converter, tools, yield* Commands.makeRun(Budgets.budgetsOf(budgets)))
})

/** Provide it with the Converter beneath, such as `NodeConverter.layer`. */
export const layer = (
  tools: Tools,
  budgets?: Budgets.Options
): Layer.Layer<Converter.Converter, never, Converter.Converter> =>
  Layer.scoped(Converter.Converter, make(tools, budgets))

/** With the budgets of the `DOCFLOW_CONVERTER_*` settings. */
export const layerConfig = (tools: Tools): Layer.Layer<Converter.Converter, SettingError, Converter.Converter> =>
  Layer.unwrapEffect(Effect.map(converterConfig, (budgets) => layer(tools, budgets)))
