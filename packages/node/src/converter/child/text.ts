/** A document's text, a stretch of pages at a time, so that a long one neither passes the deadline nor keeps others waiting. */
import type { Stretch } from "../protocol.js"
import type { Opened } from "./format.js"

const STRETCH_MS = 250

/** A form feed must mean a new page, and no index wants the other control characters. */
const tidy = (text: string): string => text.replace(/\r\n?|[\f\v]/g, "\n").replace(/[^\P{Cc}\n\t]|[\ufffe\uffff]/gu, "")

/** Up to `maxBytes`, and never part of a character. */
const cut = (text: Buffer, maxBytes: number): Buffer => {
  let end = maxBytes
  while (((text[end] ?? 0) & 0xc0) === 0x80) end--
  return text.subarray(0, end)
}

export const stretchOf = async (document: Opened, first: number, maxBytes: number): Promise<Stretch> => {
  if (document.text === undefined) return { utf8: new Uint8Array(0), blank: true, truncated: false }
  const [last, until] = [await document.countPages(), performance.now() + STRETCH_MS]
  const pieces: Array<Buffer> = []
  let [page, bytes, blank] = [first, 0, true]
  do {
    const text = tidy(await document.text(page))
    const piece = Buffer.from(page > 1 ? `\f${text}` : text)
    pieces.push(piece)
    bytes += piece.length
    blank &&= !/\S/.test(text)
  } while (++page <= last && bytes <= maxBytes && performance.now() < until)
  const truncated = bytes > maxBytes
  return {
    utf8: cut(Buffer.concat(pieces), maxBytes),
    blank,
    truncated,
    next: truncated || page > last ? undefined : page
  }
}
