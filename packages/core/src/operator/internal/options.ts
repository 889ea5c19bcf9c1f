/** Checks the service's options before any of them is stored. Plain JavaScript can pass anything. */
import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import { STAGE_NAMES } from "../../documents/internal/workflow.js"
import * as Previews from "../../documents/Previews.js"
import { Model } from "../../engine/index.js"
import type { Options } from "../Docflow.js"

const RULES: ReadonlyArray<readonly [keyof Options, accepts: (value: unknown) => boolean, expected: string]> = [
  ["maxInputBytes", Schema.is(Schema.Positive), "a positive number"],
  ["maxDeadLetters", Schema.is(Schema.Int.pipe(Schema.positive())), "a whole number above 0"],
  ["events", Schema.is(Schema.Array(Model.Ended)), `a list of ${Model.Ended.literals.join(", ")}`],
  ["knownQueues", Schema.is(Schema.Array(Schema.NonEmptyString)), "a list of names"],
  [
    "retry",
    (retry) => Object.keys(Object(retry)).every((name) => STAGE_NAMES.some((stage) => stage === name)),
    `an object whose keys are among ${STAGE_NAMES.join(", ")}`
  ]
]

export const checkOptions = (options: Options<unknown>): Effect.Effect<void> => {
  const broken = RULES.find(([name, accepts]) => options[name] !== undefined && !accepts(options[name]))
  if (broken) return Effect.die(new RangeError(`${broken[0]} must be ${broken[2]}`))
  return Effect.orDie(Previews.check({ ...options, pages: undefined }))
}
