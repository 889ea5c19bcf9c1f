/** Makes text from anywhere fit to store. */

// biome-ignore lint/suspicious/noControlCharactersInRegex: Postgres cannot store NUL
const NUL = /\u0000/g

/** Cuts `text` to `maxLength`, drops NUL and replaces lone surrogates. Plain JavaScript may give a number or an Error. */
export const clean = (given: string, maxLength: number): string => {
  const text = String(given)
  return (text.length > maxLength ? `${text.slice(0, maxLength - 1)}…` : text).replace(NUL, "").toWellFormed()
}

/** True if `text` is not empty and `clean` would leave it as it is. */
export const isClean = (text: string, maxLength: number): boolean => text !== "" && clean(text, maxLength) === text

/** For comparing without regard to letter case, or to how accents are composed, whatever a database's locale. */
export const fold = (text: string): string => text.toUpperCase().toLowerCase().replaceAll("ς", "σ").normalize()
