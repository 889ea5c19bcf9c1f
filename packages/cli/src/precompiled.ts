/** The command as one script, and V8's bytecode for it, which the build writes so that no start has to compile. */
import { readFileSync } from "node:fs"
import { Script } from "node:vm"

/** Bytecode suits only the Node.js that made it. */
export const bytecodeOf = (script: string): string =>
  `${script}.${process.version}-${process.platform}-${process.arch}.bytecode`

/** V8 compiles the source itself if there is no bytecode, or if it was made under other flags. */
export const compile = (script: string, cachedData?: Buffer): Script =>
  new Script(readFileSync(script, "utf8"), { filename: script, cachedData })
