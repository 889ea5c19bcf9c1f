import { execFileSync, spawn } from "node:child_process"
import { once } from "node:events"
import { existsSync, mkdirSync, readdirSync, readFileSync, symlinkSync, writeFileSync } from "node:fs"
import { createServer } from "node:http"
import { join } from "node:path"
import { fileURLToPath, pathToFileURL } from "node:url"
import { describe, expect, it, layer } from "@effect/vitest"
import { Converter } from "docflow"
import { NodeConverter } from "docflow/node"
import { Effect, Fiber, TestClock } from "effect"
import sharp from "sharp"
import { onTestFinished } from "vitest"
import * as Fixtures from "../../../../fixtures/index.mjs"
import { socketsOf } from "../../src/converter/office/socket.js"
import { soffice } from "./libreoffice.js"
import { childrenIn, eventually, isPosix, look, newFolder, privateTmp, source, withEnv } from "./support.js"

const colourOf = (preview) => Effect.map(look(preview), ({ colourAt }) => colourAt(0.4, 0.14))
const previewOf = (content) =>
  Effect.flatMap(Effect.all([Converter.Converter, source(content)]), ([converter, file]) => converter.preview(file))

const hasGreen = async ({ image }) => {
  const data = await sharp(image).raw().toBuffer()
  return data.some((value, at) => at % 3 === 1 && value > 200 && data[at - 1] < 60)
}

/** Only a real office program writes these formats whole. */
const savedAs = (() => {
  const folder = newFolder()
  return (type, content) => {
    writeFileSync(join(folder, "in"), content)
    const profile = `-env:UserInstallation=${pathToFileURL(join(folder, "profile"))}`
    execFileSync(soffice, [profile, "--headless", "--convert-to", type, "in"], { cwd: folder, stdio: "ignore" })
    return readFileSync(join(folder, `in.${type}`))
  }
})()

