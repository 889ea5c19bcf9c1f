/** The client's options, as those of the Layer. */
import { type DeadLetters, InvalidInput } from "docflow"
import * as Effect from "effect/Effect"
import { withVariables } from "../../internal/docflow/settings.js"
import type * as NodeDocflow from "../../NodeDocflow.js"
import type * as NodeTelemetry from "../../NodeTelemetry.js"
import { type Abortable, fromAsync } from "./bridge.js"

/** For `open` and `migrate`. */
export interface Options extends Omit<NodeDocflow.Options, "onDeadLetter"> {
  /** Runs as a job of its own each time that a document fails, and is tried again if it throws. */
  readonly onDeadLetter?: ((added: DeadLetters.Added, context: Abortable) => unknown) | undefined
  /** Takes whatever is not given here from the `DOCFLOW_*` variables. Default false. */
  readonly env?: boolean | undefined
  /** The least level that is logged. Default `info`. */
  readonly logLevel?: NodeTelemetry.Level | undefined
}

/** Plain JavaScript has no compiler to notice a misspelt option, and would go on without its server or its webhook. */
const NAMES = Object.keys({
  blobs: true,
  converter: true,
  databaseMaxConnections: true,
  databaseSchema: true,
  databaseUrl: true,
  env: true,
  events: true,
  home: true,
  knownQueues: true,
  logLevel: true,
  maxDeadLetters: true,
  maxInputBytes: true,
  onDeadLetter: true,
  previewFormat: true,
  previewSize: true,
  retry: true,
  stages: true,
  text: true,
  tools: true,
  webhook: true,
  worker: true
} satisfies Record<Exclude<keyof Options, "workflow">, true>)

export const settingsOf = Effect.fnUntraced(function* ({
  env,
  onDeadLetter,
  ...rest
}: Options): Effect.fn.Return<NodeDocflow.Options, InvalidInput | NodeDocflow.SettingError> {
  const unknown = Object.keys(rest).find((name) => !NAMES.includes(name))
  if (unknown !== undefined)
    return yield* new InvalidInput({
      message: `There is no option ${JSON.stringify(unknown)}. Use: ${NAMES.join(", ")}.`
    })
  const options: NodeDocflow.Options = {
    ...rest,
    onDeadLetter: onDeadLetter && ((added) => fromAsync((signal) => onDeadLetter(added, { signal })))
  }
  return env ? yield* withVariables(options) : options
})
