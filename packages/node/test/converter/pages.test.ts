import { readdirSync, readlinkSync, statSync, utimesSync, writeFileSync } from "node:fs"
import { describe, expect, it } from "@effect/vitest"
import { Converter } from "docflow"
import { FixtureConverter, NodeConverter } from "docflow/node"
import { Effect, Fiber, Queue } from "effect"
import sharp from "sharp"
import * as Fixtures from "../../../../fixtures/index.mjs"
import { withLayer } from "../../../../test/support/layer.js"
import { makeShelf } from "../../src/converter/child/shelf.js"
import { stretchOf } from "../../src/converter/child/text.js"
import { inspectLocal } from "../../src/internal/blobs/inspectLocal.js"
import { stampOf } from "../../src/internal/stamp.js"
import { childrenIn, eventually, look, privateTmp, source } from "./support.js"

const view = (page, size = 100, format = "png") => ({ page, size, format })
const settled = (path) =>
  Effect.promise(() => eventually(() => expect(stampOf(statSync(path, { bigint: true }))).toBeDefined()))
const settledSource = (content) => Effect.tap(source(content), ({ path }) => settled(path))

/** Other bytes of the same length, with the same modification time. */
const overwrite = (path, content) => {
  const { atime, mtime } = statSync(path)
  writeFileSync(path, content)
  utimesSync(path, atime, mtime)
  return settled(path)
}

withLayer(NodeConverter.layer({ processes: 1, memoryMiB: 300 }))("NodeConverter", (it) => {
  const textOf = (content, maxBytes = 2 ** 20) =>
    Effect.gen(function* () {
      const found = yield* (yield* Converter.Converter).text(yield* source(content), maxBytes)
      return found && [Buffer.from(found.utf8).toString(), found.truncated]
    })

  for (const format of ["png", "webp", "jpeg"]) {
    it.effect(`gives any page of a PDF or a TIFF as ${format}, at the size asked for`, () =>
      Effect.gen(function* () {
        const converter = yield* Converter.Converter
        const pages = ["1 0 0", "0 1 0", "0 0 1"].map((colour) => Fixtures.box(0, 0, 120, 80, colour))
        for (const content of [Fixtures.pdf({ pages, size: [120, 80] }), Fixtures.multiPageTiff()]) {
          const file = yield* source(content)
          expect(yield* converter.countPages(file)).toBe(3)
          for (const [page, colour] of [
            [3, "blue"],
            [1, "red"],
            [2, "green"]
          ]) {
            const image = sharp((yield* converter.preview(file, view(page, 60, format))).image)
            expect(yield* Effect.promise(() => image.metadata())).toMatchObject({ format, width: 60, height: 40 })
            const seen = yield* look({ image: yield* Effect.promise(() => image.png().toBuffer()) })
            expect(seen.colourAt(0.5, 0.5)).toBe(colour)
          }
        }
      })
    )
  }

  it.effect("gives the text with a form feed between pages, blank ones included, and none where there is none", () =>
    Effect.gen(function* () {
      const line = (y, words) => Fixtures.text(72, y, 12, words)
      const pages = [line(700, "Société") + line(650, "Acme"), "", line(700, "End")]
      expect(yield* textOf(Fixtures.pdf({ pages }))).toEqual(["Société\nAcme\f\fEnd", false])
      expect(yield* textOf(Fixtures.pdf({ pages }), 5)).toEqual(["Soci", true])
      expect((yield* textOf(Fixtures.cjkPdf()))[0]).toMatch(/\p{Script=Han}/u)
      expect(yield* textOf(Fixtures.pdf({ pages: ["", Fixtures.box(0, 0, 9, 9, "0 0 0")] }))).toBeUndefined()
      expect(yield* textOf(Fixtures.validImage())).toBeUndefined()
    })
  )

  it.effect("looks for text in a scan that is larger than the memory limit", () =>
    Effect.gen(function* () {
      const names = Array.from({ length: 16 }, (_, index) => `/Scan${index}`)
      const picture = "/Subtype /Image /Width 4096 /Height 4096 /ColorSpace /DeviceGray /BitsPerComponent 8"
      const samples = Buffer.alloc(2 ** 24)
      const scan = Fixtures.pdf({
        pages: names.map((name) => `${name} Do`),
        extend: ({ stream }) => ({
          resources: `/XObject << ${names.map((name) => `${name} ${stream(picture, samples)}`).join(" ")} >>`
        })
      })
      expect(yield* textOf(scan)).toBeUndefined()
    })
  )

  it.effect("reads a file afresh once it has been written to", () =>
    Effect.gen(function* () {
      const [converter, file] = [yield* Converter.Converter, yield* settledSource(Fixtures.validPdf({ title: "Old" }))]
      const seen = Effect.all([Effect.map(converter.metadata(file), ({ title }) => title), inspectLocal(file.path)])
      const [before, again] = [yield* seen, yield* seen]
      yield* overwrite(file.path, Fixtures.validPdf({ title: "New" }))
      const after = yield* seen
      expect([before[0], after[0]]).toEqual(["Old", "New"])
      expect(again[1]).toBe(before[1])
      expect(after[1].digest).not.toBe(before[1].digest)
    })
  )
})

