import type { Bitmap } from "../child/png.js"
import { type Document, sizeOfPage, unreadablePage } from "./document.js"
import { type Pdfium, view } from "./pdfium.js"

const BGRX = 3
const WITH_ANNOTATIONS = 1
const WHITE = 0xff

const draw = (library: Pdfium, handle: number, page: number, bitmap: number, width: number, height: number): void => {
  // Filled-in fields are drawn by the form environment, not with the page.
  const formInfo = library.PDFiumExt_OpenFormFillInfo()
  const form = library.PDFiumExt_InitFormFillEnvironment(handle, formInfo)
  library.FORM_OnAfterLoadPage(page, form)
  library.FPDF_RenderPageBitmap(bitmap, page, 0, 0, width, height, 0, WITH_ANNOTATIONS)
  library.FPDF_FFLDraw(form, bitmap, page, 0, 0, width, height, 0, WITH_ANNOTATIONS)
  library.FORM_OnBeforeClosePage(page, form)
  library.PDFiumExt_ExitFormFillEnvironment(form)
  library.PDFiumExt_CloseFormFillInfo(formInfo)
}

/** The pixels are `size` on the longer side, whatever the size in points, and last until the next call into PDFium. */
export const makeRender = (library: Pdfium): ((document: Document, number: number, size: number) => Bitmap) => {
  const { free, malloc } = library.pdfium.wasmExports
  // Kept between pages, so that the pixels need not be copied out of the heap.
  let canvas = { pointer: 0, bytes: 0 }

  return (document, number, size) => {
    const points = number === 1 ? document : sizeOfPage(library, document.handle, number)
    const page = points ? library.FPDF_LoadPage(document.handle, number - 1) : 0
    if (points === undefined || page === 0) throw unreadablePage(number)
    const scale = size / Math.max(points.width, points.height)
    const width = Math.max(1, Math.round(points.width * scale))
    const height = Math.max(1, Math.round(points.height * scale))
    const bytes = width * height * 4
    if (canvas.bytes < bytes) {
      free(canvas.pointer)
      canvas = { pointer: malloc(bytes), bytes }
    }

    view(library, canvas.pointer, bytes).fill(WHITE)
    const bitmap = library.FPDFBitmap_CreateEx(width, height, BGRX, canvas.pointer, width * 4)
    draw(library, document.handle, page, bitmap, width, height)
    library.FPDFBitmap_Destroy(bitmap)
    library.FPDF_ClosePage(page)
    return { width, height, pixels: new Int32Array(library.pdfium.HEAPU8.buffer, canvas.pointer, width * height) }
  }
}
