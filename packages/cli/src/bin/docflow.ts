/** Starts `main.ts`, from its bundle. */
import { existsSync, readFileSync } from "node:fs"
import { createRequire } from "node:module"
import { bytecodeOf, compile } from "../precompiled.js"

const require = createRequire(import.meta.url)

const script = require.resolve("#bin/docflow-main")
const bytecode = bytecodeOf(script)
compile(script, existsSync(bytecode) ? readFileSync(bytecode) : undefined).runInThisContext()(require, import.meta.url)
