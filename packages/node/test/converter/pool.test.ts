import { existsSync, readdirSync, readFileSync } from "node:fs"
import { describe, expect, it } from "@effect/vitest"
import { FixtureConverter } from "docflow/node"
import { Effect, Exit, Fiber, Queue, Scope, TestClock } from "effect"
import { validPdf } from "../../../../fixtures/index.mjs"
import { childrenIn, eventually, isPosix, look, privateTmp, running, source, withEnv } from "./support.js"

const hanging = (options = {}) =>
  Effect.gen(function* () {
    const hangs = yield* Queue.unbounded()
    const onHang = (hang) => Queue.offer(hangs, hang)
    const converter = yield* FixtureConverter.make({ faults: { preview: ["hang"] }, onHang, ...options })
    const file = yield* source(validPdf())
    const fiber = yield* Effect.fork(converter.preview(file))
    const hang = yield* Queue.take(hangs)
    expect([running(hang.pids).length, existsSync(hang.scratchFile)]).toEqual([2, true])
    return { converter, file, fiber, hang, hangs }
  })

const expectGone = ({ pids, scratchFile }) => expect([running(pids), existsSync(scratchFile)]).toEqual([[], false])

describe("FixtureConverter", () => {
  it.scoped("derives its results from the input's bytes", () =>
    Effect.gen(function* () {
      const converter = yield* FixtureConverter.make()
      const [a, again, b] = yield* Effect.all(
        [validPdf(), validPdf(), Buffer.from("text")].map((bytes) => source(bytes))
      )
      expect(converter.transforms).toEqual({ preview: "transform-v2", metadata: "transform-v1" })
      expect(yield* converter.validate(a)).toEqual({ mediaType: "application/pdf" })
      expect((yield* look(yield* converter.preview(a))).size).toEqual([64, 64])
      for (const method of [converter.preview, converter.metadata]) {
        expect(yield* method(a)).toEqual(yield* method(again))
        expect(yield* method(a)).not.toEqual(yield* method(b))
      }
    })
  )

  it.scoped("plays each method's faults in order, then succeeds", () =>
    Effect.gen(function* () {
      const script = [
        ["unavailable", "converter_unavailable", "ok"],
        ["crash", "converter_crashed", isPosix ? "signal" : "error"],
        ["no_output", "converter_crashed", "error"],
        ["empty_output", "converter_crashed", "error"],
        ["huge_output", "output_limit", "ok"],
        ["corrupt", "corrupt", "ok"],
        ["memory_hog", "memory_limit", "killed"]
      ]
      const converter = yield* FixtureConverter.make({
        memoryMiB: 200,
        faults: { preview: script.map(([fault]) => fault) }
      })
      const file = yield* source(validPdf())
      for (const [, reason, exit] of script) {
        expect(yield* Effect.flip(converter.preview(file))).toMatchObject({ reason, exit })
        yield* converter.metadata(file)
      }
      expect((yield* converter.preview(file)).image.length).toBeGreaterThan(0)
    })
  )
})

