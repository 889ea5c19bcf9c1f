/**
 * Runs another program from inside a converter process. It joins that process's group and uses its scratch folder, so
 * whatever ends the process (a deadline, a cancel, the worker's death) ends the program and removes its files too.
 */
import { execFile, spawn } from "node:child_process"
import { readdirSync, readFileSync } from "node:fs"
import { setTimeout } from "node:timers/promises"
import { promisify } from "node:util"
import { overMemory, overOutput, unavailable } from "../failure.js"
import type { Setup } from "../protocol.js"
import { isWindows } from "../tree.js"

const POLL_MS = 100

export interface Invocation {
  readonly command: string
  readonly args: ReadonlyArray<string>
  /** By default the scratch folder. */
  readonly cwd?: string | undefined
  /** Added to the few variables that a converter process has. */
  readonly env?: Readonly<NodeJS.ProcessEnv> | undefined
}

export interface Ended {
  /** Null if a signal ended it. */
  readonly code: number | null
  readonly signal: string | null
  readonly stdout: Buffer
}

const residentKiBOf = (pid: string): number => {
  try {
    const stat = readFileSync(`/proc/${pid}/stat`, "latin1")
    const [, , group] = stat.slice(stat.lastIndexOf(")") + 2).split(" ", 3)
    if (Number(group) !== process.pid) return 0
    return Number(/^VmRSS:\s*(\d+)/m.exec(readFileSync(`/proc/${pid}/status`, "latin1"))?.[1] ?? 0)
  } catch {
    // It has ended since it was listed.
    return 0
  }
}

/** Of each process in this one's group. Slim Linux images have no `ps`, and macOS has no `/proc`. */
const residentKiB = async (): Promise<Array<number>> => {
  if (process.platform === "linux") return readdirSync("/proc").filter(Number).map(residentKiBOf)
  const { stdout } = await promisify(execFile)("/bin/ps", ["-o", "rss=", "-g", String(process.pid)])
  return stdout.split("\n").map(Number)
}

/** Fails as soon as this process and those that it started hold more than the limit together. Not on Windows. */
const watchingMemory = <A>({ memoryMiB }: Setup, work: Promise<A>): Promise<A> => {
  if (isWindows) return work
  const stop = new AbortController()
  const watch = async (): Promise<never> => {
    for (;;) {
      await setTimeout(POLL_MS, undefined, { signal: stop.signal })
      if ((await residentKiB()).reduce((sum, each) => sum + each, 0) > memoryMiB * 1024) throw overMemory(memoryMiB)
    }
  }
  return Promise.race([work, watch()]).finally(() => stop.abort())
}

/** No shell is involved. What the program writes to stderr may quote the document, and is dropped. */
export const runTool = (setup: Setup, { args, command, cwd = setup.scratch, env }: Invocation): Promise<Ended> => {
  const running = new Promise<Ended>((resolve, reject) => {
    const child = spawn(command, args, {
      cwd,
      env: { ...process.env, HOME: setup.scratch, ...env },
      stdio: ["ignore", "pipe", "ignore"],
      windowsHide: true
    })
    child.on("error", (error) =>
      reject(unavailable(`Cannot run ${command} (is it installed, and on the PATH?)`, error))
    )
    const chunks: Array<Buffer> = []
    let bytes = 0
    child.stdout?.on("data", (chunk: Buffer) => {
      bytes += chunk.length
      if (bytes <= setup.maxOutputBytes) return void chunks.push(chunk)
      child.kill("SIGKILL")
      reject(overOutput(setup.maxOutputBytes))
    })
    child.on("close", (code, signal) => resolve({ code, signal, stdout: Buffer.concat(chunks) }))
  })
  return watchingMemory(setup, running)
}
