/** Reads stages' stored outputs back as the values that their handlers returned. */
import * as Effect from "effect/Effect"
import * as Either from "effect/Either"
import type { Results, Run } from "../Model.js"
import type * as Reader from "../Reader.js"
import type { StoreError } from "../Store.js"
import type { Handler } from "../Workflow.js"
import * as Json from "./json.js"

/** On the left, a sentence that says which output no longer decodes. */
export type Outputs = Either.Either<Record<string, unknown>, string>

const decode = ({ output, stage }: Handler<unknown>, value: unknown): Either.Either<unknown, string> =>
  output ? Either.mapLeft(Json.decode(output, value), (fault) => `The output of ${stage.name} ${fault}.`) : Either.void

const decodeAll = (stages: ReadonlyArray<Handler<unknown>>, stored: Results): Outputs => {
  const outputs: Record<string, unknown> = {}
  for (const handler of stages) {
    const value = stored[handler.stage.name]
    // The run does not have this stage.
    if (value === undefined && handler.stage.optional) continue
    const decoded =
      handler.fanOut && Array.isArray(value)
        ? Either.all(value.map((item) => decode(handler, item)))
        : decode(handler, value ?? null)
    if (Either.isLeft(decoded)) return Either.left(decoded.left)
    outputs[handler.stage.name] = decoded.right
  }
  return Either.right(outputs)
}

/** A fan-out's outputs are fetched here, by the one job that needs them all. */
export const outputsOf = (
  items: Reader.Service["items"],
  stages: ReadonlyArray<Handler<unknown>>,
  run: Run,
  stored: Results
): Effect.Effect<Outputs, StoreError> => {
  const changed = stages.find(({ fanOut, stage }) =>
    run.stages.some(({ items, name }) => name === stage.name && (items === undefined) !== (fanOut === undefined))
  )
  if (changed) {
    const was = changed.fanOut ? "was not a fan-out" : "was a fan-out"
    return Effect.succeed(Either.left(`Stage ${changed.stage.name} ${was} when it ran, so its output no longer fits.`))
  }
  if (!stages.some(({ fanOut }) => fanOut)) return Effect.succeed(decodeAll(stages, stored))
  // An optional fan-out that the run does not have stays without output, and one that was carried over has its list.
  const names = stages
    .filter(
      ({ fanOut, stage: { name, optional } }) =>
        fanOut && (optional ? typeof stored[name] === "number" : !Array.isArray(stored[name]))
    )
    .map(({ stage }) => stage.name)
  return Effect.map(
    Effect.forEach(names, (name) => Effect.map(items(run.id, name), (values) => [name, values] as const)),
    (lists) => decodeAll(stages, { ...stored, ...Object.fromEntries(lists) })
  )
}
