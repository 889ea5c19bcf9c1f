/** PDF, through PDFium. */
import { isoDate } from "../child/dates.js"
import { type Description, describe, type Format } from "../child/format.js"
import { describeXmp } from "../child/xmp.js"
import type { Setup } from "../protocol.js"
import { type Document, makeOpen } from "./document.js"
import { installFonts } from "./fonts.js"
import { load, type Pdfium, view, withBlock } from "./pdfium.js"
import { makeRender } from "./render.js"
import { textOfPage } from "./text.js"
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

/** Past this much reading a document is opened afresh, or going through a long scan would hold all of it in memory. */
const MAX_HELD_BYTES = 64 * 2 ** 20

export const make = async ({ memoryMiB }: Setup): Promise<Format> => {
  const library = await load(memoryMiB)
  installFonts(library)
  const open = makeOpen(library)
  const render = makeRender(library)

  return {
    open: async (input) => {
      let document = open(input)
      // Opening a damaged file reads all of it, and keeps none.
      const readToOpen = document.bytesRead()
      const current = (): Document => {
        if (document.bytesRead() - readToOpen > MAX_HELD_BYTES) {
          const fresh = open(input)
          document.close()
          document = fresh
        }
        return document
      }
      return {
        countPages: async () => document.pages,
        render: async (page, size) => render(current(), page, size),
        text: async (page) => textOfPage(library, current(), page),
        metadata: async () => ({
          pages: document.pages,
          width: hundredths(document.width),
          height: hundredths(document.height),
          ...describe(describeInfo(library, document), () => describeXmp(xmpPacket(library, document)))
        }),
        close: () => document.close()
      }
    }
  }
}
