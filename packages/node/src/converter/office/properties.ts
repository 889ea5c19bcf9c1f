/** The summary streams ([MS-OLEPS]) of doc, xls and ppt files. */
import { isoDate } from "../child/dates.js"
import type { Facts } from "../child/format.js"
import { decodeCodePage, UTF_16 } from "./code-page.js"
import type { Streams } from "./compound.js"

const [CODE_PAGE, TITLE, AUTHOR, SLIDES, CREATED, SAVED] = [1, 2, 4, 7, 12, 13]
const [INT_16, INT_32, NARROW_TEXT, WIDE_TEXT, FILE_TIME] = [2, 3, 30, 31, 64]

/** Room for a thumbnail, which may come before the text. */
const MAX_STREAM_BYTES = 4 * 2 ** 20
const MILLIS_FROM_1601_TO_1970 = 11_644_473_600_000

/** Finds the bytes of a property's value, if it has the given type. */
type Properties = (id: number, type: number) => Buffer | undefined

const propertiesOf = (streams: Streams, name: string): Properties => {
  const stream = streams(`\u0005${name}`, MAX_STREAM_BYTES)
  if (stream === undefined) return () => undefined
  const set = stream.subarray(stream.readUInt32LE(44))
  return (id, type) => {
    for (let index = 1; index <= set.readUInt32LE(4); index++) {
      if (set.readUInt32LE(index * 8) !== id) continue
      const value = set.subarray(set.readUInt32LE(index * 8 + 4))
      return value.readUInt16LE() === type ? value.subarray(4) : undefined
    }
    return undefined
  }
}

const textOf = (properties: Properties, id: number): string | undefined => {
  const wide = properties(id, WIDE_TEXT)
  const value = wide ?? properties(id, NARROW_TEXT)
  if (value === undefined) return undefined
  const page = wide ? UTF_16 : (properties(CODE_PAGE, INT_16)?.readUInt16LE() ?? 0)
  return decodeCodePage(value.subarray(4, 4 + value.readUInt32LE() * (wide ? 2 : 1)), page).split("\0", 1)[0]
}

/** A time that was never set is zero, or close to it. */
const timeOf = (properties: Properties, id: number): string | undefined => {
  const millis = Number((properties(id, FILE_TIME)?.readBigUInt64LE() ?? 0n) / 10_000n) - MILLIS_FROM_1601_TO_1970
  return millis > 0 ? isoDate(new Date(millis).toISOString()) : undefined
}

export const summaryOf = (streams: Streams, hasSlides: boolean): Facts => {
  const summary = propertiesOf(streams, "SummaryInformation")
  const pages = hasSlides && propertiesOf(streams, "DocumentSummaryInformation")(SLIDES, INT_32)?.readUInt32LE()
  return {
    ...(pages ? { pages } : {}),
    title: textOf(summary, TITLE),
    author: textOf(summary, AUTHOR),
    createdAt: timeOf(summary, CREATED),
    modifiedAt: timeOf(summary, SAVED)
  }
}
