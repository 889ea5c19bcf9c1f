import { describe, expect } from "@effect/vitest"
import { Converter } from "docflow"
import { NodeConverter } from "docflow/node"
import { Effect } from "effect"
import * as Fixtures from "../../../../fixtures/index.mjs"
import { withLayer } from "../../../../test/support/layer.js"
import { source } from "./support.js"

const call = (method) => (content) =>
  Effect.flatMap(Effect.all([Converter.Converter, source(content)]), ([converter, file]) => converter[method](file))
const [validate, metadata, preview] = [call("validate"), call("metadata"), call("preview")]

const NAMES = { title: "Mietvertrag für Jürgen", author: "Société Acme" }
const DATES = { createdAt: "2024-01-02T03:04:00Z", modifiedAt: "2024-06-07T08:09:00Z" }
const [OOXML, ODF] = ["application/vnd.openxmlformats-officedocument", "application/vnd.oasis.opendocument"]

withLayer(NodeConverter.layer({ libreOffice: false }))("office files without LibreOffice", (it) => {
  it.effect.each([
    ["docx", `${OOXML}.wordprocessingml.document`, {}],
    ["xlsx", `${OOXML}.spreadsheetml.sheet`, {}],
    ["pptx", `${OOXML}.presentationml.presentation`, { pages: 2 }],
    ["odt", `${ODF}.text`, {}],
    ["ods", `${ODF}.spreadsheet`, {}],
    ["odp", `${ODF}.presentation`, { pages: 2 }],
    ["rtf", "application/rtf", { createdAt: "2024-01-02T03:04:00", modifiedAt: "2024-06-07T08:09:00" }]
  ] as const)("a %s is known by its content, and described", ([type, mediaType, own]) =>
    Effect.gen(function* () {
      const file = Fixtures.fixtures[`valid.${type}`]()
      expect(yield* validate(file)).toEqual({ mediaType })
      expect(yield* metadata(file)).toStrictEqual({ mediaType, bytes: file.length, ...NAMES, ...DATES, ...own })
    })
  )

  it.effect("a macro-enabled document has its own type", () =>
    Effect.map(validate(Fixtures.docx({}, "ms-word.document.macroEnabled")), ({ mediaType }) =>
      expect(mediaType).toBe("application/vnd.ms-word.document.macroEnabled.12")
    )
  )

  it.effect.each([0, 9 * 2 ** 20])("a doc's summary is read in its code page, beside %i other bytes", (bytes) =>
    Effect.map(metadata(Fixtures.docHeader({ Data: Buffer.alloc(bytes) })), (found) =>
      expect(found).toMatchObject({ mediaType: "application/msword", title: "Договор" })
    )
  )

  it.effect("a preview is unavailable, and the error says what to install", () =>
    Effect.map(Effect.flip(preview(Fixtures.docx())), (error) =>
      expect([error.reason, error.message]).toEqual([
        "preview_unavailable",
        expect.stringContaining("libreoffice-writer")
      ])
    )
  )

  describe("hostile files", () => {
    it.effect.each([
      ["defines entities", Fixtures.xmlBomb],
      ["is nested without end", () => Fixtures.docx({ "docProps/core.xml": "<title>".repeat(1e6) })],
      ["holds more than it declares", () => Fixtures.zipBomb(10, "docProps/core.xml")]
    ] as const)("properties are left out if their XML %s", ([, make]) =>
      Effect.map(metadata(make()), (found) => expect(Object.keys(found)).toEqual(["mediaType", "bytes"]))
    )

    it.effect("an index that unpacks to gigabytes is not read", () =>
      Effect.map(Effect.flip(validate(Fixtures.zipBomb(2 ** 31, "[Content_Types].xml"))), (error) =>
        expect([error.reason, error.message]).toEqual(["memory_limit", expect.stringContaining("32 MiB")])
      )
    )

    it.effect.each([
      ["doc", Fixtures.docHeader],
      ["pptx", Fixtures.pptx]
    ] as const)("a %s with any bytes overwritten gets an answer or a verdict", ([, make]) =>
      Effect.gen(function* () {
        const [dice, outcomes] = [Fixtures.noise(2400), new Set()]
        for (let at = 0; at < dice.length; at += 24) {
          const file = make()
          for (let hit = at; hit < at + 24; hit += 3)
            file[8 + (dice.readUInt16LE(hit) % (file.length - 8))] = dice[hit + 2] % 4
          outcomes.add(
            yield* Effect.match(metadata(file), { onSuccess: () => "read", onFailure: ({ reason }) => reason })
          )
        }
        expect(["read", "corrupt", "unsupported_type", "memory_limit"]).toEqual(expect.arrayContaining([...outcomes]))
        expect(outcomes).toContain("corrupt")
      })
    )
  })
})
