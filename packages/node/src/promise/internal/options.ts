/** The client's options, as those of the Layer. */
import { type DeadLetters, InvalidInput } from "docflow"
import * as Effect from "effect/Effect"
import { settings, withVariables } from "../../internal/docflow/settings.js"
import type * as NodeDocflow from "../../NodeDocflow.js"
import * as NodeTelemetry from "../../NodeTelemetry.js"
import { type Abortable, fromAsync } from "./bridge.js"
import { retryPolicy, WORKING } from "./names.js"
import { checked, only } from "./strict.js"

/** For `open` and `migrate`. */
export interface Options extends Omit<NodeDocflow.Options, "onDeadLetter"> {
  /** Runs as a job of its own each time that a document fails, and is tried again if it throws. */
  readonly onDeadLetter?: ((added: DeadLetters.Added, context: Abortable) => unknown) | undefined
  /** Takes whatever is not given here from the `DOCFLOW_*` variables. Default false. */
  readonly env?: boolean | undefined
  /** The least level that is logged. Default `info`. */
  readonly logLevel?: NodeTelemetry.Level | undefined
}

const STAGES = ["validate", "preview", "metadata", "pages", "manifest", "finalize", "notify"] as const

const check = only<Omit<Options, "workflow">>()(
  [
    "blobs",
    "converter",
    "databaseMaxConnections",
    "databaseSchema",
    "databaseUrl",
    "env",
    "events",
    "home",
    "knownQueues",
    "logLevel",
    "maxDeadLetters",
    "maxInputBytes",
    "onDeadLetter",
    "previewFormat",
    "previewSize",
    "retry",
    "stages",
    "text",
    "tools",
    "webhook",
    "worker"
  ],
  {
    converter: only<Options["converter"]>()([
      "deadline",
      "memoryMiB",
      "maxPixels",
      "maxOutputBytes",
      "processes",
      "libreOffice",
      "confineLibreOffice"
    ]),
    logLevel: (level = "info") =>
      NodeTelemetry.isLevel(level)
        ? undefined
        : new InvalidInput({ message: `The option logLevel must be ${settings.logLevel.expected}.` }),
    retry: only<Options["retry"]>()(STAGES, Object.fromEntries(STAGES.map((stage) => [stage, retryPolicy]))),
    tools: only<Options["tools"]>()(["transform", "validate", "preview", "metadata"]),
    webhook: only<Options["webhook"]>()(["url", "secret", "timeout"]),
    worker: only<Options["worker"]>()(WORKING)
  }
)

export const settingsOf = Effect.fnUntraced(function* (
  given: Options
): Effect.fn.Return<NodeDocflow.Options, NodeDocflow.SettingError> {
  const { env, onDeadLetter, ...rest } = checked(check, given)
  const options: NodeDocflow.Options = {
    ...rest,
    onDeadLetter: onDeadLetter && ((added) => fromAsync((signal) => onDeadLetter(added, { signal })))
  }
  return env ? yield* withVariables(options) : options
})
