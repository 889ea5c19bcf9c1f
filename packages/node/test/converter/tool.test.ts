import { spawn } from "node:child_process"
import { existsSync, readdirSync, readFileSync } from "node:fs"
import { join } from "node:path"
import { describe, expect, it } from "@effect/vitest"
import { Converter, Discard } from "docflow"
import { NodeConverter, Tool, ToolConverter } from "docflow/node"
import { runTool } from "docflow/promise"
import { ConfigProvider, Effect, Fiber, TestClock } from "effect"
import sharp from "sharp"
import { unsupportedFile, validImage, validPdf } from "../../../../fixtures/index.mjs"
import { hasPoppler } from "../../../../test/support/poppler.js"
import { eventually, isPosix, look, newFolder, privateTmp, running, source, withEnv } from "./support.js"

const script = (code, ...args) => ({ command: process.execPath, args: ["-e", code, "--", ...args] })

/** Starts a descendant, writes a file, says who they are and stays, deaf to SIGTERM. */
const stubborn = () => {
  const report = join(newFolder(), "pids")
  const command = script(
    `process.on("SIGTERM", () => {})
    const { pid } = child_process.spawn(process.execPath, ["-e", "setInterval(() => {}, 1e9)"], { stdio: "ignore" })
    fs.writeFileSync("half-written", "")
    fs.writeFileSync(process.argv[1], JSON.stringify([process.pid, pid]))`,
    report
  )
  return { command, started: () => eventually(() => JSON.parse(readFileSync(report, "utf8"))) }
}

describe("Tool", () => {
  it.scoped("passes arguments as they are and no secret, and gives stdout or a file", () =>
    Effect.gen(function* () {
      yield* withEnv({ DOCFLOW_WEBHOOK_SECRET: "hunter2" })
      const args = ["two words", "$HOME; *", '"']
      const echo = script("console.log(JSON.stringify([process.argv.slice(1), process.env]))", ...args)
      const [seen, env] = JSON.parse(String((yield* Tool.run({ ...echo, env: { OWN: "1" } })).output))
      expect([seen, env.OWN, env.DOCFLOW_WEBHOOK_SECRET]).toEqual([args, "1", undefined])

      const writes = script('fs.writeFileSync("result", "made"); process.exit(4)')
      const { code, output } = yield* Tool.run({ ...writes, output: "result", exits: { 4: "ok" } })
      expect([code, String(output)]).toEqual([4, "made"])
    })
  )

  const infected = new Discard({ fault: "input", reason: "infected" })
  const FLOOD =
    "for (;;) fs.writeSync(target, Buffer.alloc(1024)), Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 1)"
  const limit = (reason) => ({ _tag: "Discard", fault: "environment", reason })
  const crash = (message) => ({ _tag: "Retry", reason: "converter_crashed", message: expect.stringContaining(message) })
  for (const [name, command, outcome] of [
    ["a mapped code", { ...script("process.exit(1)"), exits: { 1: infected } }, infected],
    ["another code", script('console.error("private"); process.exit(7)'), crash("ended with code 7.")],
    ["no output file", { ...script(""), output: "result" }, crash("no result")],
    ["a missing program", { command: "no-such-program", args: [] }, { _tag: "Retry", reason: "converter_unavailable" }],
    ["endless stdout", { ...script(`const target = 1; ${FLOOD}`), maxOutputBytes: 9999 }, limit("output_limit")],
    [
      "an endless file",
      { ...script(`const target = fs.openSync("out", "w"); ${FLOOD}`), output: "out", maxOutputBytes: 9999 },
      limit("output_limit")
    ]
  ]) {
    it.scoped(`turns ${name} into an outcome, and leaves nothing`, () =>
      Effect.gen(function* () {
        const folder = yield* privateTmp
        const ended = yield* Effect.flip(Tool.run(command))
        expect(ended).toMatchObject(outcome)
        expect([ended.message.includes("private"), readdirSync(folder)]).toEqual([false, []])
      })
    )
  }

  it.effect.runIf(isPosix)("holds the program to the memory of the converter's settings", () =>
    Effect.gen(function* () {
      const hog = script("globalThis.held = Buffer.alloc(200 * 2 ** 20, 1); setInterval(() => {}, 1e9)")
      const settings = ConfigProvider.fromMap(new Map([["DOCFLOW_CONVERTER_MEMORY_MIB", "200"]]))
      const ended = yield* Effect.flip(Effect.withConfigProvider(Tool.run(hog), settings))
      expect(ended).toMatchObject({ ...limit("memory_limit"), message: expect.stringContaining("200 MiB") })
    })
  )
})