describe.skipIf(!isPosix)("the pool", () => {
  it.scoped("starts nothing until asked, stays within its size, and leaves nothing", () =>
    Effect.gen(function* () {
      const [folder, scope, file] = [yield* privateTmp, yield* Scope.make(), yield* source(validPdf())]
      const converter = yield* Scope.extend(FixtureConverter.make({ processes: 2 }), scope)
      expect([childrenIn(folder), readdirSync(folder)]).toEqual([[], []])
      yield* Effect.all(
        Array(30)
          .fill([converter.preview(file), converter.validate(file)])
          .flat(),
        { concurrency: "unbounded" }
      )
      expect(childrenIn(folder)).toHaveLength(3)
      yield* Scope.close(scope, Exit.void)
      expect((yield* Effect.flip(converter.validate(file))).reason).toBe("converter_unavailable")
      expect([childrenIn(folder), readdirSync(folder)]).toEqual([[], []])
    })
  )

  it.scoped("an interruption returns only when the process tree and its files are gone", () =>
    Effect.gen(function* () {
      const { converter, file, fiber, hang } = yield* hanging()
      for (const pid of hang.pids) process.kill(pid, "SIGTERM")
      yield* converter.validate(file)
      expect(running(hang.pids)).toHaveLength(2)
      yield* Fiber.interrupt(fiber)
      expectGone(hang)
      yield* converter.preview(file)
    })
  )

  it.scoped("an interruption while a process starts leaves nothing", () =>
    Effect.gen(function* () {
      const [folder, converter] = [yield* privateTmp, yield* FixtureConverter.make()]
      const fiber = yield* Effect.fork(converter.validate(yield* source(validPdf())))
      while (readdirSync(folder).length === 0) yield* Effect.yieldNow()
      yield* Fiber.interrupt(fiber)
      expect([childrenIn(folder), readdirSync(folder)]).toEqual([[], []])
    })
  )

  it.scoped("the deadline kills the process tree, and does not run while a call is queued", () =>
    Effect.gen(function* () {
      const options = { processes: 1, deadline: "10 seconds", faults: { preview: ["hang", "hang"] } }
      const { converter, file, fiber, hang, hangs } = yield* hanging(options)
      const queued = yield* Effect.fork(Effect.flip(converter.preview(file)))
      yield* TestClock.adjust("10 seconds")
      expect(yield* Effect.flip(Fiber.join(fiber))).toMatchObject({ reason: "deadline_exceeded", exit: "killed" })
      expectGone(hang)

      const second = yield* Queue.take(hangs)
      yield* TestClock.adjust("9 seconds")
      yield* converter.validate(file)
      expect(running(second.pids)).toHaveLength(2)
      yield* TestClock.adjust("1 second")
      expect((yield* Fiber.join(queued)).reason).toBe("deadline_exceeded")
      yield* converter.preview(file)
    })
  )

  it.scoped("a crashed process takes its descendants with it", () =>
    Effect.gen(function* () {
      const { fiber, hang } = yield* hanging()
      process.kill(hang.pids[0], "SIGKILL")
      expect(yield* Effect.flip(Fiber.join(fiber))).toMatchObject({ reason: "converter_crashed", exit: "signal" })
      expectGone(hang)
    })
  )

  it.scoped("a process that dies while idle costs no call", () =>
    Effect.gen(function* () {
      const [folder, converter, file] = [yield* privateTmp, yield* FixtureConverter.make(), yield* source(validPdf())]
      yield* converter.validate(file)
      process.kill(childrenIn(folder)[0], "SIGKILL")
      yield* Effect.promise(() => eventually(() => expect(readdirSync(folder)).toEqual([])))
      yield* converter.validate(file)
    })
  )

  it.scoped("cheap calls pass previews that are running or queued", () =>
    Effect.gen(function* () {
      const { converter, file } = yield* hanging({ processes: 1, faults: { preview: ["hang", "hang", "hang"] } })
      yield* Effect.forkAll([converter.preview(file), converter.preview(file)])
      yield* Effect.yieldNow()
      expect(yield* converter.validate(file)).toEqual({ mediaType: "application/pdf" })
      expect(yield* converter.metadata(file)).toMatchObject({ bytes: file.bytes })
    })
  )

  it.scoped.runIf(process.platform === "linux")("a process inherits no secrets and no Node options", () =>
    Effect.gen(function* () {
      yield* withEnv({ DOCFLOW_WEBHOOK_SECRET: "hunter2", NODE_OPTIONS: "--no-deprecation" })
      const { hang } = yield* hanging()
      const [environment, command] = ["environ", "cmdline"].map((name) =>
        readFileSync(`/proc/${hang.pids[0]}/${name}`, "utf8")
      )
      expect(environment).toContain("PATH=")
      expect(environment).not.toMatch(/hunter2|NODE_OPTIONS/)
      expect(command.split("\0")[1]).toMatch(/fixture-converter\.js$/)
    })
  )
})
