/** Supplies fonts that a PDF names but does not embed. PDFium's own have only the letters of Western Europe. */
import { readFileSync } from "node:fs"
import { FONT_FILES, withFont } from "../child/fonts.js"
import { type Pdfium, struct, view } from "./pdfium.js"

interface Font {
  readonly file: string
  /** Windows character sets. */
  readonly charsets?: ReadonlyArray<number>
  /** PDFium's name for one of the standard fonts. */
  readonly name?: string
}

const [SHIFT_JIS, HANGUL, GB2312, BIG5] = [128, 129, 134, 136]

const FONTS: ReadonlyArray<Font> = [
  { file: FONT_FILES.han, charsets: [SHIFT_JIS, GB2312, BIG5] },
  { file: FONT_FILES.hangul, charsets: [HANGUL] },
  // PDFium also turns to Helvetica for each letter that any other font lacks. Arimo has the same widths.
  { file: FONT_FILES.arimo, name: "Helvetica" },
  { file: FONT_FILES.arimoBold, name: "Helvetica-Bold" },
  { file: FONT_FILES.arimoItalic, name: "Helvetica-Oblique" },
  { file: FONT_FILES.arimoBoldItalic, name: "Helvetica-BoldOblique" }
]

/** Registers an FPDF_SYSFONTINFO. A font's handle is its place in the list, counted from 1. */
export const installFonts = (library: Pdfium): void => {
  const { addFunction, UTF8ToString } = library.pdfium
  const loaded: Array<Buffer> = []

  const mapFont = (
    _self: number,
    _weight: number,
    _italic: number,
    charset: number,
    _pitch: number,
    face: number
  ): number => FONTS.findIndex(({ charsets, name }) => charsets?.includes(charset) ?? name === UTF8ToString(face)) + 1

  const getFontData = (_self: number, handle: number, table: number, target: number, room: number): number => {
    const font = FONTS[handle - 1]
    // Table 0 is the whole file. PDFium asks for another only to learn whether the file is a collection.
    if (font === undefined || table !== 0) return 0
    loaded[handle] ??= withFont(font.file, (path) => readFileSync(path))
    const data = loaded[handle]
    if (target !== 0 && room >= data.length) data.copy(view(library, target, data.length))
    return data.length
  }

  // PDFium keeps a loaded font under this name. Under the PDF's own, two scripts that share one would get the same file.
  const getFaceName = (_self: number, handle: number, target: number, room: number): number => {
    const name = Buffer.from(`${FONTS[handle - 1]?.file}\0`)
    if (target !== 0 && room >= name.length) name.copy(view(library, target, name.length))
    return name.length
  }

  const fields = {
    version: 1,
    release: 0,
    enumFonts: 0,
    mapFont: addFunction(mapFont, "iiiiiiii"),
    getFont: 0,
    getFontData: addFunction(getFontData, "iiiiii"),
    getFaceName: addFunction(getFaceName, "iiiii"),
    getFontCharset: 0,
    deleteFont: 0
  }
  library.FPDF_SetSystemFontInfo(struct(library, Object.values(fields)))
}
