/** What a worker's surroundings can ask of its telemetry. */
import * as Context from "effect/Context"
import * as Layer from "effect/Layer"
import type { Reader } from "../../Reader.js"

/** Whether workers log how attempts and runs end. A program that reports that by itself provides false. */
export class LogOutcomes extends Context.Reference<LogOutcomes>()("docflow/Telemetry/LogOutcomes", {
  defaultValue: (): boolean => true
}) {}

/** Built while a worker runs, so that a process which runs none exports no metrics and reads no gauges. */
export class WorkerLayer extends Context.Reference<WorkerLayer>()("docflow/Telemetry/WorkerLayer", {
  defaultValue: (): Layer.Layer<never, never, Reader> => Layer.empty
}) {}
