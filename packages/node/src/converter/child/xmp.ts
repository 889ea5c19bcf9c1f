/** Reads a title, authors and dates from an XMP packet. */
import { Parser } from "htmlparser2"
import { isoDate } from "./dates.js"
import type { Description } from "./format.js"

const DC = "http://purl.org/dc/elements/1.1/"
const XMP = "http://ns.adobe.com/xap/1.0/"
const RDF = "http://www.w3.org/1999/02/22-rdf-syntax-ns#"

/** The values of the packet's own properties, by namespace and name, with the default language first. */
const propertiesOf = (xml: string): Map<string, Array<string>> => {
  const properties = new Map<string, Array<string>>()
  const namespaces = new Map<string, string>()
  const open: Array<{ readonly name: string; readonly isDefault: boolean; text: string }> = []
  let subjectDepth: number | undefined

  const expand = (name: string): string =>
    name.replace(/^([^:]*):/, (_, prefix: string) => namespaces.get(prefix) ?? "")
  const add = (name: string, value: string, isDefault: boolean): void => {
    const values = properties.getOrInsert(name, [])
    if (value.trim() !== "") values.splice(isDefault ? 0 : values.length, 0, value.trim())
  }

  const handler: ConstructorParameters<typeof Parser>[0] = {
    onopentag: (tag, attributes) => {
      const entries = Object.entries(attributes)
      for (const [key, value] of entries) if (key.startsWith("xmlns:")) namespaces.set(key.slice(6), value)
      open.push({ name: expand(tag), isDefault: attributes["xml:lang"] === "x-default", text: "" })
      if (expand(tag) === `${RDF}RDF`) subjectDepth = open.length + 1
      // Deeper descriptions are of other things, such as the pictures placed in the document.
      if (open.length === subjectDepth) for (const [key, value] of entries) add(expand(key), value, false)
    },
    ontext: (text) => {
      const element = open.at(-1)
      if (element) element.text += text
    },
    onclosetag: () => {
      const property = subjectDepth === undefined ? undefined : open[subjectDepth]
      const element = open.pop()
      if (property && element) add(property.name, element.text, element.isDefault)
    }
  }
  new Parser(handler, { xmlMode: true }).end(xml)
  return properties
}

export const describeXmp = (packet: Buffer | undefined): Description => {
  const properties = propertiesOf(packet?.toString("utf8") ?? "")
  return {
    title: properties.get(`${DC}title`)?.[0],
    author: properties.get(`${DC}creator`)?.join("; "),
    createdAt: isoDate(properties.get(`${XMP}CreateDate`)?.[0]),
    modifiedAt: isoDate(properties.get(`${XMP}ModifyDate`)?.[0])
  }
}
