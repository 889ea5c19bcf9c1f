import { spawn } from "node:child_process"
import { rmSync } from "node:fs"
import { createRequire } from "node:module"
import { isWindows, killTree, WHOLE_FOLDER } from "../tree.js"

/** What a child does when its parent has gone, and so cannot clean up after it. */
export const perish = (scratch: string): void => {
  try {
    // Programs that this process started write until it dies, so the last word goes to one outside its group.
    const reaper = createRequire(import.meta.url).resolve("#bin/converter-reaper")
    if (!isWindows) spawn(process.execPath, [reaper, String(process.pid), scratch], { detached: true, stdio: "ignore" })
    rmSync(scratch, WHOLE_FOLDER)
  } finally {
    killTree(process.pid)
  }
}
