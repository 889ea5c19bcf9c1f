import { gzipSync } from "node:zlib"
import { describe, expect } from "@effect/vitest"
import { Converter } from "docflow"
import { NodeConverter } from "docflow/node"
import { Effect } from "effect"
import * as Fixtures from "../../../../fixtures/index.mjs"
import { withLayer } from "../../../../test/support/layer.js"
import { look, source } from "./support.js"

const call = (method) => (content) =>
  Effect.flatMap(Effect.all([Converter.Converter, source(content)]), ([converter, file]) => converter[method](file))
const [validate, metadata] = [call("validate"), call("metadata")]
const preview = (content) => Effect.flatMap(call("preview")(content), look)

const DATES = { createdAt: "2024-01-02T03:04:05+01:00", modifiedAt: "2024-06-07T08:09:10Z" }
const FROM_XMP = { title: "Rent & rates – 2024", author: "Société Acme", ...DATES }

withLayer(NodeConverter.layer())("NodeConverter", (it) => {
  describe("PDF", () => {
    it.effect.each([
      ["a plain file", Fixtures.validPdf()],
      ["a file with only an owner password", Fixtures.ownerPasswordPdf()],
      ["a file with bytes before its header", Fixtures.junkBeforeHeaderPdf()],
      ["a file with pages of junk before its header", Fixtures.junkBeforeHeaderPdf("Warning: x\n".repeat(900))]
    ] as const)("converts %s", ([, pdf]) =>
      Effect.gen(function* () {
        const mediaType = "application/pdf"
        expect(yield* validate(pdf)).toEqual({ mediaType })
        const facts = { pages: 3, width: 612, height: 792, title: "Lease", author: "Acme", ...DATES }
        expect(yield* metadata(pdf)).toStrictEqual({ mediaType, bytes: pdf.length, ...facts })
        const { size, colourAt } = yield* preview(pdf)
        expect([size, colourAt(0.5, 0.13), colourAt(0.5, 0.8)]).toEqual([[791, 1024], "blue", "white"])
      })
    )

    it.effect("follows the crop box and the rotation", () =>
      Effect.gen(function* () {
        expect(yield* metadata(Fixtures.croppedRotatedPdf())).toMatchObject({ width: 200, height: 400 })
        const { size, colourAt } = yield* preview(Fixtures.croppedRotatedPdf())
        expect([size, colourAt(0.01, 0.01), colourAt(0.99, 0.99)]).toEqual([[512, 1024], "red", "blue"])
      })
    )

    it.effect("fits a page of any size into the preview's box", () =>
      Effect.gen(function* () {
        expect((yield* preview(Fixtures.pdf({ pages: [""], size: [200_000, 200_000] }))).size).toEqual([1024, 1024])
        expect((yield* preview(Fixtures.pdf({ pages: [""], size: [14_400, 3] }))).size).toEqual([1024, 1])
      })
    )

    it.effect("draws filled-in fields and annotations", () =>
      Effect.gen(function* () {
        expect((yield* preview(Fixtures.formPdf(""))).ink()).toBe(0)
        expect((yield* preview(Fixtures.formPdf())).ink()).toBeGreaterThan(0.005)
        expect((yield* preview(Fixtures.annotatedPdf())).colourAt(0.5, 0.5)).toBe("red")
      })
    )

    it.effect.each([
      ...["japanese", "simplified", "traditional", "korean"].map((script) => [script, Fixtures.cjkPdf]),
      ["japanese and korean", (scripts) => Fixtures.cjkPdf(scripts, "ArialUnicodeMS")],
      ...["Arial", "Arial,Bold", "TimesNewRoman", "Tahoma"].map((name) => [name, Fixtures.alphabetsPdf])
    ])("draws text whose font is not embedded: %s", ([kind, make]) =>
      Effect.gen(function* () {
        const { ink } = yield* preview(make(kind))
        const characters = [0, 1, 2, 3, 4, 5].map((index) => ink(index / 6, (index + 1) / 6))
        expect(Math.min(...characters)).toBeGreaterThan(0.04)
        // Boxes for missing characters would all be alike.
        expect(new Set(characters.map((share) => share.toFixed(2))).size).toBeGreaterThan(2)
      })
    )

    it.effect("returns odd text as it is, and leaves out a date that is none", () =>
      Effect.gen(function* () {
        const odd = yield* metadata(Fixtures.oddMetadataPdf())
        expect(odd.title).toBe("Scan\0 42\0")
        expect(odd.author).toMatch(/^Half .? pair$/)
        expect(odd).not.toHaveProperty("createdAt")
        expect((yield* metadata(Fixtures.longTitlePdf())).title).toBe("x".repeat(65_536))
      })
    )

    it.effect.each([
      ["a plain stream", Fixtures.xmpPdf()],
      ["a compressed stream, behind an object stream", Fixtures.xmpPdf({ compressed: true, compact: true })],
      ["an encrypted file", Fixtures.xmpPdf({ compressed: true, passwords: { user: "", owner: "owner" } })],
      ["a file that lost its startxref", Fixtures.xmpPdf().subarray(0, -22)],
      ["a file with bytes before its header", Buffer.concat([Buffer.from("junk\n"), Fixtures.xmpPdf()])]
    ] as const)("reads the document's own XMP from %s", ([, pdf]) =>
      Effect.map(metadata(pdf), (found) => expect(found).toMatchObject(FROM_XMP))
    )

    it.effect("prefers Info, and fills its blanks from XMP", () =>
      Effect.map(metadata(Fixtures.xmpPdf({ info: { Title: "From Info", Author: " \0" } })), (found) =>
        expect(found).toMatchObject({ ...FROM_XMP, title: "From Info" })
      )
    )
  })

  describe("images", () => {
    it.effect.each(["jpeg", "png", "webp", "gif", "tiff", "avif"])("converts a %s without enlarging it", (format) =>
      Effect.gen(function* () {
        const [image, mediaType] = [Fixtures.validImage({ format }), `image/${format}`]
        expect(yield* validate(image)).toEqual({ mediaType })
        expect(yield* metadata(image)).toMatchObject({ mediaType, pages: 1, width: 300, height: 200 })
        const { size, colourAt } = yield* preview(image)
        expect([size, colourAt(0.2, 0.5), colourAt(0.8, 0.5)]).toEqual([[300, 200], "red", "blue"])
      })
    )

    it.effect("converts a HEIC file's primary photo, and reads its EXIF", () =>
      Effect.gen(function* () {
        const facts = { mediaType: "image/heic", width: 30, height: 20, author: "Acme", createdAt: DATES.createdAt }
        expect(yield* metadata(Fixtures.heicPhoto())).toMatchObject(facts)
        const { size, colourAt } = yield* preview(Fixtures.heicPhoto())
        expect([size, colourAt(0.2, 0.5), colourAt(0.8, 0.5)]).toEqual([[30, 20], "red", "blue"])
      })
    )

    it.effect("turns a HEIC photo upright", () =>
      Effect.gen(function* () {
        expect(yield* metadata(Fixtures.heicPhoto({ turns: 3 }))).toMatchObject({ width: 20, height: 30 })
        const { size, colourAt } = yield* preview(Fixtures.heicPhoto({ turns: 3 }))
        expect([size, colourAt(0.5, 0.1), colourAt(0.5, 0.9)]).toEqual([[20, 30], "red", "blue"])
      })
    )

    it.effect.each(["profile", "number"])("brings a HEIC photo into sRGB from the colours that a %s names", (namedBy) =>
      Effect.map(preview(Fixtures.p3Heic(namedBy)), ({ rgbAt }) => {
        // From the two spaces' published primaries.
        const errors = [215, 93, 31].map((value, channel) => Math.abs(value - rgbAt(0.2, 0.5)[channel]))
        expect(Math.max(...errors)).toBeLessThan(4)
      })
    )

    it.effect("shrinks a large image", () =>
      Effect.map(preview(Fixtures.validImage({ width: 3000, height: 1500 })), ({ size }) =>
        expect(size).toEqual([1024, 512])
      )
    )

    it.effect.each([
      [3, 300, 200, "blue"],
      [5, 200, 300, "red"],
      [6, 200, 300, "red"],
      [8, 200, 300, "blue"]
    ] as const)("turns a photo with EXIF orientation %i upright", ([orientation, width, height, topLeft]) =>
      Effect.gen(function* () {
        expect(yield* metadata(Fixtures.exifRotatedJpeg(orientation))).toMatchObject({ width, height })
        const { size, colourAt } = yield* preview(Fixtures.exifRotatedJpeg(orientation))
        expect([size, colourAt(0.1, 0.1)]).toEqual([[width, height], topLeft])
      })
    )

    it.effect("puts transparency on white, and CMYK into RGB", () =>
      Effect.gen(function* () {
        const [alpha, cmyk] = [yield* preview(Fixtures.alphaPng()), yield* preview(Fixtures.cmykJpeg())]
        expect([alpha.colourAt(0.2, 0.5), alpha.colourAt(0.8, 0.5)]).toEqual(["white", "blue"])
        expect([cmyk.colourAt(0.2, 0.5), cmyk.colourAt(0.8, 0.5)]).toEqual(["red", "blue"])
      })
    )

    it.effect.each([
      ["TIFF", Fixtures.multiPageTiff, 3],
      ["animation", Fixtures.animatedGif, 1]
    ] as const)("shows only the start of a %s", ([, make, pages]) =>
      Effect.gen(function* () {
        expect(yield* metadata(make())).toMatchObject({ pages, width: 120, height: 80 })
        const { size, colourAt } = yield* preview(make())
        expect([size, colourAt(0.5, 0.9)]).toEqual([[120, 80], "red"])
      })
    )

    it.effect.each([
      ["a fax", { resolution: [204, 98] }, [200, 208]],
      ["a fax that is larger than the preview", { resolution: [204, 98], size: [1728, 1078] }, [789, 1024]],
      ["a fax on its side", { resolution: [204, 98], tags: { 274: 6 } }, [208, 200]],
      ["a superfine fax", { resolution: [204, 391] }, [383, 100]],
      ["a TIFF with an absurd resolution", { resolution: [300, 1] }, [200, 100]]
    ] as const)("gives %s its shape on paper", ([, page, expected]) =>
      Effect.map(preview(Fixtures.tiff(page)), ({ size }) => expect(size).toEqual(expected))
    )

    it.effect("does not take a TIFF's thumbnails for pages", () =>
      Effect.gen(function* () {
        const thumbnail = { size: [20, 10], tags: { 254: 1 } }
        const file = Fixtures.tiff(thumbnail, {}, thumbnail, { tags: { 254: 2 } })
        expect(yield* metadata(file)).toMatchObject({ pages: 2, width: 200, height: 100 })
        expect((yield* preview(file)).size).toEqual([200, 100])
        expect((yield* preview(Fixtures.tiff(thumbnail))).size).toEqual([20, 10])
      })
    )

    it.effect.each([
      ["28 tags", Object.fromEntries(Array.from({ length: 16 }, (_, at) => [40_000 + at, 1]))],
      ["a tag for printers", { 50341: 1 }]
    ])("tells a TIFF with %s from a camera's raw file", ([, tags]) =>
      Effect.gen(function* () {
        expect(yield* validate(Fixtures.tiff({ tags }))).toEqual({ mediaType: "image/tiff" })
        const { 40000: _, ...others } = tags
        const { message } = yield* Effect.flip(validate(Fixtures.tiff({ tags: { ...others, 330: 8 } })))
        expect(message).toMatch(/nikon|sony/)
      })
    )

    it.effect("shows a blank TIFF whose tags are out of order", () =>
      Effect.map(preview(Fixtures.tiff({ isSorted: false })), ({ ink }) => expect(ink()).toBe(0))
    )

    it.effect("does not call an encoding that it lacks damage", () =>
      Effect.map(Effect.flip(preview(Fixtures.tiff({ tags: { 259: 34_712 } }))), ({ reason }) =>
        expect(reason).toBe("unsupported_type")
      )
    )

    it.effect("reads XMP and EXIF", () =>
      Effect.gen(function* () {
        expect(yield* metadata(Fixtures.xmpJpeg())).toMatchObject(FROM_XMP)
        expect(yield* metadata(Fixtures.exifJpeg())).toMatchObject({
          author: "Acme",
          ...DATES,
          modifiedAt: "2024-06-07T08:09:10"
        })
      })
    )

    it.effect.each(["jpeg", "png"])("shows what is left of a truncated %s", (format) =>
      Effect.gen(function* () {
        yield* validate(Fixtures.truncatedImage(format))
        const { size, ink } = yield* preview(Fixtures.truncatedImage(format))
        expect(size).toEqual([400, 400])
        expect(ink()).toBeGreaterThan(0.3)
        expect(ink()).toBeLessThan(0.7)
      })
    )

    it.effect.each([
      ["PNG", () => Fixtures.truncatedImage("png"), () => 100],
      ["JPEG", () => Fixtures.validImage({ format: "jpeg" }), (file) => file.indexOf("ffda", "hex") + 14],
      ["TIFF", async () => Fixtures.tiff({}), (file) => file.length - 200 * 100]
    ] as const)("makes no preview from a %s's header alone", ([, make, headerBytes]) =>
      Effect.map(Effect.flip(preview(make().then((file) => file.subarray(0, headerBytes(file))))), (error) =>
        expect(error.reason).toBe("corrupt")
      )
    )
  })

  it.effect.each([
    ["an empty file", "corrupt", Fixtures.emptyFile],
    ["a damaged PDF", "corrupt", Fixtures.corruptPdf],
    ["a PDF without pages", "corrupt", () => Fixtures.pdf({ pages: [] })],
    ...["jpeg", "png", "webp", "gif", "tiff"].map((format) => [
      `a damaged ${format}`,
      "corrupt",
      () => Fixtures.corruptImage(format)
    ]),
    ["a PDF with a password", "encrypted_unsupported", Fixtures.encryptedPdf],
    ["an executable", "unsupported_type", Fixtures.unsupportedFile],
    ["an SVG", "unsupported_type", () => Buffer.from('<svg xmlns="http://www.w3.org/2000/svg" width="9" height="9"/>')],
    ["an archive that holds a PDF", "unsupported_type", () => gzipSync(Fixtures.validPdf(), { level: 0 })],
    ["a web page", "unsupported_type", () => Buffer.from("\ufeff\n<!DOCTYPE html><p>Hello")],
    ["noise", "unsupported_type", () => Fixtures.noise(5000)],
    ["zeros", "unsupported_type", () => Buffer.alloc(5000)],
    ["a ZIP archive", "unsupported_type", () => Fixtures.zip({ "lease.docx": Fixtures.docx() })],
    ["a message that holds a doc", "unsupported_type", () => Fixtures.compound({ "attached/WordDocument": "eca5" })],
    ["a docx that lost its end", "corrupt", () => Fixtures.docx().subarray(0, -100)],
    ["a docx without its text", "corrupt", () => Fixtures.docx({ "word/document.xml": undefined })],
    ["a doc that lost its end", "corrupt", () => Fixtures.docHeader().subarray(0, 600)],
    ["a HEIC that lost its end", "corrupt", async () => (await Fixtures.heicPhoto()).subarray(0, 100)],
    ...Object.entries(Fixtures.lockedOffice).map(([type, make]) => [
      `a ${type} with a password`,
      "encrypted_unsupported",
      make
    ])
  ] as const)("gives %s the verdict %s in every method", ([, reason, make]) =>
    Effect.forEach([validate, preview, metadata], (method) =>
      Effect.map(Effect.flip(method(make())), (error) => expect(error).toMatchObject({ reason, exit: "ok" }))
    )
  )
})
