/** CSV of one line a row, whose cells are text to a terminal and to a spreadsheet. */
import { inert } from "../terminal/text.js"

/** Also after a semicolon, at which spreadsheets in many locales split a line. */
const FORMULA_START = /(^|;)(?=[\s"]*[=+\-@＝＋－＠])/g
const CELL = /,(?:"((?:[^"]|"")*)"|([^,]*))/g

/** What a cell holds once it is written. Applied to its own result, it changes nothing. */
export const cell = (value: string | number | undefined): string =>
  inert(String(value ?? "")).replace(FORMULA_START, "$1'")

const quoted = (text: string): string => (/[",]/.test(text) ? `"${text.replaceAll('"', '""')}"` : text)

export const format = (values: ReadonlyArray<string | number | undefined>): string =>
  `${values.map(cell).map(quoted).join(",")}\n`

export const parse = (line: string): Array<string> =>
  Array.from(`,${line}`.matchAll(CELL), ([, inQuotes, bare]) => inQuotes?.replaceAll('""', '"') ?? bare ?? "")
