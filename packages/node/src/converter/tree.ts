/** Ending a child together with all that it started and wrote. */
import { spawnSync } from "node:child_process"
import type { RmOptions } from "node:fs"
import { setTimeout } from "node:timers/promises"

export const isWindows = process.platform === "win32"

/** Whether the signal reached anything. A negative id names a process group; signal 0 only asks. */
export const signal = (id: number, name: "SIGKILL" | 0): boolean => {
  try {
    return process.kill(id, name)
  } catch (error) {
    return (error as NodeJS.ErrnoException).code === "EPERM"
  }
}

/** Every child leads a process group of its own, except on Windows, which has none. */
export const killTree = (pid: number): void => {
  if (isWindows) spawnSync("taskkill", ["/pid", String(pid), "/t", "/f"], { windowsHide: true, stdio: "ignore" })
  else signal(-pid, "SIGKILL")
}

/** The wait is short, because an init that reaps no orphans keeps a dead group visible for good. */
export const killGroup = async (group: number): Promise<void> => {
  for (let tries = 0; tries < 20 && signal(-group, "SIGKILL"); tries++) await setTimeout(5)
}

export const WHOLE_FOLDER: RmOptions = { recursive: true, force: true, maxRetries: 3, retryDelay: 20 }

/** The pipe on which a child says, just before it kills itself, that it passed its memory limit. */
export const ALARM_FD = 3
