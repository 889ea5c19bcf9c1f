/** OpenDocument: odt, ods and odp, with their templates. */
import { isoDate } from "../child/dates.js"
import type { Description } from "../child/format.js"
import { damaged, locked, type OfficeFile, orNoFacts } from "./kinds.js"
import { MAX_PART_BYTES, textOf, type Zip } from "./zip.js"

const FAMILIES = [
  { family: "text", application: "writer", filter: "writer8" },
  { family: "spreadsheet", application: "calc", filter: "calc8" },
  { family: "presentation", application: "impress", filter: "impress8" }
] as const

const describeMeta = async (zip: Zip): Promise<Description> => {
  const meta = await zip.elements("meta.xml", "title", "initial-creator", "creator", "creation-date", "date")
  return {
    title: textOf(meta, "title"),
    // `creator` is whoever saved it last.
    author: textOf(meta, "initial-creator") || textOf(meta, "creator"),
    createdAt: isoDate(textOf(meta, "creation-date")),
    modifiedAt: isoDate(textOf(meta, "date"))
  }
}

export const readOdf = async (zip: Zip): Promise<OfficeFile | undefined> => {
  const mediaType = (await zip.text("mimetype")).trim()
  const named = /^application\/vnd\.oasis\.opendocument\.(\w+)(-template)?$/.exec(mediaType)?.[1]
  const known = FAMILIES.find(({ family }) => family === named)
  if (known === undefined) return undefined
  if ((await zip.elements("META-INF/manifest.xml", "encryption-data")).length > 0) throw locked()
  const contentBytes = zip.sizeOf("content.xml")
  if (!contentBytes) throw damaged()

  const { application, filter } = known
  const countsSlides = application === "impress" && contentBytes <= MAX_PART_BYTES
  return {
    mediaType,
    application,
    filter,
    zip,
    facts: async () => ({
      ...(countsSlides && { pages: (await zip.elements("content.xml", "page")).length }),
      ...(await describeMeta(zip).catch(orNoFacts))
    })
  }
}
