/** Plain text, CSV and Markdown, drawn by the Pango in sharp. */
import { writeFileSync } from "node:fs"
import { join } from "node:path"
import { loadSharp, type Samples } from "../child/encode.js"
import { fontFolder } from "../child/fonts.js"
import type { Format } from "../child/format.js"
import type { Setup } from "../protocol.js"
import { headOf } from "./decode.js"
import { COLUMNS, escaped, markupOf } from "./markup.js"

// Lengths are shares of the page's height. The page has the shape of A4.
const PAGE_WIDTH = Math.SQRT1_2
const MARGIN = 0.03
const TEXT_WIDTH = PAGE_WIDTH - 2 * MARGIN
/** Of DejaVu Sans Mono, in ems. */
const ADVANCE = 0.6021
/** Below this, letters are drawn larger and shrunk, since each takes a whole number of pixels. */
const MIN_PAGE_PIXELS = 1024

/** Fontconfig reads this when the first text is drawn. */
const useOwnFonts = (scratch: string): void => {
  const file = join(scratch, "fonts.conf")
  const folders = `<dir>${escaped(fontFolder())}</dir><cachedir>${escaped(join(scratch, "fonts"))}</cachedir>`
  writeFileSync(file, `<fontconfig>${folders}</fontconfig>`)
  process.env.FONTCONFIG_FILE = file
  process.env.PANGOCAIRO_BACKEND = "fontconfig"
}

/** Bright ink on black, trimmed to the ink. */
const inkOf = async (markup: string, pagePixels: number): Promise<Samples | undefined> => {
  // Pango refuses text that leaves no ink.
  if (!/[^\s\p{Default_Ignorable_Code_Point}\u2800]/u.test(markup.replace(/<[^>]*>/g, ""))) return undefined
  const cell = Math.floor((TEXT_WIDTH * pagePixels) / COLUMNS)
  const font = `DejaVu Sans Mono,DejaVu Sans ${(cell / ADVANCE).toFixed(2)}px`
  const sharp = await loadSharp()
  const { data, info } = await sharp({ text: { text: markup, font, width: cell * (COLUMNS + 2), wrap: "word-char" } })
    .extractChannel(0)
    .raw()
    .toBuffer({ resolveWithObject: true })
  return { width: info.width, height: info.height, channels: 1, data }
}

const pageOf = (ink: Samples | undefined, height: number): Samples => {
  const [width, margin] = [Math.round(height * PAGE_WIDTH), Math.round(height * MARGIN)]
  const data = new Uint8Array(width * height).fill(255)
  for (let y = 0; ink && y < Math.min(ink.height, height - 2 * margin); y++) {
    const row = ink.data.subarray(y * ink.width, y * ink.width + Math.min(ink.width, width - margin))
    data.set(
      row.map((value) => 255 - value),
      (y + margin) * width + margin
    )
  }
  return { width, height, channels: 1, data }
}

export const make = ({ scratch }: Setup): Format => {
  useOwnFonts(scratch)
  return {
    open: async (input) => ({
      metadata: async () => ({}),
      countPages: async () => 1,
      render: async (_page, size) => {
        const height = Math.max(size, MIN_PAGE_PIXELS)
        return pageOf(await inkOf(markupOf(headOf(input)), height), height)
      }
    })
  }
}
