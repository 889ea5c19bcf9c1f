/**
 * Copies a document without its links. Whatever its settings, LibreOffice follows some links to local files, and would
 * draw a picture from the worker's disk into the preview.
 */
import { constants } from "node:fs"
import { copyFile, writeFile } from "node:fs/promises"
import { Zip, ZipDeflate } from "fflate"
import { type Bytes, type Input, read } from "../child/input.js"
import { CONTAINER } from "../child/sniff.js"
import { Failure } from "../failure.js"
import { damaged, type OfficeFile } from "./kinds.js"

type Pieces = AsyncIterable<Buffer> | Iterable<Buffer>

const PIECE_BYTES = 2 ** 20

/** Edits bytes as they pass. Each stretch that `edit` sees starts at a `boundary`, so that no match is cut in two. */
async function* edited(pieces: Pieces, boundary: string, edit: (text: string) => string): AsyncGenerator<Buffer> {
  let rest = ""
  for await (const piece of pieces) {
    const text = piece.toString("latin1")
    const cut = text.lastIndexOf(boundary)
    if (cut >= 0) yield Buffer.from(edit(rest + text.slice(0, cut)), "latin1")
    rest = cut >= 0 ? text.slice(cut) : rest + text
  }
  yield Buffer.from(edit(rest), "latin1")
}

function* piecesOf(source: Bytes): Generator<Buffer> {
  for (let at = 0; at < source.bytes; at += PIECE_BYTES) yield read(source, at, PIECE_BYTES)
}

/** A field whose instruction goes by an unknown name shows the result that was saved with it. */
const withoutFields = (rtf: string): string => rtf.replace(/\\fldinst/gi, "\\skipped")

const REFERENCE = /(:(?:href|image-data)\s*=\s*)("[^"]*"|'[^']*')/g
/** A place in the document, a chart's parent, or a plain path within the package. */
const INSIDE = /^(#.*|\.\.\/?|(?!\s*\/|.*\.\.)(%20|[^:&%\\])*)$/

// Without its zero bytes, a part in UTF-16 cannot slip by.
const withoutReferences = (xml: string): string =>
  xml
    .replaceAll("\0", "")
    .replace(REFERENCE, (whole, name: string, value: string) => (INSIDE.test(value.slice(1, -1)) ? whole : `${name}""`))

const withoutTargets = (relationships: string): string =>
  relationships
    .replaceAll("\0", "")
    .replace(/<[^<]*/g, (tag) =>
      /TargetMode\s*=\s*(?!["']Internal)["']/.test(tag) ? tag.replace(/(Target\s*=\s*)("[^"]*"|'[^']*')/g, '$1""') : tag
    )

/** No office format allows these. Default attributes could hide a link, and entities are how an XML bomb is built. */
const checked = (xml: string): string => {
  const narrow = xml.replaceAll("\0", "")
  if (narrow.includes("<!ATTLIST")) throw damaged()
  if (!narrow.includes("<!ENTITY")) return xml
  throw new Failure("memory_limit", "The document's XML defines entities, whose expansion is never allowed.")
}

/** Deflated at level 0, since LibreOffice refuses a stored part whose size comes after it. */
async function* zipped(
  parts: Iterable<{ readonly name: string; readonly pieces: Pieces }>
): AsyncGenerator<Uint8Array> {
  const written: Array<Uint8Array> = []
  const zip = new Zip((error, bytes) => {
    if (error) throw error
    written.push(bytes)
  })
  for (const { name, pieces } of parts) {
    const part = new ZipDeflate(name, { level: 0 })
    zip.add(part)
    for await (const piece of pieces) {
      part.push(piece)
      yield* written.splice(0)
    }
    part.push(new Uint8Array(0), true)
  }
  zip.end()
  yield* written
}

export const copyUnlinked = (input: Input, { mediaType, zip }: OfficeFile, path: string): Promise<void> => {
  if (mediaType === "application/rtf") return writeFile(path, edited(piecesOf(input), "\\", withoutFields))
  if (zip === undefined) return copyFile(input.path, path, constants.COPYFILE_FICLONE)
  const unlinked = (name: string, xml: string): string => {
    if (/\.rels$/i.test(name)) return withoutTargets(xml)
    return mediaType.includes("opendocument") ? withoutReferences(xml) : xml
  }
  const parts = zip.names.map((name) => {
    const pieces = zip.pieces(name)
    const isXml = /\.(xml|rels)$/i.test(name)
    return { name, pieces: isXml ? edited(pieces, "<", (xml) => unlinked(name, checked(xml))) : pieces }
  })
  return writeFile(path, zipped(parts))
}

/** Whether the copy may still have links: it is a doc, xls or ppt file, or has another document inside it. */
export const keepsLinks = async (input: Input, { mediaType, zip }: OfficeFile): Promise<boolean> => {
  if (mediaType === "application/rtf") {
    for await (const stretch of edited(piecesOf(input), "\\", (text) => text))
      if (stretch.includes("\\objdata")) return true
    return false
  }
  if (zip === undefined) return true
  for (const name of zip.names) {
    for await (const piece of zip.pieces(name)) {
      if (CONTAINER.test(piece.toString("hex", 0, 8))) return true
      break
    }
  }
  return false
}
