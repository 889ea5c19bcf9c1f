import { execFileSync, spawn } from "node:child_process"
import { once } from "node:events"
import { existsSync, mkdirSync, readdirSync, readFileSync, symlinkSync, writeFileSync } from "node:fs"
import { createServer } from "node:http"
import { join } from "node:path"
import { fileURLToPath, pathToFileURL } from "node:url"
import { describe, expect, it } from "@effect/vitest"
import { Converter } from "docflow"
import { NodeConverter } from "docflow/node"
import { Effect, Fiber, TestClock } from "effect"
import sharp from "sharp"
import { beforeAll, onTestFinished } from "vitest"
import * as Fixtures from "../../../../fixtures/index.mjs"
import { withLayer } from "../../../../test/support/layer.js"
import { outputOf } from "../../../../test/support/processes.js"
import { fileInput } from "../../src/converter/child/input.js"
import { confined } from "../../src/converter/office/confine.js"
import { identify } from "../../src/converter/office/identify.js"
import { socketsOf } from "../../src/converter/office/socket.js"
import { keepsLinks } from "../../src/converter/office/unlink.js"
import { soffice } from "./libreoffice.js"
import { childrenIn, eventually, isPosix, look, newFolder, privateTmp, source, withEnv } from "./support.js"

const colourOf = (preview) => Effect.map(look(preview), ({ colourAt }) => colourAt(0.4, 0.14))
const previewOf = (content) =>
  Effect.flatMap(Effect.all([Converter.Converter, source(content)]), ([converter, file]) => converter.preview(file))

const hasGreen = async ({ image }) => {
  const data = await sharp(image).removeAlpha().raw().toBuffer()
  return data.some((value, at) => at % 3 === 1 && value > 200 && data[at - 1] < 60)
}

/** Only a real office program writes these formats whole. It starts once for each. */
const saveAs = (folder, type, documents, [command, ...args] = [soffice]) => {
  const names = Object.keys(documents).map((name) => `${type}-${name}`)
  for (const [index, content] of Object.values(documents).entries()) writeFileSync(join(folder, names[index]), content)
  const profile = `-env:UserInstallation=${pathToFileURL(join(folder, "profile"))}`
  return outputOf(command, [...args, profile, "--headless", "--convert-to", type, ...names], {
    cwd: folder,
    env: { ...process.env, HOME: folder, TMPDIR: folder }
  })
}

