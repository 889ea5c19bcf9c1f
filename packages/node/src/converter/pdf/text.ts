import type { Document } from "./document.js"
import { type Pdfium, view, withBlock } from "./pdfium.js"

/** Empty if the page will not load. */
export const textOfPage = (library: Pdfium, { handle }: Document, number: number): string => {
  const page = library.FPDF_LoadPage(handle, number - 1)
  if (page === 0) return ""
  const layer = library.FPDFText_LoadPage(page)
  const count = Math.max(0, library.FPDFText_CountChars(layer))
  // Room for a surrogate pair each, and the terminator.
  const text = withBlock(library, count * 4 + 2, (pointer) => {
    const units = library.FPDFText_GetText(layer, 0, count, pointer)
    return view(library, pointer, Math.max(0, units - 1) * 2).toString("utf16le")
  })
  library.FPDFText_ClosePage(layer)
  library.FPDF_ClosePage(page)
  return text
}
