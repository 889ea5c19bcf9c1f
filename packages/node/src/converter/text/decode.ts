/** The start of a file as text. */
import { legacyHookDecode } from "@exodus/bytes/encoding.js"
import { detect } from "jschardet"
import { type Bytes, read } from "../child/input.js"

/** More than a page can show. */
const HEAD_BYTES = 65_536

/**
 * The detector's names, and the Encoding Standard's. The Central European, Baltic, Cyrillic and Hebrew code pages are
 * left out, since the detector takes plain French or Italian for them.
 */
const ENCODINGS: Readonly<Record<string, string>> = {
  "utf-8": "utf-8",
  "utf-16-le": "utf-16le",
  "utf-16-be": "utf-16be",
  "windows-1252": "windows-1252",
  "windows-1253": "windows-1253",
  "windows-1254": "windows-1254",
  "windows-1256": "windows-1256",
  cp932: "shift_jis",
  "euc-jp": "euc-jp",
  cp949: "euc-kr",
  gb18030: "gb18030",
  big5: "big5"
}

export const headOf = (source: Bytes): string => {
  const bytes = read(source, 0, HEAD_BYTES)
  const { encoding } = detect(bytes, { detectEncodings: Object.keys(ENCODINGS) })
  return legacyHookDecode(bytes, ENCODINGS[String(encoding).toLowerCase()])
}
