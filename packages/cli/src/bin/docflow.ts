/** Starts `main.ts`, from its bundle. */
import { existsSync, readFileSync } from "node:fs"
import { createRequire } from "node:module"
import { bytecodeOf, compile } from "../precompiled.js"

const require = createRequire(import.meta.url)

// npm only warns of `engines`, and a service's PATH may find an older Node than the one that installed docflow.
const { engines }: { readonly engines: { readonly node: string } } = require("docflow/package.json")
const oldest = Number(engines.node.replace(">=", ""))
if (Number.parseInt(process.versions.node, 10) < oldest) {
  process.stderr.write(`docflow needs Node ${oldest} or later, and ${process.execPath} is ${process.version}.\n`)
  process.exit(1)
}

const script = require.resolve("#bin/docflow-main")
const bytecode = bytecodeOf(script)
compile(script, existsSync(bytecode) ? readFileSync(bytecode) : undefined).runInThisContext()(require, import.meta.url)
