/** Counts how the converter's processes come out of their calls. */
import type * as Effect from "effect/Effect"
import * as Metric from "effect/Metric"
import type { ExitClass } from "../Converter.js"

const exits = Metric.counter("docflow_converter_exits_total", {
  description: "Calls of the converter, by how its process came out of them.",
  incremental: true
})

export const countExit = (exit: ExitClass): Effect.Effect<void> => Metric.increment(Metric.tagged(exits, "exit", exit))
