/** PDF, through PDFium. */
import { isoDate } from "../child/dates.js"
import { type Description, describe, type Format } from "../child/format.js"
import { describeXmp } from "../child/xmp.js"
import type { Setup } from "../protocol.js"
import { type Document, makeWithDocument, noFirstPage } from "./document.js"
import { installFonts } from "./fonts.js"
import { load, type Pdfium, view, withBlock } from "./pdfium.js"
import { renderFirstPage } from "./render.js"
import { xmpPacket } from "./xmp-packet.js"

const describeInfo = (library: Pdfium, { handle }: Document): Description => {
  const text = (key: string): string => {
    const bytes = library.FPDF_GetMetaText(handle, key, 0, 0)
    if (bytes <= 2) return ""
    return withBlock(library, bytes, (pointer) => {
      library.FPDF_GetMetaText(handle, key, pointer, bytes)
      // Read by length, less the terminator: the text itself may hold NUL.
      return view(library, pointer, bytes - 2).toString("utf16le")
    })
  }
  return {
    title: text("Title"),
    author: text("Author"),
    createdAt: isoDate(text("CreationDate")),
    modifiedAt: isoDate(text("ModDate"))
  }
}

/** PDFium's sizes are 32-bit floats, whose further digits are noise. */
const hundredths = (points: number): number => Math.round(points * 100) / 100

export const make = async ({ memoryMiB }: Setup): Promise<Format> => {
  const library = await load(memoryMiB)
  installFonts(library)
  const withDocument = makeWithDocument(library)

  return {
    validate: async (input) => withDocument(input, () => {}),
    preview: async (input) => {
      const png = withDocument(input, (document) => renderFirstPage(library, document))
      if (png === undefined) throw noFirstPage()
      return png
    },
    metadata: async (input) =>
      withDocument(input, (document) => ({
        pages: document.pages,
        width: hundredths(document.width),
        height: hundredths(document.height),
        ...describe(describeInfo(library, document), () => describeXmp(xmpPacket(library, document)))
      }))
  }
}
