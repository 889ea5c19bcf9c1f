/** Tells a file's type from its content. */
import { lazily } from "../failure.js"
import { picturesOf } from "../image/tiff.js"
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
/** ZIP, Compound File and RTF. */
export const CONTAINER = /^(504b0304|d0cf11e0a1b11ae1|(efbbbf)?7b5c727466)/

const FAMILIES: ReadonlyArray<readonly [Sniffed["family"], mediaTypes: RegExp]> = [
  ["pdf", /^application\/pdf$/],
  ["image", /^image\/(jpeg|png|webp|gif|tiff|avif|hei[cf])$/],
  ["text", /^text\/(plain|csv)$/]
]

const fileType = lazily("file-type", () => import("file-type"))
const office = lazily("the office reader", () => import("../office/identify.js"))
const text = lazily("the text decoder", () => import("../text/identify.js"))

/** Where the PDF starts, behind whatever a server or an editor put before it; or -1. A mere mention does not count. */
export const pdfOffset = (source: Bytes): number => {
  if (read(source, 0, 4).toString("latin1") === "%PDF") return 0
  return read(source, 0, HEAD_BYTES)
    .toString("latin1")
    .search(/%PDF-\d\.\d[\s\S]{0,1024}?\d\s+\d+\s+obj/)
}

export interface Sniffed {
  readonly mediaType: string | undefined
  /** Undefined for a type that is not supported. */
  readonly family: "pdf" | "image" | "office" | "text" | undefined
}

const sniffed = (mediaType: string | undefined): Sniffed => ({
  mediaType,
  family: FAMILIES.find(([, types]) => types.test(mediaType ?? ""))?.[0]
})

/** Throws if the file is an office container that is damaged or locked, whose type cannot always be told. */
export const sniff = async (source: Bytes): Promise<Sniffed> => {
  const signature = read(source, 0, 12).toString("hex")
  const plain = SIGNATURES.find(([, hex]) => hex.test(signature))
  if (plain) return sniffed(plain[0])

  const document = CONTAINER.test(signature) ? await (await office()).identify(source) : undefined
  if (document) return { mediaType: document.mediaType, family: "office" }

  // Text goes first, because short signatures match it: "BM" begins a bitmap, and a UTF-16 mark an MP3.
  const holdsPdf = pdfOffset(source) >= 0
  const written = holdsPdf || TIFF.test(signature) ? undefined : (await text()).identify(source)
  if (written) return sniffed(written)

  // Camera raw files begin like TIFFs, and an archive may hold a PDF near its start.
  const { fileTypeFromBuffer } = await fileType()
  const known = await fileTypeFromBuffer(read(source, 0, HEAD_BYTES)).catch(() => undefined)
  // file-type takes any TIFF with 28 tags for Nikon's, and any with a tag for printers for Sony's.
  const isMistaken = (known?.ext === "nef" || known?.ext === "arw") && !picturesOf(source, 1)[0]?.hasChildren
  if (known && !isMistaken) return sniffed(known.mime)
  if (TIFF.test(signature)) return sniffed("image/tiff")
  return sniffed(holdsPdf ? "application/pdf" : undefined)
}
