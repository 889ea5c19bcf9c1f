import { execFile, spawnSync } from "node:child_process"
import { promisify } from "node:util"

/** Runs a program to its end. A failure shows its stdout too, which is where a compiler complains. */
export const outputOf = (program: string, args: Array<string>, options = {}): Promise<string> =>
  promisify(execFile)(program, args, options).then(
    ({ stdout }) => stdout,
    (error) => Promise.reject(new Error(`${error.message}\n${error.stdout}`))
  )

/** A zombie has ended, though it stays in the table for good where nothing adopts orphans, as in many containers. */
export const isRunning = (pid: number) => {
  if (process.platform !== "win32") {
    return /^\s*[^Z\s]/.test(spawnSync("ps", ["-o", "stat=", "-p", String(pid)], { encoding: "utf8" }).stdout)
  }
  try {
    return process.kill(pid, 0)
  } catch {
    return false
  }
}
