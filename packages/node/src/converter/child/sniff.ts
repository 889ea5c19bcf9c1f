/** Tells a file's type from its first bytes. */
import { lazily } from "../failure.js"
import { type Bytes, read } from "./input.js"

const HEAD_BYTES = 65_536

// Signatures alone decide these, so that a damaged PNG is a corrupt PNG and not a file of unknown type.
const SIGNATURES: ReadonlyArray<readonly [mediaType: string, hex: RegExp]> = [
  ["application/pdf", /^25504446/],
  ["image/jpeg", /^ffd8ff/],
  ["image/png", /^89504e47/],
  ["image/gif", /^474946383[79]61/],
  ["image/webp", /^52494646.{8}57454250/]
]
const TIFF = /^(49492[ab]00|4d4d002[ab])/

const fileType = lazily("file-type", () => import("file-type"))

/** Where the PDF starts, behind whatever a server or an editor put before it; or -1. A mere mention does not count. */
export const pdfOffset = (source: Bytes): number => {
  if (read(source, 0, 4).toString("latin1") === "%PDF") return 0
  return read(source, 0, HEAD_BYTES)
    .toString("latin1")
    .search(/%PDF-\d\.\d[\s\S]{0,1024}?\d\s+\d+\s+obj/)
}

export const sniff = async (source: Bytes): Promise<string | undefined> => {
  const signature = read(source, 0, 12).toString("hex")
  const plain = SIGNATURES.find(([, hex]) => hex.test(signature))
  if (plain) return plain[0]

  // Camera raw files begin like TIFFs, and an archive may hold a PDF near its start.
  const { fileTypeFromBuffer } = await fileType()
  const known = await fileTypeFromBuffer(read(source, 0, HEAD_BYTES)).catch(() => undefined)
  if (known) return known.mime
  if (TIFF.test(signature)) return "image/tiff"
  return pdfOffset(source) >= 0 ? "application/pdf" : undefined
}
