import type { Bytes } from "../child/input.js"
import { headOf } from "./decode.js"
import { asTable } from "./table.js"

/** Control characters other than white space, a terminal's escape and DOS's end of file; and what did not decode. */
// biome-ignore lint/suspicious/noControlCharactersInRegex: these are what it looks for
const BINARY = /[\0-\x08\x0e-\x19\x1c-\x1f\ufffd]/g
const MAX_BINARY_SHARE = 0.02

/** Source that is meant to be drawn. Shown as text, it would pass for a preview of the drawing. */
const DRAWN: ReadonlyArray<readonly [mediaType: string, start: RegExp]> = [
  ["image/svg+xml", /^<svg\b/i],
  ["text/html", /^<(!doctype html|html)\b/i],
  ["application/xml", /^<\?xml\b/],
  ["application/postscript", /^%!PS/]
]

/** Undefined for what is not text. Markdown is plain text: nothing in its content sets it apart. */
export const identify = (source: Bytes): string | undefined => {
  const text = headOf(source)
  if ((text.match(BINARY)?.length ?? 0) > text.length * MAX_BINARY_SHARE) return undefined
  const drawn = DRAWN.find(([, start]) => start.test(text.trimStart()))
  return drawn?.[0] ?? (asTable(text) ? "text/csv" : "text/plain")
}
