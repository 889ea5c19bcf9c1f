import { fileURLToPath } from "node:url"
import { expect, it } from "vitest"
import { outputOf } from "../../../test/support/processes.js"

const path = (relative: string) => fileURLToPath(new URL(relative, import.meta.url))

it("compiles an application only if its layer meets its handlers' needs", async () => {
  const args = [path("../../../node_modules/typescript/bin/tsc"), "-p", path("types")]
  expect(await outputOf(process.execPath, args)).toBe("")
})
