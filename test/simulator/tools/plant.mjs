// Runs the simulator on a bundle with one bug in it. No file of the product is changed.
import { execFile } from "node:child_process"
import { readFileSync } from "node:fs"
import { join } from "node:path"
import { promisify } from "node:util"
import { root, withBundle } from "./bundle.mjs"

/** The edited text of each file. Throws unless every edit applies in exactly one place. */
export function patch({ edits, name }) {
  const files = new Map()
  for (const [file, text, replacement] of edits) {
    const source = files.get(file) ?? readFileSync(join(root, file), "utf8").replaceAll("\r\n", "\n")
    const places = source.split(text).length - 1
    if (places !== 1) throw new Error(`The bug "${name}" no longer applies: ${file} has ${places} of: ${text}`)
    files.set(file, source.replace(text, replacement))
  }
  return files
}

/** The first history that breaks the bug's guarantee, and its shrunk form, or undefined if there is none. */
export const hunt = (bug, histories) =>
  withBundle("hunt.ts", patch(bug), async (program) => {
    const { stdout } = await promisify(execFile)(process.execPath, [program, bug.guarantee, String(histories)])
    return JSON.parse(stdout) ?? undefined
  })
