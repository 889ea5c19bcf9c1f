/** Opens a PDF in PDFium, which then reads only the pieces of the file that it needs. */
import type { Bytes } from "../child/input.js"
import { pdfOffset } from "../child/sniff.js"
import { Failure } from "../failure.js"
import { type Pdfium, struct, view, withBlock } from "./pdfium.js"

export interface Size {
  readonly width: number
  readonly height: number
}

/** Its size is that of the first page. */
export interface Document extends Size {
  readonly handle: number
  /** The file from its header on. */
  readonly source: Bytes
  readonly pages: number
  /** PDFium keeps what it has read, such as each page's pictures, until the document is closed. */
  readonly bytesRead: () => number
  readonly close: () => void
}

const [PASSWORD_ERROR, SECURITY_ERROR] = [4, 5]

export const unreadablePage = (page: number): Failure =>
  new Failure("corrupt", page === 1 ? "The PDF has no readable first page." : `Page ${page} of the PDF is unreadable.`)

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

/** As displayed, in points. Undefined if the page will not load. */
export const sizeOfPage = (library: Pdfium, handle: number, page: number): Size | undefined => {
  const [width = 0, height = 0] = withBlock(library, 8, (size) =>
    library.FPDF_GetPageSizeByIndexF(handle, page - 1, size)
      ? [...library.pdfium.HEAPF32.subarray(size / 4, size / 4 + 2)]
      : []
  )
  return width > 0 && height > 0 && Number.isFinite(width * height) ? { width, height } : undefined
}

export const makeOpen = (library: Pdfium): ((file: Bytes) => Document) => {
  const readers = new Map<number, { readonly source: Bytes; bytesRead: number }>()
  let lastId = 0
  const getBlock = (id: number, position: number, target: number, length: number): number => {
    const reader = readers.get(id)
    if (reader === undefined || (position >>> 0) + (length >>> 0) > reader.source.bytes) return 0
    reader.source.readInto(view(library, target, length), position >>> 0)
    reader.bytesRead += length >>> 0
    return 1
  }
  const callback = library.pdfium.addFunction(getBlock, "iiiii")

  return (file) => {
    const source = fromHeader(file)
    if (source.bytes >= 2 ** 32) throw new Failure("memory_limit", "PDFium cannot open a file of 4 GiB or more.")
    const [id, reader] = [++lastId, { source, bytesRead: 0 }]
    readers.set(id, reader)
    // An FPDF_FILEACCESS: the file's length, the callback, and its first argument.
    const access = struct(library, [source.bytes, callback, id])
    const handle = library.FPDF_LoadCustomDocument(access, "")
    const close = (): void => {
      if (handle !== 0) library.FPDF_CloseDocument(handle)
      library.pdfium.wasmExports.free(access)
      readers.delete(id)
    }
    const size = handle === 0 ? undefined : sizeOfPage(library, handle, 1)
    if (size === undefined) {
      const failure = handle === 0 ? loadFailure(library.FPDF_GetLastError()) : unreadablePage(1)
      close()
      throw failure
    }
    return {
      handle,
      source,
      pages: library.FPDF_GetPageCount(handle),
      ...size,
      bytesRead: () => reader.bytesRead,
      close
    }
  }
}
