import { cpSync, readdirSync, rmSync, symlinkSync } from "node:fs"
import { createRequire } from "node:module"
import { join, resolve } from "node:path"
import { describe, expect, it } from "@effect/vitest"
import { Converter } from "docflow"
import { NodeConverter } from "docflow/node"
import { ConfigProvider, Duration, Effect, Fiber, TestClock } from "effect"
import * as Fixtures from "../../../../fixtures/index.mjs"
import { childrenIn, isPosix, look, newFolder, privateTmp, source, withEnv } from "./support.js"

const stillWorks = (converter) =>
  Effect.gen(function* () {
    expect((yield* look(yield* converter.preview(yield* source(Fixtures.validPdf())))).size).toEqual([791, 1024])
  })

describe("limits", () => {
  it.scoped.each([
    ["pixel_limit", "an image with too many pixels", {}, () => Fixtures.hugeJpeg(60_000), /300000000.*_MAX_PIXELS/],
    [
      "memory_limit",
      "a PDF that fills PDFium's heap",
      { memoryMiB: 256 },
      Fixtures.memoryHungryPdf,
      /256 MiB.*_MEMORY_MIB/
    ],
    [
      "memory_limit",
      "an image that fills native memory",
      { memoryMiB: 256 },
      Fixtures.hugeJpeg,
      /256 MiB.*_MEMORY_MIB/
    ],
    ["output_limit", "a huge preview", { maxOutputBytes: 100_000 }, Fixtures.hugeOutputPdf, /100000.*_MAX_OUTPUT_BYTES/]
  ] as const)("%s ends %s, and the next document succeeds", ([reason, , options, make, message]) =>
    Effect.gen(function* () {
      const [converter, file] = [yield* NodeConverter.make(options), yield* source(make())]
      yield* converter.validate(file)
      expect(yield* Effect.flip(converter.preview(file))).toMatchObject({
        reason,
        message: expect.stringMatching(message)
      })
      yield* stillWorks(converter)
    })
  )

  it.scoped("the deadline ends a render that is stuck in WASM", () =>
    Effect.gen(function* () {
      const [converter, slow] = [
        yield* NodeConverter.make({ deadline: "5 seconds" }),
        yield* source(Fixtures.slowPdf())
      ]
      // With its process already running, the render's deadline begins at once.
      yield* stillWorks(converter)
      const preview = yield* Effect.fork(Effect.flip(converter.preview(slow)))
      // A second call has to start a process, by when the first is well into its page.
      yield* Effect.zipRight(Effect.yieldNow(), converter.metadata(slow))
      yield* TestClock.adjust("5 seconds")
      const message = expect.stringMatching(/5 s.*_DEADLINE_SECONDS/)
      expect(yield* Fiber.join(preview)).toMatchObject({ reason: "deadline_exceeded", exit: "killed", message })
      yield* stillWorks(converter)
    })
  )

  it.scoped("a PDF larger than the memory limit converts", () =>
    Effect.gen(function* () {
      const converter = yield* NodeConverter.make({ memoryMiB: 200 })
      const file = yield* source(Fixtures.xmpPdf({ padding: 201 * 2 ** 20, compact: true }))
      expect(yield* converter.metadata(file)).toMatchObject({ author: "Société Acme" })
      expect((yield* look(yield* converter.preview(file))).colourAt(0.5, 0.13)).toBe("blue")
    })
  )

  it.scoped("an image too large to hold as bytes converts from its file", () =>
    Effect.gen(function* () {
      const converter = yield* NodeConverter.make()
      const padded = (image) => source(image.then((bytes) => Buffer.concat([bytes, Buffer.alloc(17 * 2 ** 20)])))
      expect((yield* look(yield* converter.preview(yield* padded(Fixtures.validImage())))).size).toEqual([300, 200])
      expect((yield* Effect.flip(converter.validate(yield* padded(Fixtures.corruptImage())))).reason).toBe("corrupt")
    })
  )

  it.scoped.skipIf(!isPosix)("a process whose heap has grown is replaced", () =>
    Effect.gen(function* () {
      const [folder, converter] = [yield* privateTmp, yield* NodeConverter.make()]
      yield* stillWorks(converter)
      expect(childrenIn(folder)).toHaveLength(1)
      yield* converter.preview(yield* source(Fixtures.memoryHungryPdf(8000)))
      expect([childrenIn(folder), readdirSync(folder)]).toEqual([[], []])
    })
  )
})

