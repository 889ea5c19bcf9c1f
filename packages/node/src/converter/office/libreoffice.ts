/** This process's LibreOffice. It has a profile of its own, since two that share one lose each other's work. */
import { type ChildProcess, spawn } from "node:child_process"
import { existsSync, rmSync } from "node:fs"
import { dirname, parse } from "node:path"
import { setTimeout as sleep } from "node:timers/promises"
import { pathToFileURL } from "node:url"
import { type Ended, runTool } from "../child/tool.js"
import { Failure } from "../failure.js"
import type { Setup } from "../protocol.js"
import type { Launcher } from "./confine.js"
import type { Application } from "./kinds.js"
import { writeProfile } from "./profile.js"
import { profileOf, socketsOf } from "./socket.js"

export interface Task {
  /** The PDF is written beside it. */
  readonly path: string
  readonly application: Application
  readonly filter?: string
  readonly firstPageOnly: boolean
}

/** Gives the PDF's path, or undefined if LibreOffice would not open the file. */
export type Convert = (launcher: Launcher, task: Task) => Promise<string | undefined>

const IDLE_MS = 30_000
const STOP_MS = 2000
const POLL_MS = 20
const FIRST_PAGE = JSON.stringify({ PageRange: { type: "string", value: "1" } })

const commonArguments = (scratch: string): Array<string> => [
  // A dollar sign would start a variable.
  `-env:UserInstallation=${pathToFileURL(profileOf(scratch)).href.replaceAll("$", "%24")}`,
  "--headless",
  "--norestore",
  "--nolockcheck"
]

/** Text previews narrow the fonts that this process sees. A document may name any that the machine has. */
const environment = (scratch: string): NodeJS.ProcessEnv => ({
  HOME: scratch,
  FONTCONFIG_FILE: undefined,
  LC_ALL: "C.UTF-8"
})

interface Resident {
  readonly isAlive: () => boolean
  readonly stop: () => Promise<unknown>
}

/** While it runs, `soffice` hands it each conversion, which saves a second. The blank document keeps it from exiting. */
const startResident = async ([command, ...args]: Launcher, scratch: string): Promise<Resident> => {
  const sockets = socketsOf(scratch)
  for (const socket of sockets) rmSync(socket, { force: true })
  const child: ChildProcess = spawn(command, [...args, ...commonArguments(scratch), "private:factory/swriter"], {
    cwd: scratch,
    env: { ...process.env, ...environment(scratch) },
    stdio: "ignore"
  })
  let alive = true
  const ended = new Promise((resolve) => child.once("close", resolve).on("error", resolve)).then(() => (alive = false))
  // Before then, `soffice` would start a second LibreOffice on the same profile. The deadline bounds the wait.
  while (alive && !sockets.some(existsSync)) await sleep(POLL_MS)
  return {
    isAlive: () => alive,
    stop: () => {
      // The launcher passes this on, and then sometimes waits for good.
      child.kill("SIGTERM")
      const patience = setTimeout(() => child.kill("SIGKILL"), STOP_MS)
      return ended.finally(() => clearTimeout(patience))
    }
  }
}

const run = (setup: Setup, [command, ...first]: Launcher, task: Task): Promise<Ended> => {
  const { application, filter, firstPageOnly, path } = task
  const target = `pdf:${application}_pdf_Export${firstPageOnly ? `:${FIRST_PAGE}` : ""}`
  const reading = filter === undefined ? [] : [`--infilter=${filter}`]
  const args = [...commonArguments(setup.scratch), ...reading, "--convert-to", target, "--outdir", dirname(path), path]
  return runTool(setup, { command, args: [...first, ...args], env: environment(setup.scratch) })
}

export const makeConvert = (setup: Setup): Convert => {
  const profile = profileOf(setup.scratch)
  const sockets = socketsOf(setup.scratch)
  /** Only once a run has shown that its socket is where it is expected. */
  let canReside = false
  let resident: Resident | undefined
  let idle: NodeJS.Timeout | undefined
  let stopped: Promise<unknown> | undefined

  const convert: Convert = async (launcher, task) => {
    const { dir, name } = parse(task.path)
    const pdf = `${dir}/${name}.pdf`
    // The first run completes the profile, and restarts itself to do so. It is also all that a lone document needs.
    if (!existsSync(profile)) writeProfile(profile)
    else if (canReside) {
      if (!resident?.isAlive()) resident = await startResident(launcher, setup.scratch)
      await run(setup, launcher, task)
      if (existsSync(pdf)) return pdf
      // A resident does not say what went wrong, and earlier documents may be the cause.
      await resident.stop()
    }
    const looking = setInterval(() => (canReside ||= sockets.some(existsSync)), POLL_MS)
    const { code, signal, stdout } = await run(setup, launcher, task).finally(() => clearInterval(looking))
    if (code === 0 && existsSync(pdf)) return pdf
    // It names the PDF once the file has loaded. For one that does not, versions differ between the codes 0 and 1.
    if ((code === 0 || code === 1) && !stdout.includes(`${name}.pdf`)) return undefined
    throw new Failure("converter_crashed", `LibreOffice ended with ${signal ?? `code ${code}`} and no PDF.`)
  }

  return async (launcher, task) => {
    clearTimeout(idle)
    await stopped
    try {
      return await convert(launcher, task)
    } finally {
      idle = setTimeout(() => (stopped = resident?.stop()), IDLE_MS).unref()
    }
  }
}
