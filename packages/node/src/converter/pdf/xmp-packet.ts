/**
 * Finds the document's own XMP packet, for which PDFium has no API. Searching the file for packets would not do: it
 * misses compressed ones, and finds those of placed pictures and of earlier revisions.
 */
import type { Bytes } from "../child/input.js"
import { Failure } from "../failure.js"
import type { Document } from "./document.js"
import { inflate, objectsOf } from "./objects.js"
import { type Pdfium, view, withBlock } from "./pdfium.js"
import { asDictionary, Reference } from "./syntax.js"

/** Saving a copy holds the whole document in memory, several times over. */
const MAX_COPY_BYTES = 32 * 2 ** 20

const ZLIB_HEADER = 0x78
const UNREADABLE = Symbol()

const packetOf = (source: Bytes): Buffer | undefined | typeof UNREADABLE => {
  try {
    const { trailer, resolve, stream } = objectsOf(source)
    const metadata = asDictionary(resolve(trailer.get("/Root"))).get("/Metadata")
    if (!(metadata instanceof Reference)) return undefined
    const packet = stream(metadata)
    // PDFium's copy of a compressed packet loses its /Filter, yet stays compressed.
    return packet[0] === ZLIB_HEADER ? inflate(packet) : packet
  } catch (error) {
    if (error instanceof Failure) throw error
    return UNREADABLE
  }
}

/** PDFium's copy is decrypted, and has a sound cross-reference table. */
const plainCopy = (library: Pdfium, handle: number): Bytes => {
  const writer = library.PDFiumExt_OpenFileWriter()
  library.EPDF_RemoveEncryption(handle)
  library.PDFiumExt_SaveAsCopy(handle, writer)
  const bytes = library.PDFiumExt_GetFileWriterSize(writer)
  const copy = withBlock(library, bytes, (pointer) => {
    library.PDFiumExt_GetFileWriterData(writer, pointer, bytes)
    return Buffer.from(view(library, pointer, bytes))
  })
  library.PDFiumExt_CloseFileWriter(writer)
  return { bytes, readInto: (target, position) => target.set(copy.subarray(position, position + target.length)) }
}

export const xmpPacket = (library: Pdfium, { handle, source }: Document): Buffer | undefined => {
  let packet = packetOf(source)
  if (packet === UNREADABLE && source.bytes <= MAX_COPY_BYTES) packet = packetOf(plainCopy(library, handle))
  return packet === UNREADABLE ? undefined : packet
}
