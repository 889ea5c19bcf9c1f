/** One child process, as its pool sees it: a mailbox of messages that fails when the process has gone. */
import { type ChildProcess, spawn } from "node:child_process"
import { createRequire } from "node:module"
import { Converter } from "docflow"
import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Queue from "effect/Queue"
import * as Schema from "effect/Schema"
import { Failure, overMemory, unavailable } from "./failure.js"
import type { Budgets } from "./options.js"
import { Message, type Setup } from "./protocol.js"
import { makeScratch, removeScratch } from "./scratch.js"
import { ALARM_FD, isWindows, killGroup, killTree } from "./tree.js"

export interface Subprocess {
  /** Whether it can take another request. */
  readonly isAlive: () => boolean
  readonly send: (request: object) => void
  readonly receive: Effect.Effect<Message, Converter.ConverterError>
  /** Has `receive` fail, once it has given the messages that have come. */
  readonly fail: (error: Converter.ConverterError) => void
  /** Returns once the process, its descendants and its scratch folder are gone. */
  readonly kill: Effect.Effect<void>
}

export const errorOf = (
  { reason, message }: Pick<Failure, "reason" | "message">,
  exit: Converter.ExitClass
): Converter.ConverterError => new Converter.ConverterError({ reason, message, exit })

const notStarted = (cause: unknown): Converter.ConverterError => {
  const hasNoScratch = (cause as NodeJS.ErrnoException).syscall === "mkdtemp"
  const remedy = hasNoScratch ? ` (set ${isWindows ? "TEMP" : "TMPDIR"} to a writable folder)` : ""
  return errorOf(unavailable(`Cannot start a converter process${remedy}`, cause), "not_started")
}

/** What a program needs to find its libraries. The rest of the environment may hold secrets. */
const INHERITED = ["PATH", "LD_LIBRARY_PATH", "DYLD_LIBRARY_PATH", "SystemRoot", "ELECTRON_RUN_AS_NODE"]

const launch = (program: string, setup: Setup): ChildProcess =>
  spawn(process.execPath, [program, JSON.stringify(setup)], {
    env: {
      ...Object.fromEntries(INHERITED.map((name) => [name, process.env[name]])),
      TMPDIR: setup.scratch,
      TEMP: setup.scratch,
      TMP: setup.scratch
    },
    // Parsers quote the document in their warnings, so nothing that they print is kept.
    stdio: ["ignore", "ignore", "ignore", "pipe", "ipc"],
    serialization: "advanced",
    // Its own session: Ctrl-C at the terminal does not reach it, and one signal ends all its descendants.
    detached: !isWindows,
    windowsHide: true
  })

/** Resolves, with the reason, when the child and its descendants have ended. */
const ending = (child: ChildProcess, memoryMiB: number): Promise<Converter.ConverterError> =>
  new Promise((resolve) => {
    const { pid } = child
    child.on("error", (error) => pid === undefined && resolve(notStarted(error)))
    if (pid === undefined) return
    let alarmed = false
    child.stdio[ALARM_FD]?.on("error", () => {}).on("data", () => (alarmed = true))
    const closed = new Promise((done) => child.once("close", done))
    child.once("exit", async (code, name) => {
      if (!isWindows) await killGroup(pid)
      await closed
      const crash = new Failure(
        "converter_crashed",
        `The converter ended with ${name ?? `code ${code}`} and no answer.`
      )
      resolve(alarmed ? errorOf(overMemory(memoryMiB), "killed") : errorOf(crash, name ? "signal" : "error"))
    })
  })

const decodeMessage = Schema.decodeUnknownEither(Message)

export const malformed = (): Converter.ConverterError =>
  errorOf(new Failure("converter_crashed", "The converter's answer was empty or malformed."), "error")

/** Starts `dist/bin/<name>.js`. The caller must run `kill` in the end. */
export const start = Effect.fnUntraced(function* (name: string, budgets: Budgets) {
  const { memoryMiB, maxPixels, maxOutputBytes, libreOffice, confineLibreOffice } = budgets
  const attempt = <A>(run: () => A): Effect.Effect<A, Converter.ConverterError> =>
    Effect.try({ try: run, catch: notStarted })
  const program = yield* attempt(() => createRequire(import.meta.url).resolve(`#bin/${name}`))
  const mailbox = yield* Queue.unbounded<Effect.Effect<Message, Converter.ConverterError>>()
  const gone = yield* Deferred.make<void>()

  return yield* attempt((): Subprocess => {
    const scratch = makeScratch()
    let child: ChildProcess
    try {
      child = launch(program, {
        parent: process.pid,
        scratch,
        memoryMiB,
        maxPixels,
        maxOutputBytes,
        libreOffice,
        confineLibreOffice
      })
    } catch (error) {
      void removeScratch(scratch)
      throw error
    }
    child.on("message", (message) => mailbox.unsafeOffer(Effect.mapError(decodeMessage(message), malformed)))
    let failed = false
    const fail: Subprocess["fail"] = (error) => {
      failed = true
      mailbox.unsafeOffer(Effect.fail(error))
    }
    void ending(child, memoryMiB).then(async (error) => {
      await removeScratch(scratch)
      fail(error)
      Deferred.unsafeDone(gone, Exit.void)
    })
    const isRunning = (): boolean => child.exitCode === null && child.signalCode === null
    return {
      isAlive: () => !failed && isRunning(),
      // A send fails only when the child is dying, which `receive` reports.
      send: (request) => child.send(request, () => {}),
      receive: Effect.flatten(Queue.take(mailbox)),
      fail,
      kill: Effect.suspend(() => {
        if (child.pid !== undefined && isRunning()) killTree(child.pid)
        return Deferred.await(gone)
      })
    }
  })
})
