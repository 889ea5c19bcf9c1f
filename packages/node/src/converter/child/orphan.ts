import { rmSync } from "node:fs"
import { socketsOf } from "../office/socket.js"
import { killTree, WHOLE_FOLDER } from "../tree.js"

/** What a child does when its parent has gone, and so cannot clean up after it. */
export const perish = (scratch: string): void => {
  try {
    for (const path of [...socketsOf(scratch), scratch]) rmSync(path, WHOLE_FOLDER)
  } finally {
    killTree(process.pid)
  }
}
