import { readFileSync } from "node:fs"
import { createRequire } from "node:module"
import { expect, it } from "vitest"
import { bytecodeOf, compile } from "../src/precompiled.js"

it("the build leaves bytecode that this Node.js accepts for the command", () => {
  const script = createRequire(import.meta.url).resolve("#bin/docflow-main")
  expect(compile(script, readFileSync(bytecodeOf(script))).cachedDataRejected).toBe(false)
})
