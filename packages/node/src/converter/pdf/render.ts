import { PREVIEW_PIXELS } from "../child/format.js"
import { encodePng } from "../child/png.js"
import type { Document } from "./document.js"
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

/** The first page as a PNG, fitted into the preview's box whatever its size in points. Undefined if it will not load. */
export const renderFirstPage = (library: Pdfium, document: Document): Buffer | undefined => {
  const page = library.FPDF_LoadPage(document.handle, 0)
  if (page === 0) return undefined
  const scale = PREVIEW_PIXELS / Math.max(document.width, document.height)
  const width = Math.max(1, Math.round(document.width * scale))
  const height = Math.max(1, Math.round(document.height * scale))

  return withBlock(library, width * height * 4, (pointer) => {
    const bitmap = library.FPDFBitmap_CreateEx(width, height, BGRX, pointer, width * 4)
    draw(library, document.handle, page, bitmap, width, height)
    library.FPDFBitmap_Destroy(bitmap)
    library.FPDF_ClosePage(page)
    return encodePng({
      width,
      height,
      pixels: library.pdfium.HEAP32.subarray(pointer / 4, pointer / 4 + width * height)
    })
  })
}
