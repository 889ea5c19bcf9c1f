/** Opens a PDF in PDFium, which then reads only the pieces of the file that it needs. */
import type { Bytes } from "../child/input.js"
import { pdfOffset } from "../child/sniff.js"
import { Failure } from "../failure.js"
import { type Pdfium, struct, view, withBlock } from "./pdfium.js"

export interface Document {
  readonly handle: number
  /** The file from its header on. */
  readonly source: Bytes
  readonly pages: number
  /** Of the first page as displayed, in points. */
  readonly width: number
  readonly height: number
}

export type WithDocument = <A>(file: Bytes, use: (document: Document) => A) => A

const [PASSWORD_ERROR, SECURITY_ERROR] = [4, 5]

export const noFirstPage = (): Failure => new Failure("corrupt", "The PDF has no readable first page.")

const loadFailure = (code: number): Failure => {
  if (code === PASSWORD_ERROR) return new Failure("encrypted_unsupported", "The PDF needs a password to open.")
  if (code === SECURITY_ERROR)
    return new Failure("encrypted_unsupported", "The PDF needs a certificate or a plug-in to open.")
  return new Failure("corrupt", "The PDF is too damaged to open.")
}

const fromHeader = (file: Bytes): Bytes => {
  const offset = Math.max(0, pdfOffset(file))
  return { bytes: file.bytes - offset, readInto: (target, position) => file.readInto(target, position + offset) }
}

const firstPageSize = (library: Pdfium, handle: number): ReadonlyArray<number> =>
  withBlock(library, 8, (size) =>
    library.FPDF_GetPageSizeByIndexF(handle, 0, size)
      ? [...library.pdfium.HEAPF32.subarray(size / 4, size / 4 + 2)]
      : []
  )

/** If `use` throws, the document stays open: the heap may be unsound, and the process is about to be replaced. */
export const makeWithDocument = (library: Pdfium): WithDocument => {
  let source: Bytes
  const getBlock = (_self: number, position: number, target: number, length: number): number => {
    if ((position >>> 0) + (length >>> 0) > source.bytes) return 0
    source.readInto(view(library, target, length), position >>> 0)
    return 1
  }
  // An FPDF_FILEACCESS: the file's length, the callback, and its first argument.
  const access = struct(library, [0, library.pdfium.addFunction(getBlock, "iiiii"), 0])

  return (file, use) => {
    source = fromHeader(file)
    if (source.bytes >= 2 ** 32) throw new Failure("memory_limit", "PDFium cannot open a file of 4 GiB or more.")
    library.pdfium.HEAP32[access / 4] = source.bytes
    const handle = library.FPDF_LoadCustomDocument(access, "")
    if (handle === 0) throw loadFailure(library.FPDF_GetLastError())

    const [width = 0, height = 0] = firstPageSize(library, handle)
    if (!(width > 0 && height > 0 && Number.isFinite(width * height))) {
      library.FPDF_CloseDocument(handle)
      throw noFirstPage()
    }
    const result = use({ handle, source, pages: library.FPDF_GetPageCount(handle), width, height })
    library.FPDF_CloseDocument(handle)
    return result
  }
}
