import { spawn } from "node:child_process"
import { once } from "node:events"
import { readdirSync } from "node:fs"
import { createInterface } from "node:readline"
import { fileURLToPath } from "node:url"
import { FixtureConverter } from "docflow/node"
import { Effect } from "effect"
import { describe, expect, it, onTestFinished } from "vitest"
import { slowPdf } from "../../../../fixtures/index.mjs"
import { childrenIn, eventually, isPosix, newFolder, running, source, withEnv } from "./support.js"

const file = await Effect.runPromise(source(slowPdf()))
const program = fileURLToPath(new URL("worker.mjs", import.meta.url))

/** The worker leads a process group, as a terminal's foreground job does. */
const startWorker = (scenario) => {
  const folder = newFolder()
  const worker = spawn(
    "sh",
    ["-c", 'ulimit -n 1024 && exec "$@"', "sh", process.execPath, program, scenario, file.path],
    {
      env: { ...process.env, TMPDIR: folder },
      stdio: ["ignore", "pipe", "inherit"],
      detached: true
    }
  )
  onTestFinished(() => void worker.kill("SIGKILL"))
  const lines = createInterface(worker.stdout)[Symbol.asyncIterator]()
  return { worker, folder, exited: once(worker, "exit"), next: async () => JSON.parse((await lines.next()).value) }
}

describe.skipIf(!isPosix)("a worker's converters", () => {
  it("end when it is killed, though blocked, forked and deaf to SIGTERM", async () => {
    const { worker, folder, next } = startWorker("hang")
    const { pids } = await next()
    expect(running(pids)).toHaveLength(2)
    worker.kill("SIGKILL")
    await eventually(() => expect([running(pids), readdirSync(folder)]).toEqual([[], []]))
  })

  it("end when it is killed, whether idle or busy in WASM", async () => {
    const { worker, folder, next } = startWorker("render")
    await next()
    expect(childrenIn(folder)).toHaveLength(2)
    worker.kill("SIGKILL")
    await eventually(() => expect([childrenIn(folder), readdirSync(folder)]).toEqual([[], []]))
  })

  it("have their files swept by the next worker when all die at once, but not before", async () => {
    const { worker, folder, next, exited } = startWorker("hang")
    const { pids } = await next()
    const useConverter = Effect.zipRight(withEnv({ TMPDIR: folder }), FixtureConverter.make()).pipe(
      Effect.flatMap((converter) => converter.validate(file)),
      Effect.scoped
    )
    await Effect.runPromise(useConverter)
    expect(readdirSync(folder)).toHaveLength(1)

    worker.kill("SIGSTOP")
    for (const pid of [...pids, worker.pid]) process.kill(pid, "SIGKILL")
    await exited
    expect(readdirSync(folder)).toHaveLength(1)
    await Effect.runPromise(useConverter)
    expect(readdirSync(folder)).toEqual([])
  })

  it("carry on through Ctrl-C, until the worker ends them", async () => {
    const { worker, folder, next, exited } = startWorker("graceful")
    const { pids } = await next()
    process.kill(-worker.pid, "SIGINT")
    expect(await next()).toEqual({ converting: true })
    expect(await exited).toEqual([0, null])
    expect([running(pids), readdirSync(folder)]).toEqual([[], []])
  })

  it("are unavailable while it has no file descriptors, and load nothing into it", async () => {
    const { next } = startWorker("descriptors")
    await next()
    expect(await next()).toEqual({
      reason: "converter_unavailable",
      exit: "not_started",
      mediaType: "application/pdf",
      loaded: []
    })
  })
})
