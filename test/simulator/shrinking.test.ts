import { describe, expect, it } from "vitest"
import { simulate } from "./simulate.js"
import { hunt, patch } from "./tools/plant.mjs"
import { BUGS } from "./tools/planted.mjs"

const bug = BUGS.find(({ name }) => name === "a converter's limit rejects the document")

describe("a planted bug", () => {
  it("is caught, and its history shrinks to a request and one fault", async () => {
    const { history, shrunk, text, violation } = await hunt(bug, 200)
    expect(violation.guarantee).toBe("10 infrastructure trouble never rejects")
    expect(history.steps.length).toBeGreaterThan(2)
    expect(text.split("\n").slice(2)).toEqual([
      expect.stringMatching(/^ {2}at \d+ ms: \w+: submit /),
      expect.stringMatching(/^ {2}before converter\.\w+ #\d: \w+_(limit|exceeded)$/)
    ])
    expect(simulate(shrunk).violation).toBeUndefined()
  })

  it("still applies to the sources, as does every other", () => {
    expect(BUGS.map((each) => patch(each).size)).not.toContain(0)
  })

  it("is refused when its edit no longer applies", () => {
    const edits = [["packages/core/src/engine/Rules.ts", "text that is not there", ""]]
    expect(() => patch({ name: "stale", edits })).toThrow(/"stale" no longer applies/)
  })
})
