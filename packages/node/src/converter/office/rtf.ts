/** Rich Text Format, whose properties are in an `\info` group near the start. */
import { isoDate } from "../child/dates.js"
import type { Description } from "../child/format.js"
import { type Bytes, read } from "../child/input.js"
import { decodeCodePage } from "./code-page.js"
import type { OfficeFile } from "./kinds.js"

/** Tables of fonts, styles and lists come first. */
const HEAD_BYTES = 4 * 2 ** 20
const INFO_LENGTH = 65_536

const numberOf = (rtf: string, word: string): number | undefined => {
  const digits = new RegExp(`\\\\${word}(\\d+)`).exec(rtf)?.[1]
  return digits === undefined ? undefined : Number(digits)
}

/** The last group of a name, since a Unicode copy follows the one for old readers. */
const groupOf = (info: string, word: string): string =>
  [...info.matchAll(new RegExp(`\\{\\\\${word}(?![a-z]) ?((?:\\\\.|[^\\\\{}])*)`, "gs"))].at(-1)?.[1] ?? ""

const TOKEN = /\\'([\da-f]{2})|\\([a-z]+)(-?\d+)? ?|\\(.)|([^\r\n])/gis

const textOf = (group: string, codePage: number): string => {
  let [text, standIns, toSkip] = ["", 1, 0]
  const bytes: Array<number> = []
  const flush = (): string => text + decodeCodePage(Uint8Array.from(bytes.splice(0)), codePage)
  for (const [, hex, word, value, escaped, plain] of group.matchAll(TOKEN)) {
    if (word === "uc") standIns = Number(value)
    else if (word === "u") [text, toSkip] = [flush() + String.fromCharCode(Number(value)), standIns]
    else if (toSkip > 0) toSkip--
    else if (word === undefined) bytes.push(hex ? Number.parseInt(hex, 16) : (escaped ?? plain ?? "").charCodeAt(0))
  }
  return flush()
}

const timeOf = (group: string): string | undefined => {
  const digits = (word: string): string => String(numberOf(group, word) ?? 0).padStart(word === "yr" ? 4 : 2, "0")
  return isoDate(["yr", "mo", "dy", "hr", "min", "sec"].map(digits).join(""))
}

const describeInfo = (head: string): Description => {
  const start = head.indexOf("{\\info")
  const info = start < 0 ? "" : head.slice(start, start + INFO_LENGTH)
  const codePage = numberOf(head, "ansicpg") ?? 0
  return {
    title: textOf(groupOf(info, "title"), codePage),
    author: textOf(groupOf(info, "author"), codePage),
    createdAt: timeOf(groupOf(info, "creatim")),
    modifiedAt: timeOf(groupOf(info, "revtim"))
  }
}

export const readRtf = (source: Bytes): OfficeFile => ({
  mediaType: "application/rtf",
  application: "writer",
  filter: "Rich Text Format",
  facts: async () => describeInfo(read(source, 0, HEAD_BYTES).toString("latin1"))
})
