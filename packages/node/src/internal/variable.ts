import * as Config from "effect/Config"
import * as Effect from "effect/Effect"

/** The first of these environment variables that is set, and not empty. */
export const variable = (...names: ReadonlyArray<string>): Effect.Effect<string | undefined> =>
  Effect.map(Effect.allSuccesses(names.map((name) => Config.nonEmptyString(name))), ([first]) => first)
