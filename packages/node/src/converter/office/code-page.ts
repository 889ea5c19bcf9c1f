import { legacyHookDecode } from "@exodus/bytes/encoding.js"

export const UTF_16 = 1200

const LABELS: Readonly<Record<number, string>> = {
  874: "windows-874",
  932: "shift_jis",
  936: "gbk",
  949: "euc-kr",
  950: "big5",
  [UTF_16]: "utf-16le",
  10000: "macintosh",
  65001: "utf-8"
}

/** Decodes text in the Windows code page that its document declares. */
export const decodeCodePage = (bytes: Uint8Array, page: number): string =>
  legacyHookDecode(bytes, LABELS[page] ?? `windows-${page >= 1250 && page <= 1258 ? page : 1252}`)
