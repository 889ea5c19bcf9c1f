import * as AutoCorrect from "@effect/cli/AutoCorrect"
import * as CliConfig from "@effect/cli/CliConfig"

const MOST_EDITS = 2

/** A sentence, with a space before it, that names what `typed` begins or else nearly spells. Empty if there is nothing. */
export const suggestion = (typed: string, names: ReadonlyArray<string>): string => {
  const begun = names.filter((name) => name.startsWith(typed))
  const isNear = (name: string): boolean =>
    Math.abs(name.length - typed.length) <= MOST_EDITS &&
    AutoCorrect.levensteinDistance(typed, name, CliConfig.defaultConfig) <= MOST_EDITS
  const near = begun.length > 0 ? begun : names.filter(isNear)
  return near.length > 0 ? ` Did you mean ${near.map((name) => `"${name}"`).join(" or ")}?` : ""
}
