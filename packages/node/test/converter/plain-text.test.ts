import { expect, it } from "@effect/vitest"
import { legacyHookDecode } from "@exodus/bytes/encoding.js"
import { Converter } from "docflow"
import { NodeConverter } from "docflow/node"
import { Effect } from "effect"
import * as Fixtures from "../../../../fixtures/index.mjs"
import { withLayer } from "../../../../test/support/layer.js"
import { headOf } from "../../src/converter/text/decode.js"
import { markupOf } from "../../src/converter/text/markup.js"
import { look, source } from "./support.js"

const call = (method) => (content, view?) =>
  Effect.flatMap(Effect.all([Converter.Converter, source(Buffer.from(content), "input.bin")]), ([converter, file]) =>
    converter[method](file, view)
  )
const typeOf = (content) => Effect.map(call("validate")(content), ({ mediaType }) => mediaType)
const preview = call("preview")
const drawn = (content) => Effect.map(preview(content), ({ image }) => Buffer.from(image).toString("base64"))

const LETTER = Fixtures.plainText().toString()
const TABLE = Fixtures.csv().toString()

withLayer(NodeConverter.layer())("text", (it) => {
  it.effect("is drawn on a page, at the size that is asked for", () =>
    Effect.gen(function* () {
      const { size, ink } = yield* look(yield* preview(LETTER.repeat(10_000)))
      expect([size, ink(0, 0.03), ink(0.05, 0.3) > 0.03]).toEqual([[724, 1024], 0, true])
      for (const size of [100, 2000]) {
        expect((yield* look(yield* preview(LETTER, { page: 1, size, format: "png" }))).size[1]).toBe(size)
      }
    })
  )

  it.effect.each([
    ["UTF-8 with a mark", LETTER, Fixtures.plainText("utf8", "\ufeff")],
    ["Latin-1", LETTER, Fixtures.plainText("latin1")],
    ["UTF-16", LETTER, Fixtures.plainText("utf16le", "\ufeff")],
    ["big-endian UTF-16", LETTER, Fixtures.plainText("utf16le", "\ufeff").swap16()],
    ["UTF-16 without a mark", LETTER, Fixtures.plainText("utf16le")],
    ["a few characters of UTF-16", "日本語", Buffer.from("\ufeff日本語", "utf16le")],
    ["a few words of Latin-1", "crème brûlée", Buffer.from("crème brûlée", "latin1")],
    ["Windows-1252", "5 € – “paid”", Buffer.from("5 \x80 \x96 \x93paid\x94", "latin1")],
    ["Shift JIS", "これは日本語です。", Buffer.from("82b182ea82cd93fa967b8cea82c582b78142", "hex")],
    ["Windows line ends", LETTER, LETTER.replaceAll("\n", "\r\n")],
    ["a terminal's colours", LETTER, `\x1b[31m${LETTER}\x1b[0m`],
    ["a table with semicolons", TABLE, Fixtures.csv(";")],
    ["a table with tabs", TABLE, Fixtures.csv("\t")],
    ["a table with Excel's separator line", TABLE, `sep=;\r\n${Fixtures.csv(";")}`]
  ] as const)("looks the same in %s", ([, plain, saved]) =>
    Effect.gen(function* () {
      expect([yield* typeOf(saved), yield* drawn(saved)]).toEqual([yield* typeOf(plain), yield* drawn(plain)])
    })
  )

  it.effect.each([
    ["text/csv", TABLE],
    ["text/csv", `Rents\nJanuary\n\n${TABLE}`],
    ["text/csv", "BMW,320\nAudi,4\n"],
    ["text/plain", "Dear Ann, hello.\nYours, Bob\n"],
    ["text/plain", "main:\n\tbuild\n\ttest\n\tship\n"],
    ["text/plain", Fixtures.markdown().toString()],
    ["text/plain", "It starts with %PDF-1.7, they say."]
  ] as const)("is %s: %j", ([mediaType, content]) =>
    Effect.map(typeOf(content), (type) => expect(type).toBe(mediaType))
  )

  it.effect("shows other scripts in their own letters", () =>
    Effect.gen(function* () {
      // A missing letter is drawn as a box, which holds more ink than these strokes do.
      const inkOf = (letter) => Effect.map(Effect.flatMap(preview(letter.repeat(20)), look), ({ ink }) => ink())
      const box = yield* inkOf("\u0e01")
      for (const letter of ["一", "ㅡ", "ו", "ا", "г"]) {
        const ink = yield* inkOf(letter)
        expect([letter, ink > 0, ink < box * 0.7]).toEqual([letter, true, true])
      }
    })
  )

  it.effect.each([" \n\t\n", "\ufeff", "\u200b", "\u3000", ",\n,\n", "\u0301", "<b>&amp;", "x".repeat(99_999)])(
    "of any kind gives a page (%#)",
    (content) => Effect.map(Effect.flatMap(preview(content), look), ({ size }) => expect(size).toEqual([724, 1024]))
  )

  it("in a table is set in columns", () => {
    expect(markupOf('id,name,note\n1,"Zoë\nBo",<b>\n200,東京,x').replaceAll("\u200e", "").split("\n")).toEqual([
      "<b>id   name    note</b>",
      "1    Zoë Bo  &#60;b&#62;",
      '200  <span size="120%">東京</span>    x'
    ])
  })
})

it.each([
  ["windows-1253", "Ο ενοικιαστής πληρώνει κάθε μήνα."],
  ["windows-1254", "Kiracı her ayın ilk günü ödeme yapar, değil mi?"],
  ["windows-1256", "يدفع المستأجر الإيجار كل شهر"],
  ["windows-1252", "Perché è così? Più caffè."],
  ["windows-1252", "Sì, è vero"],
  ["windows-1252", "1 à 5\n6 à 9"],
  ["windows-1252", "ça va à Paris"],
  ["windows-1252", "señor año"],
  ["windows-1252", "naïve"],
  ["windows-1252", "Blåbærsyltetøy på brød"],
  ["windows-1252", "id,name\n1,José\n2,François\n3,Åsa\n4,Søren\n"],
  ["windows-1252", "2024-01-02;1200,50 €;25°;£3\n".repeat(50)]
])("text in %s is read in its own letters (%#)", (encoding, text) => {
  const alphabet = legacyHookDecode(
    Uint8Array.from({ length: 256 }, (_, byte) => byte),
    encoding
  )
  const bytes = Buffer.from([...text].map((letter) => alphabet.indexOf(letter)))
  expect(headOf({ bytes: bytes.length, readInto: (target, at) => bytes.copy(target, 0, at) })).toBe(text)
})
