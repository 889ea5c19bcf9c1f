import { expect, it } from "vitest"
import * as Fixtures from "../../../../fixtures/index.mjs"
import { isoDate } from "../../src/converter/child/dates.js"
import { describeXmp } from "../../src/converter/child/xmp.js"
import { objectsOf } from "../../src/converter/pdf/objects.js"
import { asDictionary } from "../../src/converter/pdf/syntax.js"

it.each([
  ["D:20240102030405+01'00'", "2024-01-02T03:04:05+01:00"],
  ["D:20240102030405-0530", "2024-01-02T03:04:05-05:30"],
  ["D:20240102030405Z00'00'", "2024-01-02T03:04:05Z"],
  ["D:20240102030405+99'00'", "2024-01-02T03:04:05"],
  ["20240102030405\0", "2024-01-02T03:04:05"],
  ["D:202401", "2024-01"],
  ["2024-01-02", "2024-01-02"],
  ["2024-01-02T03:04+01:00", "2024-01-02T03:04:00+01:00"],
  ["2024-01-02T03:04:05.678Z", "2024-01-02T03:04:05Z"],
  ["D:20230229000000", undefined],
  ["D:00000101000000Z", undefined],
  ["", undefined]
])("reads the date %j as %j", (text, expected) => expect(isoDate(text)).toBe(expected))

it("reads XMP under any prefix, prefers the default language, and ignores placed pictures", () => {
  const packet = `<r:RDF xmlns:r="http://www.w3.org/1999/02/22-rdf-syntax-ns#" xmlns:d="http://purl.org/dc/elements/1.1/">
    <r:Description xmlns:m="http://ns.adobe.com/xap/1.0/mm/"><m:Pantry><r:Bag><r:li>
      <r:Description d:title="Picture"><d:creator>Photographer</d:creator></r:Description>
    </r:li></r:Bag></m:Pantry></r:Description>
    <r:Description>
      <d:title><r:Alt><r:li xml:lang="de">Miete</r:li><r:li xml:lang="x-default">Rent &#x2013; 1</r:li></r:Alt></d:title>
      <d:creator><r:Seq><r:li>Acme</r:li><r:li><![CDATA[A & B]]></r:li></r:Seq></d:creator>
    </r:Description></r:RDF>`
  expect(describeXmp(Buffer.from(packet))).toEqual({ title: "Rent – 1", author: "Acme; A & B" })
})

const packetIn = (pdf) => {
  const { trailer, resolve, stream } = objectsOf({
    bytes: pdf.length,
    readInto: (target, at) => pdf.copy(target, 0, at)
  })
  return stream(asDictionary(resolve(trailer.get("/Root"))).get("/Metadata")).toString()
}

it.each([false, true])("finds the catalog's stream without PDFium (object streams: %s)", (compact) =>
  expect(packetIn(Fixtures.xmpPdf({ compact, compressed: true }))).toBe(Fixtures.xmpPacket())
)

it("finds the newest revision of a stream", () => {
  const first = Fixtures.xmpPdf().toString("latin1")
  const [, id] = /Catalog.*Metadata (\d+)/.exec(first)
  const [, entries, previous] = /trailer\n<<(.*)>>\nstartxref\n(\d+)/.exec(first)
  const object = `${id} 0 obj <</Note(a \\) (nested) >> string)/Length 5>>stream\r\nnewer\nendstream endobj\n`
  const table = `xref\n${id} 1\n${String(first.length).padStart(10, "0")} 00000 n \n`
  const end = `trailer <<${entries}/Prev ${previous}>> startxref ${first.length + object.length}\n%%EOF`
  expect(packetIn(Buffer.from(first + object + table + end, "latin1"))).toBe("newer")
})
