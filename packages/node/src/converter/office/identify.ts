import { type Bytes, read } from "../child/input.js"
import type { OfficeFile } from "./kinds.js"
import { readLegacy } from "./legacy.js"
import { readOdf } from "./odf.js"
import { readOoxml } from "./ooxml.js"
import { readRtf } from "./rtf.js"
import { openZip } from "./zip.js"

/** Looks into a ZIP, Compound or RTF file. Undefined if it holds no document; throws if it is damaged or locked. */
export const identify = async (source: Bytes): Promise<OfficeFile | undefined> => {
  const start = read(source, 0, 8).toString("latin1")
  if (start.includes("{\\rtf")) return readRtf(source)
  if (!start.startsWith("PK")) return readLegacy(source)
  const zip = await openZip(source)
  return zip && ((await readOdf(zip)) ?? (await readOoxml(zip)))
}
