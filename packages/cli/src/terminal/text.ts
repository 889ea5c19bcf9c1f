/** Keeps users' text from acting on a terminal, and writes it as key=value pairs and JSON. */

/** Control characters, line separators, and the marks that reorder what follows them. */
const ACTIVE = /[\p{Cc}\u2028\u2029\u202a-\u202e\u2066-\u2069]/gu

export type Fields = Readonly<Record<string, string | number | boolean | undefined>>

export const inert = (text: string): string =>
  text.replace(ACTIVE, (character) => `\\u${character.charCodeAt(0).toString(16).padStart(4, "0")}`)

export const json = (value: unknown): string => inert(JSON.stringify(value))

const word = (text: string): string => (/^[^\s"'=]+$/.test(text) && inert(text) === text ? text : json(text))

/** A value that could be taken for more than one is written as a JSON string. Those that are undefined are left out. */
export const pairs = (fields: Fields): string =>
  Object.entries(fields)
    .flatMap(([key, value]) => (value === undefined ? [] : [`${key}=${word(String(value))}`]))
    .join(" ")

export const count = (amount: number, noun: string): string => `${amount} ${noun}${amount === 1 ? "" : "s"}`

export const size = (bytes: number): string => {
  const power = Math.min(Math.floor(Math.log2(Math.max(bytes, 1)) / 10), 4)
  return `${Number((bytes / 1024 ** power).toFixed(1))} ${["bytes", "KiB", "MiB", "GiB", "TiB"][power]}`
}
