/** Office Open XML: docx, xlsx and pptx, with their template and macro-enabled forms. */
import { isoDate } from "../child/dates.js"
import type { Description } from "../child/format.js"
import { damaged, type OfficeFile, orNoFacts } from "./kinds.js"
import { textOf, type Zip } from "./zip.js"

const FAMILIES = [
  { family: /wordprocessingml|ms-word/, application: "writer", filter: "MS Word 2007 XML" },
  { family: /spreadsheetml|ms-excel/, application: "calc", filter: "Calc MS Excel 2007 XML" },
  { family: /presentationml|ms-powerpoint/, application: "impress", filter: "Impress MS PowerPoint 2007 XML" }
] as const

/** The content type of a package's main part is the package's own media type, with a suffix. */
const MAIN = /^(application\/vnd\.[\w.-]{1,80})\.main\+xml$/

const describeCore = async (zip: Zip, part: string): Promise<Description> => {
  const core = await zip.elements(part, "title", "creator", "created", "modified")
  return {
    title: textOf(core, "title"),
    author: textOf(core, "creator"),
    createdAt: isoDate(textOf(core, "created")),
    modifiedAt: isoDate(textOf(core, "modified"))
  }
}

/** Sections list their slides again, under the same name but with no relationship. */
const countSlides = async (zip: Zip, main: string): Promise<number> =>
  (await zip.elements(main, "sldId")).filter(({ attributes }) =>
    Object.keys(attributes).some((name) => name.endsWith(":id"))
  ).length

export const readOoxml = async (zip: Zip): Promise<OfficeFile | undefined> => {
  const types = await zip.elements("[Content_Types].xml", "Override", "Default")
  const type = types.map(({ attributes }) => MAIN.exec(attributes.ContentType ?? "")?.[1]).find(Boolean) ?? ""
  const known = FAMILIES.find(({ family }) => family.test(type))
  if (known === undefined) return undefined

  const relationships = await zip.elements("_rels/.rels", "Relationship")
  const partOf = (role: string): string =>
    relationships.find(({ attributes }) => attributes.Type?.endsWith(role))?.attributes.Target ?? ""
  const main = partOf("/officeDocument")
  if (!zip.sizeOf(main)) throw damaged()

  const { application, filter } = known
  return {
    mediaType: type.replace(/macroEnabled(Template)?$/, "macroEnabled.12"),
    application,
    filter,
    zip,
    facts: async () => ({
      ...(application === "impress" && { pages: await countSlides(zip, main) }),
      ...(await describeCore(zip, partOf("/core-properties")).catch(orNoFacts))
    })
  }
}