describe.skipIf(!soffice)("with LibreOffice", () => {
  const folder = newFolder()
  const saved = (type, name) => readFileSync(join(folder, `${type}-${name}.${type}`))

  beforeAll(async () => {
    for (const name of Object.keys(Fixtures.linked)) await Fixtures.writeFixture(folder, name, Fixtures.linked)
    const linking = (name) => Fixtures.linking[name](pathToFileURL(folder).href)
    await saveAs(folder, "doc", { plain: Fixtures.docx(), linking: linking("odt picture") })
    // Encrypted, with the password that every reader knows.
    await saveAs(folder, "xls", { plain: Fixtures.xlsx({ isProtected: true }), linking: linking("ods picture") })
    await saveAs(folder, "ppt", { plain: Fixtures.pptx(), linking: linking("odp picture") })
  })

  withLayer(NodeConverter.layer({ processes: 4 }))("on one pool", (it) => {
    it.effect("four jobs at once give four previews", () =>
      Effect.gen(function* () {
        const colour = (type) => Effect.flatMap(previewOf(Fixtures.fixtures[`valid.${type}`]()), colourOf)
        const colours = yield* Effect.forEach(["docx", "odt", "rtf", "xlsx"], colour, { concurrency: 4 })
        expect(colours).toEqual(["red", "red", "red", "red"])
      })
    )

    it.effect.each(["pptx", "ods", "odp"])("a %s shows its first page", (type) =>
      Effect.map(Effect.flatMap(previewOf(Fixtures.fixtures[`valid.${type}`]()), colourOf), (colour) =>
        expect(colour).toBe("red")
      )
    )

    it.effect.each([
      ["doc", "application/msword"],
      ["xls", "application/vnd.ms-excel"],
      ["ppt", "application/vnd.ms-powerpoint"]
    ] as const)("a %s is described, and shows its first page", ([type, mediaType]) =>
      Effect.gen(function* () {
        const [converter, file] = [yield* Converter.Converter, yield* source(saved(type, "plain"))]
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
        const requests = []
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
        // These reach LibreOffice with their links in place.
        for (const type of ["doc", "xls", "ppt"]) {
          const preview = yield* previewOf(saved(type, "linking"))
          if (yield* Effect.promise(() => hasGreen(preview))) shown.push(type)
        }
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
      [
        "entities in UTF-16",
        "memory_limit",
        /entities/,
        () => Fixtures.docx({ "a.xml": Buffer.from('<!DOCTYPE a [<!ENTITY b "c">]><a/>', "utf16le") })
      ],
      [
        "default attributes",
        "corrupt",
        /damaged/,
        () => Fixtures.docx({ "a.xml": '<!DOCTYPE a [<!ATTLIST a b CDATA "c">]><a/>' })
      ],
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

  it.skipIf(process.platform !== "linux")(
    "confinement alone keeps out a picture that LibreOffice would draw",
    async () => {
      const [scratch, documents] = [
        newFolder(),
        { raw: Fixtures.linking["odt background"](pathToFileURL(folder).href) }
      ]
      await saveAs(folder, "png", documents)
      await saveAs(
        scratch,
        "png",
        documents,
        await confined({ scratch, memoryMiB: 1024, maxOutputBytes: 1024 }, soffice)
      )
      const shows = (place) => hasGreen({ image: readFileSync(join(place, "png-raw.png")) })
      expect([await shows(folder), await shows(scratch)]).toEqual([true, false])
    }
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

const standIn = (script) => {
  const program = join(newFolder(), "soffice")
  writeFileSync(program, `#!/bin/sh\n${script}\n`, { mode: 0o755 })
  return program
}

describe.skipIf(process.platform !== "linux")("confinement", () => {
  it("lets a program write in its own folder, and neither make nor change a file elsewhere", async ({ skip }) => {
    const [scratch, other] = [newFolder(), newFolder()]
    writeFileSync(join(other, "old"), "mine")
    const launcher = await confined({ scratch, memoryMiB: 1024, maxOutputBytes: 1024 }, "/bin/sh")
    const [command, ...args] = launcher ?? skip("This machine has no Landlock.")
    const script = 'for file; do echo written > "$file"; done; true'
    const files = [join(other, "old"), join(other, "new"), join(scratch, "own")]
    execFileSync(command, [...args, "-c", script, "sh", ...files], { stdio: "ignore" })
    expect(files.map((file) => existsSync(file) && readFileSync(file, "utf8"))).toEqual(["mine", false, "written\n"])
  })

  it.scoped.each([
    [true, /code 41/],
    [false, /code 42/]
  ] as const)("set to %s decides whether LibreOffice can read the worker's files", ([confineLibreOffice, message]) =>
    Effect.gen(function* () {
      const [other, file] = [yield* source(Fixtures.odt()), yield* source(Fixtures.xlsx())]
      const libreOffice = standIn(`for own; do :; done; cat "$own" || exit 40; cat '${other.path}' || exit 41; exit 42`)
      const converter = yield* NodeConverter.make({ libreOffice, confineLibreOffice })
      expect((yield* Effect.flip(converter.preview(file))).message).toMatch(message)
    })
  )
})

it.effect.each([
  ["a docx", false, () => Fixtures.linking["docx picture"]("file:///pictures")],
  ["an RTF file", false, () => Fixtures.linking["rtf field"]("file:///pictures")],
  ["a doc", true, Fixtures.docHeader],
  ["a docx with an object", true, () => Fixtures.docx({ "word/a.png": Fixtures.docHeader() })],
  ["an odt with an object", true, () => Fixtures.linking["odt object"]("file:///pictures")],
  ["an RTF file with an object", true, () => Fixtures.rtf(String.raw`{\object{\*\objdata 0105}}`)]
] as const)("that %s needs confinement is %s", ([, needs, make]) =>
  Effect.gen(function* () {
    const input = fileInput((yield* source(make())).path)
    onTestFinished(input.close)
    expect(yield* Effect.promise(async () => keepsLinks(input, await identify(input)))).toBe(needs)
  })
)

describe.skipIf(!isPosix)("a LibreOffice that does not work", () => {
  it.scoped.each([
    ["opens nothing, and exits with 0", "exit 0", "preview_unavailable", /libreoffice-calc/],
    ["crashes", "kill -SEGV $$", "converter_crashed", /SIGSEGV/],
    ["loads the file and writes nothing", "echo convert to document.pdf", "converter_crashed", /no PDF/],
    ["writes an empty PDF", 'for last; do :; done; : > "$last.pdf"', "converter_crashed", /does not open/]
  ] as const)("gives no preview and no rejection when it %s", ([, script, reason, message]) =>
    Effect.gen(function* () {
      const converter = yield* NodeConverter.make({ libreOffice: standIn(script) })
      const error = yield* Effect.flip(converter.preview(yield* source(Fixtures.xlsx())))
      expect(error).toMatchObject({ reason, message: expect.stringMatching(message) })
    })
  )
})
