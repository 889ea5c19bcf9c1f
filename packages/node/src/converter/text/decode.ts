/** The start of a file as text. */
import { legacyHookDecode } from "@exodus/bytes/encoding.js"
import { detect, detectAll, type IDetectedMap } from "jschardet"
import { type Bytes, read } from "../child/input.js"

/** More than a page can show. */
const HEAD_BYTES = 65_536

/** The detector's names, and the Encoding Standard's. */
const USUAL: Readonly<Record<string, string>> = {
  "utf-8": "utf-8",
  "utf-16-le": "utf-16le",
  "utf-16-be": "utf-16be",
  "windows-1252": "windows-1252",
  cp932: "shift_jis",
  cp949: "euc-kr",
  gb18030: "gb18030",
  big5: "big5"
}

/** The two name these alike. */
const OTHERS = ["windows-1250", "windows-1254", "windows-1257", "euc-jp"]
/** Asked about only where a whole word could be in them, since the detector takes a lone "à" or "è" for Russian. */
const ALPHABETS = ["windows-1251", "koi8-r", "windows-1253", "windows-1255", "windows-1256"]
const WORD = /[\xc0-\xff]{3}/
/** In confidence. A few words of Latin-1 often score a little better as one of the others. */
const CLEAR_LEAD = 0.05

/** Numbers, and lines of pure ASCII, would water down the scores. */
const telling = (bytes: Buffer): Buffer => {
  const lines = bytes.toString("latin1").split(/[\r\n]/)
  return Buffer.from(
    lines
      .filter((line) => /[\x80-\xff]/.test(line))
      .join(" ")
      .replace(/[\t -?]{2,}/g, " "),
    "latin1"
  )
}

const nameOf = ({ encoding }: IDetectedMap): string => String(encoding).toLowerCase()

const encodingOf = (bytes: Buffer): string | undefined => {
  const usual = nameOf(detect(bytes, { detectEncodings: Object.keys(USUAL) }))
  if (usual.startsWith("utf")) return USUAL[usual]
  const others = WORD.test(bytes.toString("latin1")) ? [...OTHERS, ...ALPHABETS] : OTHERS
  const ranked = detectAll(telling(bytes), { detectEncodings: [...Object.keys(USUAL), ...others], minimumThreshold: 0 })
  const bar = (ranked.find((guess) => nameOf(guess) in USUAL)?.confidence ?? 0) + CLEAR_LEAD
  const other = ranked.find((guess) => others.includes(nameOf(guess)) && guess.confidence >= bar)
  return other ? nameOf(other) : USUAL[usual]
}

export const headOf = (source: Bytes): string => {
  const bytes = read(source, 0, HEAD_BYTES)
  return legacyHookDecode(bytes, encodingOf(bytes))
}
