/** Lays out a page of text as Pango markup, on a grid of equal cells. */
import { stripVTControlCharacters } from "node:util"
import { asTable, type Table } from "./table.js"

export const COLUMNS = 82
const LINES = 70
const MAX_CELL_COLUMNS = 32
const GAP = "  "

const WIDE = /[\u1100-\u115f\u2e80-\ua4cf\uac00-\ud7a3\uf900-\ufaff\ufe30-\ufe4f\uff01-\uff60]+/g

const printable = (text: string): string =>
  stripVTControlCharacters(text)
    .normalize()
    .replace(/[^\P{Cc}\t\n]|\p{Noncharacter_Code_Point}|\p{Cs}/gu, "")

export const escaped = (text: string): string => text.replace(/[&<>]/g, (character) => `&#${character.charCodeAt(0)};`)

/** At 1.2 times the size, a Chinese, Japanese or Korean character fills two cells. */
const marked = (text: string): string => escaped(text).replace(WIDE, '<span size="120%">$&</span>')

const widthOf = (text: string): number =>
  [...text.replace(/\p{M}/gu, "")].length + (text.match(WIDE)?.join("").length ?? 0)

const cut = (text: string, columns: number): string => {
  if (widthOf(text) <= columns) return text
  const kept = [...text].slice(0, columns - 1)
  while (widthOf(kept.join("")) >= columns) kept.pop()
  return `${kept.join("")}…`
}

/** Columns past the page's edge are cut off, as in a printed spreadsheet. */
const tableLines = ({ rows, titles }: Table): Array<string> => {
  const oneLine = (cell: string): string => cell.replace(/\s+/g, " ").trim()
  const cells = rows
    .slice(0, LINES)
    .map((row) => row.slice(0, COLUMNS).map((cell) => cut(oneLine(cell), MAX_CELL_COLUMNS)))
  const widths = Array.from({ length: COLUMNS }, (_, at) => Math.max(...cells.map((row) => widthOf(row[at] ?? ""))))
  const padded = (cell: string, at: number): string => cell + " ".repeat((widths[at] ?? 0) - widthOf(cell))
  // The leading mark keeps the columns in order when a row begins in a right-to-left script.
  const lines = cells.map((row) => `\u200e${marked(cut(row.map(padded).join(GAP).trimEnd(), COLUMNS))}`)
  return [
    ...titles.map((title) => marked(cut(oneLine(title), COLUMNS))),
    ...lines.map((line, index) => (index === 0 ? `<b>${line}</b>` : line))
  ]
}

/** Markdown's headings stand out, and the rest of its source reads as it is. */
const textLines = (text: string): Array<string> =>
  text
    .replace(/^\s*\n/, "")
    .slice(0, COLUMNS * LINES)
    .replace(/\p{Cs}/u, "")
    .split("\n", LINES)
    .map((line) => (/^#{1,6} /.test(line) ? `<b>${marked(line)}</b>` : marked(line)))

export const markupOf = (source: string): string => {
  const text = printable(source.replace(/\r\n?|[\f\v\u2028\u2029]/g, "\n"))
  const table = asTable(text)
  return (table ? tableLines(table) : textLines(text)).join("\n")
}
