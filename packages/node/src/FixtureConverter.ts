/**
 * A Converter for tests and demonstrations: a real process, under the real pool and budgets, whose faults are scripted.
 * It accepts any file but an empty one, and derives a small PNG and a title from the file's digest.
 */
import { Converter } from "docflow"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import * as Schema from "effect/Schema"
import type * as Scope from "effect/Scope"
import * as Budgets from "./converter/options.js"
import * as Pool from "./converter/pool.js"
import { serviceOf } from "./converter/service.js"

/**
 * | Fault | The process | The call fails with |
 * |---|---|---|
 * | `none` | works | |
 * | `unavailable` | says that it cannot work now | `converter_unavailable` |
 * | `crash` | dies of a signal | `converter_crashed` |
 * | `no_output` | exits with code 0 and no answer | `converter_crashed` |
 * | `empty_output` | answers with an empty PNG | `converter_crashed` |
 * | `huge_output` | makes more than `maxOutputBytes` | `output_limit` |
 * | `memory_hog` | allocates without end | `memory_limit` |
 * | `hang` | forks, writes a scratch file, ignores SIGTERM and blocks | `deadline_exceeded` |
 * | a rejection | gives that verdict | the same |
 */
export const Fault = Schema.Literal(
  "none",
  "unavailable",
  "crash",
  "no_output",
  "empty_output",
  "huge_output",
  "memory_hog",
  "hang",
  ...Converter.Rejection.literals
)
export type Fault = typeof Fault.Type

const Script = Schema.optional(Schema.Array(Fault))

/** For each method, what its first, second and later calls do. Calls past the end of a list succeed. */
export const Faults = Schema.Struct({ validate: Script, preview: Script, metadata: Script })
export type Faults = typeof Faults.Type

/** What a `hang` has left running and lying about. */
export const Hang = Schema.Struct({
  /** The converter's process, then the one that it forked. */
  pids: Schema.Array(Schema.Number),
  scratchFile: Schema.String
})
export type Hang = typeof Hang.Type

/** The real converter's budgets, and the script. */
export interface Options extends Budgets.Options {
  readonly faults?: Faults | undefined
  /** Runs when a `hang` has begun. */
  readonly onHang?: ((hang: Hang) => Effect.Effect<unknown>) | undefined
}

/** The Converter that `layer` provides. */
export const make: (options?: Options) => Effect.Effect<Converter.Service, never, Scope.Scope> = Effect.fnUntraced(
  function* (options: Options = {}) {
    const faults = Schema.decodeSync(Faults)(options.faults ?? {})
    const call = yield* Pool.make("fixture-converter", Budgets.budgetsOf(options))
    const calls: Record<keyof Faults, number> = { validate: 0, preview: 0, metadata: 0 }
    const onNotice = (notice: unknown): Effect.Effect<void> =>
      options.onHang?.(Schema.decodeUnknownSync(Hang)(notice)) ?? Effect.void

    return serviceOf((task) =>
      Effect.suspend(() => {
        const { operation } = task.request
        const isScripted = operation !== "text" && operation !== "countPages"
        const fault = (isScripted ? faults[operation]?.[calls[operation]++] : undefined) ?? "none"
        return call({ ...task, request: { ...task.request, fault }, onNotice })
      })
    )
  }
)

/** Its processes end with the Layer. */
export const layer = (options?: Options): Layer.Layer<Converter.Converter> =>
  Layer.scoped(Converter.Converter, make(options))
