/** Compound Files: doc, xls and ppt from Office 97 on, and the wrapper of any encrypted docx, xlsx or pptx. */
import type { Bytes } from "../child/input.js"
import { openCompound, type Streams } from "./compound.js"
import { damaged, locked, type OfficeFile, orNoFacts } from "./kinds.js"
import { summaryOf } from "./properties.js"
import { needsPassword } from "./workbook-lock.js"

type Kind = Omit<OfficeFile, "facts">

const WORD_97 = 0xa5ec
const WORD_ENCRYPTED = 0x0100
const POWERPOINT_ENCRYPTED = 0xf3d1c4df

const kindOf = (streams: Streams): Kind | undefined => {
  if (streams("EncryptedPackage", 0)) throw locked()
  const word = streams("WordDocument", 12)
  if (word?.readUInt16LE() === WORD_97) {
    if (word.readUInt16LE(10) & WORD_ENCRYPTED) throw locked()
    return { mediaType: "application/msword", application: "writer", filter: "MS Word 97" }
  }
  const workbook = streams("Workbook", 1024)
  if (workbook) {
    if (needsPassword(workbook)) throw locked()
    return { mediaType: "application/vnd.ms-excel", application: "calc", filter: "MS Excel 97" }
  }
  if (!streams("PowerPoint Document", 0)) return undefined
  if (streams("Current User", 16)?.readUInt32LE(12) === POWERPOINT_ENCRYPTED) throw locked()
  return { mediaType: "application/vnd.ms-powerpoint", application: "impress", filter: "MS PowerPoint 97" }
}

export const readLegacy = (source: Bytes): OfficeFile | undefined => {
  try {
    const streams = openCompound(source)
    const kind = kindOf(streams)
    const summary = async (): ReturnType<OfficeFile["facts"]> => summaryOf(streams, kind?.application === "impress")
    return kind && { ...kind, facts: () => summary().catch(orNoFacts) }
  } catch (error) {
    throw error instanceof RangeError ? damaged() : error
  }
}
