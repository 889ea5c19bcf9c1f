import { Effect } from "effect"
import { expect, it } from "vitest"
import { bytes, duration } from "../src/dashboard/lib/format.js"
import { layOut } from "../src/dashboard/lib/layout.js"
import { test } from "./support.js"

test("serves the page with no token, under a policy that allows only its own files", function* ({ ask }) {
  const { headers, status } = yield* ask("GET /", { token: null })
  expect([status, headers["content-type"]]).toEqual([200, "text/html; charset=utf-8"])
  expect(headers["content-security-policy"]).toMatch(/^default-src 'none'; script-src 'self';.*frame-ancestors 'none'/)
  expect(headers["content-security-policy"]).not.toMatch(/unsafe|\*/)
  expect((yield* ask("GET /assets/..%2F..%2Fpackage.json", { token: null })).status).toBe(404)
})

test("explains a run with its graph and the actions that apply", function* ({ add, ask, drain }) {
  const why = ({ document }: { document: string }) =>
    Effect.map(ask(`GET /api/documents/${document}/why`), ({ json }) => json)
  const documents = yield* Effect.forEach(["fine", "huge", "corrupt"], (text) => add(text))
  const queued = yield* why(documents[0])
  expect(queued.actions).toEqual(["cancel"])
  expect(layOut(queued.graph).map(({ column, stage }) => `${column} ${stage}`)).toEqual([
    "0 validate",
    "1 preview",
    "1 metadata",
    "2 finalize",
    "3 notify"
  ])
  yield* drain()
  expect((yield* Effect.forEach(documents, why)).map(({ actions }) => actions)).toEqual([[], ["cancel", "retry"], []])
})

it("keeps a lane free for an edge that skips a column, and drops edges that others imply", () => {
  const graph = { a: [], short: ["a"], long: ["a"], longer: ["long"], end: ["a", "short", "longer"] }
  expect(layOut(Object.entries(graph).map(([stage, after]) => ({ stage, after })))).toEqual([
    { stage: "a", after: [], column: 0, lane: 0 },
    { stage: "short", after: ["a"], column: 1, lane: 0 },
    { stage: "long", after: ["a"], column: 1, lane: 1 },
    { stage: "longer", after: ["long"], column: 2, lane: 1 },
    { stage: "end", after: ["short", "longer"], column: 3, lane: 0 }
  ])
})

it("writes durations and sizes in their largest unit", () => {
  expect([0, 999.6, 1540, 90_000, 172_800_000].map(duration)).toEqual(["0 ms", "1 s", "1.5 s", "1.5 min", "2 d"])
  expect([0, 48_211, 2 ** 30].map(bytes)).toEqual(["0 B", "48 kB", "1.1 GB"])
})
