/** index.csv: one row for each input path, of this run and of earlier ones. It is replaced whole, at the end of a run. */
import { createReadStream, existsSync } from "node:fs"
import { appendFile, rename, rm } from "node:fs/promises"
import { join } from "node:path"
import { createInterface } from "node:readline"
import * as Csv from "./csv.js"
import { draftIn, sweepDrafts } from "./drafts.js"

export const INDEX = "index.csv"
const FLUSH_LENGTH = 64 * 1024

const COLUMNS = [
  ...["file", "document", "state", "reason", "preview", "media_type", "pages", "width", "height"],
  ...["title", "author", "bytes", "digest", "message", "source"]
] as const

/** `source` is the input's absolute path, and `preview` is relative to the index. */
export type Row = { readonly [Column in (typeof COLUMNS)[number]]?: string | number | undefined } & {
  readonly source: string
}

/** Calls must not overlap. */
export interface IndexFile {
  /** Whose preview an earlier run put at this path. */
  readonly holder: (preview: string, source: string) => "same" | "other" | "none"
  /** The preview that an earlier run listed for the same bytes at the same path. */
  readonly earlier: (row: Row) => string | undefined
  readonly add: (row: Row) => Promise<void>
  readonly close: () => Promise<void>
}

const [DIGEST, PREVIEW, SOURCE] = [COLUMNS.indexOf("digest"), COLUMNS.indexOf("preview"), COLUMNS.indexOf("source")]

async function* rowsOf(path: string): AsyncGenerator<Array<string>> {
  if (!existsSync(path)) return
  let header: string | undefined
  for await (const line of createInterface({ input: createReadStream(path), crlfDelay: Number.POSITIVE_INFINITY })) {
    // Trimming drops the byte order mark that a spreadsheet adds.
    header ??= Csv.parse(line.trim()).join()
    if (header !== COLUMNS.join()) throw new Error(`its ${INDEX} is not as docflow writes it. Move that file away`)
    const cells = Csv.parse(line)
    if (line !== "" && cells[SOURCE] !== "source") yield cells
  }
}

export const openIndex = async (folder: string): Promise<IndexFile> => {
  const path = join(folder, INDEX)
  await sweepDrafts(folder)
  const draft = draftIn(folder)
  const holders = new Map<string | undefined, string | undefined>()
  const copies = new Map<string, string>()
  for await (const cells of rowsOf(path)) {
    if (!cells[PREVIEW]) continue
    holders.set(cells[PREVIEW], cells[SOURCE])
    copies.set(`${cells[DIGEST]} ${cells[SOURCE]}`, cells[PREVIEW])
  }
  const listed = new Set<string | undefined>()
  let pending = Csv.format(COLUMNS)

  const flush = async (): Promise<void> => {
    await appendFile(draft, pending)
    pending = ""
  }
  const append = async (cells: Parameters<typeof Csv.format>[0]): Promise<void> => {
    pending += Csv.format(cells)
    if (pending.length >= FLUSH_LENGTH) await flush()
  }

  return {
    holder: (preview, source) => {
      const holder = holders.get(Csv.cell(preview))
      if (holder === undefined) return "none"
      return holder === Csv.cell(source) ? "same" : "other"
    },
    earlier: ({ digest, source }) => copies.get(`${digest} ${Csv.cell(source)}`),
    add: (row) => {
      listed.add(Csv.cell(row.source))
      return append(COLUMNS.map((column) => row[column]))
    },
    close: async () => {
      try {
        for await (const cells of rowsOf(path)) if (!listed.has(cells[SOURCE])) await append(cells)
        await flush()
        await rename(draft, path)
      } finally {
        await rm(draft, { force: true })
      }
    }
  }
}
