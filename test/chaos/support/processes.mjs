// Starts real processes, and finds the ones that they start.
import { execFile, spawn } from "node:child_process"
import { once } from "node:events"
import { promisify } from "node:util"

const children = new Set()
process.on("exit", () => {
  for (const child of children) child.kill("SIGKILL")
})

/** Starts a program that is killed when the scope closes. */
export function launch({ defer }, program, args, options = {}) {
  const child = spawn(program, args, { stdio: ["ignore", "pipe", "pipe"], ...options })
  const output = { stdout: "", stderr: "" }
  for (const name of ["stdout", "stderr"]) child[name].setEncoding("utf8").on("data", (text) => (output[name] += text))
  children.add(child)
  const ended = once(child, "close").then(([code, signal]) => {
    children.delete(child)
    return { code, signal, ...output }
  })
  const end = (signal) => {
    child.kill(signal)
    return ended
  }
  defer(() => end("SIGKILL"))
  return {
    child,
    pid: child.pid,
    ended,
    isAlive: () => children.has(child),
    log: () => output.stdout + output.stderr,
    kill: () => end("SIGKILL"),
    stop: () => end("SIGTERM"),
    freeze: () => child.kill("SIGSTOP"),
    thaw: () => child.kill("SIGCONT")
  }
}

/** The living processes that have a path inside `folder` among their arguments, as converters and the embedded database do. */
export async function processesIn(folder) {
  const { stdout } = await promisify(execFile)("ps", ["-Aww", "-o", "pid=,ppid=,stat=,args="], { maxBuffer: 2 ** 26 })
  return stdout.split("\n").flatMap((line) => {
    const [, pid, parent, state, command] = /^\s*(\d+)\s+(\d+)\s+(\S+)\s+(.*)$/.exec(line) ?? []
    return command?.includes(`${folder}/`) && !state.startsWith("Z")
      ? [{ pid: Number(pid), parent: Number(parent), command }]
      : []
  })
}

/** False if the process has already gone. */
export function signal(pid, name) {
  try {
    return process.kill(pid, name)
  } catch (error) {
    if (error.code === "ESRCH") return false
    throw error
  }
}
