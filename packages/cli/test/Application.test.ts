import { spawnSync } from "node:child_process"
import { fileURLToPath } from "node:url"
import { expect, it } from "vitest"

const path = (relative: string) => fileURLToPath(new URL(relative, import.meta.url))

it("compiles an application only if its layer meets its handlers' needs", () => {
  const args = [path("../../../node_modules/typescript/bin/tsc"), "-p", path("types")]
  expect(spawnSync(process.execPath, args, { encoding: "utf8" })).toMatchObject({ stdout: "", status: 0 })
})
