import { FastCheck as fc } from "effect"
import { describe, expect, it } from "vitest"
import * as Csv from "../src/out/csv.js"
import { json, pairs } from "../src/terminal/text.js"
import * as Views from "../src/terminal/views.js"

const text = fc.string({ unit: fc.constantFrom(..."a =+-@;,\"'\\\t\r\n\u001b\u009b\u202e\u2028é") })
const ACTIVE = /[\p{Cc}\u202e\u2028]/u

describe("text from users", () => {
  it("is one inert value in key=value output and in JSON, and can be read back", () => {
    const property = fc.property(text, (value) => {
      const written = pairs({ key: value }).slice("key=".length)
      expect(written + json(value)).not.toMatch(ACTIVE)
      expect(written.startsWith('"') ? JSON.parse(written) : written.split(/[ =]/)[0]).toBe(value)
      expect(JSON.parse(json(value))).toBe(value)
    })
    fc.assert(property, { seed: 1, numRuns: 500 })
  })

  it("is one line of CSV, in which no cell is a formula at a comma or a semicolon", () => {
    const property = fc.property(fc.array(text, { minLength: 1 }), (values) => {
      const line = Csv.format(values).slice(0, -1)
      const cells = Csv.parse(line)
      expect(line).not.toMatch(ACTIVE)
      expect(cells).toEqual(values.map(Csv.cell))
      expect(Csv.format(cells)).toBe(`${line}\n`)
      for (const cell of [...cells, ...line.split(";")]) expect(cell).not.toMatch(/^[\s"]*[=+\-@]/)
    })
    fc.assert(property, { seed: 1, numRuns: 500 })
  })
})

it.each([
  [{ state: "retrying", attempts: 1, reason: "converter_unavailable" }, "retrying(attempt=2)"],
  [{ state: "running", attempts: 2, reason: "converter_unavailable" }, "retrying(attempt=2)"],
  [{ state: "running", attempts: 1 }, "running"]
])("status shows the stage %o as %s", (preview, shown) => {
  const [done, waiting] = [{ state: "succeeded" }, { state: "waiting" }]
  const stages = { validate: done, preview, metadata: done, finalize: waiting, notify: waiting }
  expect(Views.status({ stages, artifacts: [], warnings: [] } as never).slice(0, 2)).toEqual([
    `validate=succeeded preview=${shown} metadata=succeeded`,
    "finalize=waiting notify=waiting"
  ])
})
