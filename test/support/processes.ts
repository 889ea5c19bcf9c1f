import { spawnSync } from "node:child_process"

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