it("text has no control characters but line ends, tabs and the form feeds between pages", async () => {
  const document = { countPages: async () => 2, text: async () => "a\0\r\nb\fc\td\ufffe\ud83d" }
  expect(String((await stretchOf(document, 1, 100)).utf8)).toBe("a\nb\nc\td\ufffd\fa\nb\nc\td\ufffd")
})

it.effect("a process opens a document once, and keeps only its last few", () =>
  Effect.gen(function* () {
    const files = yield* Effect.all(
      Array.from({ length: 7 }, () => settledSource(Buffer.from("bytes"))),
      { concurrency: 7 }
    )
    const counts = { opened: 0, closed: 0 }
    const shelf = makeShelf(async () => ({ number: ++counts.opened, close: () => counts.closed++ }))
    const ask = (file) => Effect.promise(() => shelf(file, async ({ number }) => number))
    expect(yield* Effect.forEach([0, 1, 0, 0, 1], (index) => ask(files[index]))).toEqual([1, 2, 1, 1, 2])
    yield* Effect.forEach(files, ask)
    expect(counts).toEqual({ opened: 7, closed: 3 })
  })
)

describe("the pool", () => {
  it.scoped.runIf(process.platform === "linux")("sends a file's calls to the process that has it open", () =>
    Effect.gen(function* () {
      const [folder, converter] = [yield* privateTmp, yield* FixtureConverter.make({ processes: 2 })]
      const files = yield* Effect.all(["a", "b"].map((text) => settledSource(Buffer.from(text))))
      yield* Effect.all(
        files.map((file) => converter.preview(file)),
        { concurrency: 2 }
      )
      for (const page of [1, 2, 3]) yield* Effect.forEach(files, (file) => converter.preview(file, view(page)))
      const held = childrenIn(folder).map((pid) =>
        readdirSync(`/proc/${pid}/fd`)
          .map((fd) => readlinkSync(`/proc/${pid}/fd/${fd}`))
          .filter((path) => path.endsWith("input.txt"))
      )
      expect(held.sort()).toEqual(files.map(({ path }) => [path]).sort())
    })
  )

  it.scoped.runIf(process.platform === "linux")(
    "keeps one process out of rendering, and loses no seat to an interruption",
    () =>
      Effect.gen(function* () {
        const [folder, converter] = [yield* privateTmp, yield* FixtureConverter.make({ processes: 1 })]
        const file = yield* source(Fixtures.validPdf())
        yield* converter.validate(file)
        const [first, abandoned] = yield* Effect.forEach([1, 2], () => Effect.fork(converter.preview(file)))
        yield* Effect.yieldNow()
        yield* Fiber.interrupt(abandoned)
        yield* Effect.zipRight(Fiber.join(first), converter.preview(file))
        expect(childrenIn(folder)).toHaveLength(2)
      })
  )

  it.scoped("lets a preview pass all the pages that were waiting before it", () =>
    Effect.gen(function* () {
      const [hangs, file, order] = [yield* Queue.unbounded(), yield* source(Fixtures.validPdf()), []]
      const onHang = (hang) => Queue.offer(hangs, hang)
      const converter = yield* FixtureConverter.make({ processes: 1, faults: { preview: ["hang"] }, onHang })
      const start = (page) => Effect.fork(Effect.tap(converter.preview(file, view(page)), () => void order.push(page)))
      const running = yield* start(2)
      yield* Queue.take(hangs)
      const waiting = yield* Effect.forEach([3, 4, 5, 1], start)
      yield* converter.validate(file)
      yield* Fiber.interrupt(running)
      yield* Fiber.joinAll(waiting)
      expect(order).toEqual([1, 3, 4, 5])
    })
  )
})
