import { readFileSync } from "node:fs"
import { expect, it } from "vitest"
import { readPublicTypes, SNAPSHOT } from "../scripts/public-types.mjs"

it("the public types are documented, complete without the internal ones, and those of the snapshot", () => {
  const { faults, text } = readPublicTypes()
  expect(faults).toEqual([])
  const committed = readFileSync(SNAPSHOT, "utf8").replaceAll("\r\n", "\n")
  expect(text, 'If the change is meant, run "npm run types:update" and commit the snapshot.').toBe(committed)
})
