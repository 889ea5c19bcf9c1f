/** A document's text, a stretch of pages at a time, so that a long one neither passes the deadline nor keeps others waiting. */
import { StringDecoder } from "node:string_decoder"
import type { Stretch } from "../protocol.js"
import type { Opened } from "./format.js"

const STRETCH_MS = 250

/** A form feed must mean a new page, and no index wants the other control characters. */
const tidy = (text: string): string => text.replace(/\r\n?|[\f\v]/g, "\n").replace(/[^\P{Cc}\n\t]|[\ufffe\uffff]/gu, "")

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
    // The decoder holds back a character that is cut in two.
    utf8: Buffer.from(new StringDecoder().write(Buffer.concat(pieces).subarray(0, maxBytes))),
    blank,
    truncated,
    next: truncated || page > last ? undefined : page
  }
}