describe.skipIf(!isPosix)("a program, its descendants and its files go", () => {
  it.scoped("at the deadline", () =>
    Effect.gen(function* () {
      const [folder, { command, started }] = [yield* privateTmp, stubborn()]
      const fiber = yield* Effect.fork(Effect.flip(Tool.run({ ...command, deadline: "5 seconds" })))
      const pids = yield* Effect.promise(started)
      expect(running(pids)).toHaveLength(2)
      yield* TestClock.adjust("5 seconds")
      expect((yield* Fiber.join(fiber)).reason).toBe("deadline_exceeded")
      expect([running(pids), readdirSync(folder)]).toEqual([[], []])
    })
  )

  it("before an aborted promise settles", async () => {
    const [{ command, started }, controller] = [stubborn(), new AbortController()]
    const ended = runTool(command, { signal: controller.signal }).catch((reason) => reason)
    const pids = await started()
    controller.abort("enough")
    expect([await ended, running(pids)]).toEqual(["enough", []])
  })

  it("when the worker is killed", async ({ onTestFinished }) => {
    const [folder, { command, started }] = [newFolder(), stubborn()]
    const code = `import("docflow/promise").then(({ runTool }) => runTool(${JSON.stringify(command)}))`
    const worker = spawn(process.execPath, ["-e", code], { env: { ...process.env, TMPDIR: folder }, stdio: "inherit" })
    onTestFinished(() => void worker.kill("SIGKILL"))
    const pids = await started()
    expect(existsSync(join(folder, readdirSync(folder)[0], "work/half-written"))).toBe(true)
    worker.kill("SIGKILL")
    await eventually(() => expect([running(pids), readdirSync(folder)]).toEqual([[], []]))
  })
})

describe("ToolConverter", () => {
  const make = (tools, options?) =>
    Effect.provideServiceEffect(
      ToolConverter.make({ transform: "own-v1", ...tools }),
      Converter.Converter,
      NodeConverter.make(options)
    )

  it.scoped.runIf(hasPoppler)("previews with pdftoppm, in the size and format asked for, and leaves the rest", () =>
    Effect.gen(function* () {
      const converter = yield* make({
        preview: ({ mediaType, path }, { page }) =>
          mediaType === "application/pdf"
            ? {
                command: "pdftoppm",
                args: ["-png", "-singlefile", "-r", "50", "-f", `${page}`, path],
                exits: { 1: "corrupt" }
              }
            : undefined
      })
      const asPdf = (content) => Effect.map(source(content), (file) => ({ ...file, mediaType: "application/pdf" }))
      const file = yield* asPdf(validPdf())
      const { image } = yield* converter.preview(file, { page: 2, size: 200, format: "webp" })
      expect(yield* Effect.promise(() => sharp(image).metadata())).toMatchObject({ format: "webp", height: 200 })
      expect(converter.transforms).toEqual({ preview: "transform-v2-own-v1", metadata: "transform-v1" })
      expect(yield* converter.countPages(file)).toBe(3)
      expect((yield* look(yield* converter.preview(yield* source(validImage())))).size).toEqual([300, 200])
      const refused = yield* Effect.flip(converter.preview(yield* asPdf(Buffer.from("%PDF-"))))
      expect(refused).toMatchObject({ reason: "corrupt", exit: "error" })
    })
  )

  it.scoped("still says what the converter beneath it lacks", () =>
    Effect.map(make({}, { libreOffice: join(newFolder(), "soffice") }), ({ shortcomings }) =>
      expect(shortcomings?.()).toMatchObject([{ message: expect.stringContaining("LibreOffice") }])
    )
  )

  it.scoped("adds a type, and never takes the program's bad output for a verdict", () =>
    Effect.gen(function* () {
      const converter = yield* make({
        validate: () => ({ ...script('console.log("x/own")'), parse: (output) => ({ mediaType: output.trim() }) }),
        metadata: () => ({ ...script('console.log("private")'), parse: JSON.parse }),
        preview: () => script('console.log("no picture")')
      })
      const file = yield* source(unsupportedFile())
      expect([yield* converter.validate(file), yield* converter.text(file, 100)]).toEqual([
        { mediaType: "x/own" },
        undefined
      ])
      for (const call of [converter.preview, converter.metadata]) {
        const { message, reason } = yield* Effect.flip(call(file))
        expect([reason, message.includes("private")]).toEqual(["converter_crashed", false])
      }
    })
  )
})
