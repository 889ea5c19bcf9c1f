/** The Converter for PDFs, images, text and office files: PDFium, sharp and LibreOffice, in a pool of child processes. */
import { Converter } from "docflow"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import type * as Scope from "effect/Scope"
import { INSTALL_LIBREOFFICE, locate } from "./converter/office/locate.js"
import * as Budgets from "./converter/options.js"
import * as Pool from "./converter/pool.js"
import { serviceOf } from "./converter/service.js"
import { converterConfig, type SettingError } from "./internal/docflow/settings.js"

/** Budgets for each call, and where LibreOffice is. */
export type Options = Budgets.Options

/** The `DOCFLOW_CONVERTER_*` and `DOCFLOW_LIBREOFFICE` settings. */
export const config: Effect.Effect<Options, SettingError> = converterConfig

const NO_LIBREOFFICE = {
  message: "LibreOffice was not found, so office files complete without a preview.",
  remedy: `${INSTALL_LIBREOFFICE} Then run "docflow reprocess --warning preview_unavailable".`
}

/** No process starts until the first call, and all end with the scope. An option out of range is a defect. */
export const make = (options: Options = {}): Effect.Effect<Converter.Service, never, Scope.Scope> =>
  Effect.suspend(() => Pool.make("converter", Budgets.budgetsOf(options))).pipe(
    Effect.map((pool) => ({
      ...serviceOf(pool),
      shortcomings: () => (options.libreOffice === false || locate(options.libreOffice) ? [] : [NO_LIBREOFFICE])
    }))
  )

/** Its processes end with the Layer. */
export const layer = (options?: Options): Layer.Layer<Converter.Converter> =>
  Layer.scoped(Converter.Converter, make(options))

/** The same, from `config`. */
export const layerConfig: Layer.Layer<Converter.Converter, SettingError> = Layer.scoped(
  Converter.Converter,
  Effect.flatMap(config, make)
)
