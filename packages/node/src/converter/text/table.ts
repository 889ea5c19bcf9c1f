import Papa from "papaparse"

const MAX_ROWS = 100
/** Exports often put a title and a date above the header. */
const MAX_TITLE_ROWS = 5

export interface Table {
  readonly titles: ReadonlyArray<string>
  readonly rows: ReadonlyArray<ReadonlyArray<string>>
}

/** In prose, a space follows every comma and semicolon, and lines end in punctuation. */
const isProse = (rows: Table["rows"]): boolean =>
  rows.every((row) => row.slice(1).every((cell) => /^( |$)/.test(cell))) &&
  rows.some((row) => /[.!?]\s*$/.test(row.at(-1) ?? ""))

const tableOf = (text: string, delimiter: string): Table | undefined => {
  const all = Papa.parse<Array<string>>(text, { delimiter, preview: MAX_ROWS, skipEmptyLines: "greedy" }).data
  const widths = all.map((row) => row.length)
  const count = (width: number): number => widths.filter((each) => each === width).length
  const [usual = 0] = [...new Set(widths)].filter((width) => width > 1).sort((a, b) => count(b) - count(a))
  const start = widths.findIndex((width) => width > 1)
  const rows = all.slice(start)
  // Lines that are merely indented with tabs have nothing in their first column.
  const isFilled = rows.some((row) => row.filter((cell) => cell.trim() !== "").length > 1)
  const isRegular = count(usual) >= Math.max(2, start, rows.length * 0.6)
  if (!isRegular || !isFilled || start > MAX_TITLE_ROWS || isProse(rows)) return undefined
  return { titles: all.slice(0, start).flat(), rows }
}

/** The first rows of text whose lines mostly have one number of fields. Of several delimiters, the commonest wins. */
export const asTable = (text: string): Table | undefined => {
  const lines = text.replace(/\r\n?/g, "\n").replace(/^sep=.\n/, "")
  const fields = ({ rows }: Table): number => rows.flat().length
  return ["\t", ";", ","]
    .flatMap((delimiter) => tableOf(lines, delimiter) ?? [])
    .sort((a, b) => fields(b) - fields(a))[0]
}