describe.skipIf(!soffice)("with LibreOffice", () => {
  layer(NodeConverter.layer({ processes: 1 }))((it) => {
    it.effect.each(["docx", "xlsx", "pptx", "odt", "ods", "odp", "rtf"])("a %s shows its first page", (type) =>
      Effect.map(Effect.flatMap(previewOf(Fixtures.fixtures[`valid.${type}`]()), colourOf), (colour) =>
        expect(colour).toBe("red")
      )
    )

    it.effect.each([
      ["doc", "application/msword", Fixtures.docx()],
      // Encrypted, with the password that every reader knows.
      ["xls", "application/vnd.ms-excel", Fixtures.xlsx({ isProtected: true })],
      ["ppt", "application/vnd.ms-powerpoint", Fixtures.pptx()]
    ] as const)("a %s is described, and shows its first page", ([type, mediaType, original]) =>
      Effect.gen(function* () {
        const [converter, file] = [yield* Converter.Converter, yield* source(savedAs(type, original))]
        expect(yield* converter.metadata(file)).toMatchObject({
          mediaType,
          title: "Mietvertrag für Jürgen",
          author: "Société Acme",
          createdAt: "2024-01-02T03:04:00Z"
        })
        expect(yield* colourOf(yield* converter.preview(file))).toBe("red")
      })
    )

    it.effect("later pages are counted and drawn, at the size that is asked for", () =>
      Effect.gen(function* () {
        const [converter, file] = [yield* Converter.Converter, yield* source(Fixtures.docx())]
        yield* converter.preview(file)
        expect(yield* converter.countPages(file)).toBe(2)
        const second = yield* converter.preview(file, { page: 2, size: 200, format: "png" })
        expect([(yield* look(second)).size[1], yield* colourOf(second)]).toEqual([200, "blue"])
      })
    )

    it.effect("a workbook with nothing in it is a blank page", () =>
      Effect.map(Effect.flatMap(previewOf(Fixtures.xlsx({ isEmpty: true })), look), ({ ink }) => expect(ink()).toBe(0))
    )

    it.scoped("nothing that a document links to is fetched or shown", () =>
      Effect.gen(function* () {
        const [folder, requests] = [newFolder(), []]
        for (const name of Object.keys(Fixtures.linked))
          yield* Effect.promise(() => Fixtures.writeFixture(folder, name, Fixtures.linked))
        const server = createServer(({ url }, response) => {
          requests.push(url)
          response.end(readFileSync(join(folder, url.endsWith(".png") ? "picture.png" : "text.rtf")))
        }).listen(0, "127.0.0.1")
        yield* Effect.addFinalizer(() => Effect.sync(() => server.close().closeAllConnections()))
        yield* Effect.promise(() => once(server, "listening"))
        const shown = []
        for (const base of [`http://127.0.0.1:${server.address().port}`, pathToFileURL(folder).href]) {
          for (const [type, make] of Object.entries(Fixtures.linking)) {
            const preview = yield* previewOf(make(base))
            if (yield* Effect.promise(() => hasGreen(preview))) shown.push(`${type} ${base}`)
          }
        }
        // A doc reaches LibreOffice with its links in place.
        const doc = yield* previewOf(savedAs("doc", Fixtures.linking["odt picture"](pathToFileURL(folder).href)))
        if (yield* Effect.promise(() => hasGreen(doc))) shown.push("doc picture")
        expect({ requests, shown }).toEqual({ requests: [], shown: [] })
      })
    )

    it.effect("a picture within the document is shown", () =>
      Effect.gen(function* () {
        const preview = yield* previewOf(Fixtures.linked["picture.png"]().then(Fixtures.illustratedOdt))
        expect(yield* Effect.promise(() => hasGreen(preview))).toBe(true)
      })
    )

    it.effect("a macro does not run", () =>
      Effect.gen(function* () {
        const mark = join(newFolder(), "ran")
        expect(yield* colourOf(yield* previewOf(Fixtures.macroOdt(pathToFileURL(mark).href)))).toBe("red")
        expect(existsSync(mark)).toBe(false)
      })
    )

    it.effect.each([
      ["damaged text", "corrupt", /damaged/, () => Fixtures.docx({ "word/document.xml": "<w:document><w:bo" })],
      ["an XML bomb", "memory_limit", /entities/, Fixtures.xmlBomb],
      ["a ZIP bomb", "memory_limit", /3073 MiB.*_MEMORY_MIB/, Fixtures.zipBomb]
    ] as const)("a docx with %s ends as %s", ([, reason, message, make]) =>
      Effect.map(Effect.flip(previewOf(make())), (error) =>
        expect(error).toMatchObject({ reason, message: expect.stringMatching(message) })
      )
    )

    it.effect("and the next document succeeds", () =>
      Effect.map(Effect.flatMap(previewOf(Fixtures.odt()), colourOf), (colour) => expect(colour).toBe("red"))
    )
  })

  it.scoped("four jobs at once give four previews", () =>
    Effect.gen(function* () {
      const converter = yield* NodeConverter.make({ processes: 4 })
      const colour = (type) =>
        source(Fixtures.fixtures[`valid.${type}`]()).pipe(Effect.flatMap(converter.preview), Effect.flatMap(colourOf))
      const colours = yield* Effect.forEach(["docx", "odt", "rtf", "xlsx"], colour, { concurrency: 4 })
      expect(colours).toEqual(["red", "red", "red", "red"])
    })
  )

  describe.skipIf(!isPosix)("its processes and files", () => {
    /** Waits until a LibreOffice is up, and gives its socket. */
    const socketIn = (folder) =>
      eventually(() => {
        const sockets = readdirSync(folder).flatMap((name) => socketsOf(join(folder, name)))
        expect(sockets.filter(existsSync)).toHaveLength(1)
        return sockets.find(existsSync)
      })
    const remains = (folder, socket) => [childrenIn(folder), readdirSync(folder), existsSync(socket)]

    it.scoped("are gone after the deadline, wherever the temporary folder is", () =>
      Effect.gen(function* () {
        const [parent, heavy] = [newFolder(), yield* source(Fixtures.heavyDocx())]
        mkdirSync(join(parent, "real"))
        const folder = join(parent, "tmp für $all (1)")
        symlinkSync(join(parent, "real"), folder)
        yield* withEnv({ TMPDIR: folder })
        const converter = yield* NodeConverter.make()
        const preview = yield* Effect.fork(Effect.flip(converter.preview(heavy)))
        const socket = yield* Effect.promise(() => socketIn(folder))
        yield* TestClock.adjust("60 seconds")
        expect((yield* Fiber.join(preview)).reason).toBe("deadline_exceeded")
        expect([childrenIn(parent), ...remains(folder, socket)]).toEqual([[], [], [], false])
      })
    )

    it("are gone after the worker is killed", async () => {
      const [folder, { path }] = [newFolder(), await Effect.runPromise(source(Fixtures.heavyDocx()))]
      const program = fileURLToPath(new URL("worker.mjs", import.meta.url))
      const worker = spawn(process.execPath, [program, "render", path], {
        env: { ...process.env, TMPDIR: folder },
        stdio: "ignore"
      })
      onTestFinished(() => void worker.kill("SIGKILL"))
      const socket = await socketIn(folder)
      worker.kill("SIGKILL")
      await eventually(() => expect(remains(folder, socket)).toEqual([[], [], false]))
    })

    it.scoped("count against the memory limit", () =>
      Effect.gen(function* () {
        const [folder, converter] = [yield* privateTmp, yield* NodeConverter.make({ memoryMiB: 200 })]
        const error = yield* Effect.flip(converter.preview(yield* source(Fixtures.heavyDocx())))
        expect([error.reason, childrenIn(folder), readdirSync(folder)]).toEqual(["memory_limit", [], []])
      })
    )
  })
})

describe.skipIf(!isPosix)("a LibreOffice that does not work", () => {
  it.scoped.each([
    ["opens nothing, and exits with 0", "exit 0", "preview_unavailable", /libreoffice-calc/],
    ["crashes", "kill -SEGV $$", "converter_crashed", /SIGSEGV/],
    ["loads the file and writes nothing", "echo convert to document.pdf", "converter_crashed", /no PDF/],
    ["writes an empty PDF", 'for last; do :; done; : > "$last.pdf"', "converter_crashed", /does not open/]
  ] as const)("gives no preview and no rejection when it %s", ([, script, reason, message]) =>
    Effect.gen(function* () {
      const libreOffice = join(newFolder(), "soffice")
      writeFileSync(libreOffice, `#!/bin/sh\n${script}\n`, { mode: 0o755 })
      const converter = yield* NodeConverter.make({ libreOffice })
      const error = yield* Effect.flip(converter.preview(yield* source(Fixtures.xlsx())))
      expect(error).toMatchObject({ reason, message: expect.stringMatching(message) })
    })
  )
})