describe("trouble that is not the document's", () => {
  it.scoped("a missing, shortened or unreadable file is no rejection", () =>
    Effect.gen(function* () {
      const converter = yield* NodeConverter.make()
      const [missing, whole] = [yield* source(Fixtures.validPdf()), Fixtures.validPdf()]
      rmSync(missing.path)
      const shortened = { ...(yield* source(whole.subarray(0, 100))), bytes: whole.length }
      const emptied = { ...(yield* source(Fixtures.emptyFile())), bytes: whole.length }
      for (const file of [missing, shortened, emptied, { ...missing, path: newFolder() }]) {
        expect((yield* Effect.flip(converter.validate(file))).reason).toBe("converter_unavailable")
      }
    })
  )

  it.scoped("a missing package or font is an outage, not a rejection or a blank page", () =>
    Effect.gen(function* () {
      const install = newFolder()
      for (const path of ["package.json", "dist", "node_modules/@embedpdf/pdfium"]) {
        cpSync(path, join(install, path), { recursive: true, dereference: true })
      }
      rmSync(join(install, "dist/fonts/NotoSansHans-Regular.otf"))
      symlinkSync(resolve("node_modules/effect"), join(install, "node_modules/effect"), "junction")
      const { make } = createRequire(join(install, "any.js"))("./dist/node/src/NodeConverter.js")
      const converter = yield* make()
      for (const [content, part] of [
        [Fixtures.validImage(), "sharp"],
        [Fixtures.cjkPdf(), "font"]
      ]) {
        const error = yield* Effect.flip(converter.preview(yield* source(content)))
        expect(error).toMatchObject({ reason: "converter_unavailable", message: expect.stringContaining(part) })
      }
      yield* stillWorks(converter)
    })
  )

  it.scoped.skipIf(!isPosix)("a process that cannot start is an outage, and the pool recovers", () =>
    Effect.gen(function* () {
      const [converter, file] = [yield* NodeConverter.make(), yield* source(Fixtures.validPdf())]
      const error = yield* withEnv({ TMPDIR: join(newFolder(), "missing") }).pipe(
        Effect.zipRight(Effect.flip(converter.validate(file))),
        Effect.scoped
      )
      expect(error).toMatchObject({ reason: "converter_unavailable", exit: "not_started" })
      expect(error.message).toContain("set TMPDIR")
      yield* stillWorks(converter)
    })
  )
})

describe("settings", () => {
  const withSettings = (settings) =>
    Effect.withConfigProvider(ConfigProvider.fromMap(new Map(Object.entries(settings))))

  it.effect("each has a variable", () =>
    NodeConverter.config.pipe(
      withSettings({
        DOCFLOW_CONVERTER_DEADLINE_SECONDS: "1.5",
        DOCFLOW_CONVERTER_MEMORY_MIB: "512",
        DOCFLOW_CONVERTER_MAX_PIXELS: "7",
        DOCFLOW_CONVERTER_MAX_OUTPUT_BYTES: "8",
        DOCFLOW_CONVERTER_PROCESSES: "3"
      }),
      Effect.map((options) =>
        expect(options).toEqual({
          deadline: Duration.millis(1500),
          memoryMiB: 512,
          maxPixels: 7,
          maxOutputBytes: 8,
          processes: 3
        })
      )
    )
  )

  it.effect("layerConfig applies them, and takes an empty one as unset", () =>
    Effect.gen(function* () {
      const converter = yield* Converter.Converter
      expect((yield* Effect.flip(converter.preview(yield* source(Fixtures.validImage())))).reason).toBe("pixel_limit")
    }).pipe(
      Effect.provide(NodeConverter.layerConfig),
      withSettings({ DOCFLOW_CONVERTER_MAX_PIXELS: "100", DOCFLOW_CONVERTER_MEMORY_MIB: "" })
    )
  )

  it.effect.each(["0", "-1", "1.5", "many"])("a bad value, %s, is refused by name", (value) =>
    NodeConverter.config.pipe(
      withSettings({ DOCFLOW_CONVERTER_PROCESSES: value }),
      Effect.flip,
      Effect.map((error) => expect(String(error)).toContain("DOCFLOW_CONVERTER_PROCESSES"))
    )
  )
})
