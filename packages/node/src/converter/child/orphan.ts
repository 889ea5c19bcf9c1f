import { rmSync } from "node:fs"
import { killTree, WHOLE_FOLDER } from "../tree.js"

/** What a child does when its parent has gone, and so cannot clean up after it. */
export const perish = (scratch: string): void => {
  try {
    rmSync(scratch, WHOLE_FOLDER)
  } finally {
    killTree(process.pid)
  }
}
