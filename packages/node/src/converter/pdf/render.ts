import type { Bitmap } from "../child/png.js"
import { type Document, sizeOfPage, unreadablePage } from "./document.js"
import { type Pdfium, withBlock } from "./pdfium.js"

const BGRX = 3
const WITH_ANNOTATIONS = 1
const WHITE = 0xffffffff

const draw = (library: Pdfium, handle: number, page: number, bitmap: number, width: number, height: number): void => {
  // Filled-in fields are drawn by the form environment, not with the page.
  const formInfo = library.PDFiumExt_OpenFormFillInfo()
  const form = library.PDFiumExt_InitFormFillEnvironment(handle, formInfo)
  library.FORM_OnAfterLoadPage(page, form)
  library.FPDFBitmap_FillRect(bitmap, 0, 0, width, height, WHITE)
  library.FPDF_RenderPageBitmap(bitmap, page, 0, 0, width, height, 0, WITH_ANNOTATIONS)
  library.FPDF_FFLDraw(form, bitmap, page, 0, 0, width, height, 0, WITH_ANNOTATIONS)
  library.FORM_OnBeforeClosePage(page, form)
  library.PDFiumExt_ExitFormFillEnvironment(form)
  library.PDFiumExt_CloseFormFillInfo(formInfo)
}

/** Kept between pages: a new buffer for each would keep the garbage collector busy. */
let spare = new Int32Array(0)

/** `size` pixels on its longer side, whatever its size in points. The next call overwrites them. */
export const renderPage = (library: Pdfium, document: Document, number: number, size: number): Bitmap => {
  const points = number === 1 ? document : sizeOfPage(library, document.handle, number)
  const page = points ? library.FPDF_LoadPage(document.handle, number - 1) : 0
  if (points === undefined || page === 0) throw unreadablePage(number)
  const scale = size / Math.max(points.width, points.height)
  const width = Math.max(1, Math.round(points.width * scale))
  const height = Math.max(1, Math.round(points.height * scale))

  return withBlock(library, width * height * 4, (pointer) => {
    const bitmap = library.FPDFBitmap_CreateEx(width, height, BGRX, pointer, width * 4)
    draw(library, document.handle, page, bitmap, width, height)
    library.FPDFBitmap_Destroy(bitmap)
    library.FPDF_ClosePage(page)
    if (spare.length < width * height) spare = new Int32Array(width * height)
    spare.set(library.pdfium.HEAP32.subarray(pointer / 4, pointer / 4 + width * height))
    return { width, height, pixels: spare.subarray(0, width * height) }
  })
}
