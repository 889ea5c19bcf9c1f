import { Plan, RetryPolicy } from "docflow"
import { expect, it } from "vitest"

const plan = (graph: Record<string, Array<string>>, { maxAttempts = 5, version = 1 } = {}) =>
  Plan.make({
    workflow: "flow",
    version,
    stages: Object.entries(graph).map(([name, after]) => ({
      ...{ name, after, queue: "default" },
      retry: RetryPolicy.make({ maxAttempts })
    }))
  })

const scanned = { scan: [], store: ["scan"] }

it("gives equal plans one id, and different plans different ones", () => {
  expect(plan(scanned).id).toBe(plan(scanned).id)
  const variants = [plan(scanned), plan(scanned, { version: 2 }), plan(scanned, { maxAttempts: 6 }), plan({ scan: [] })]
  expect(new Set(variants.map(({ id }) => id)).size).toBe(4)
})

it.each([
  ["is the same", plan(scanned), false],
  ["adds a stage", plan({ ...scanned, index: ["store"] }), true],
  ["adds an edge", plan({ scan: [], check: [], store: ["scan", "check"] }), true],
  ["changes a retry policy", plan(scanned, { maxAttempts: 1 }), true],
  ["drops a stage", plan({ scan: [] }), false],
  ["drops an edge", plan({ scan: [], store: [] }), false],
  ["drops a stage under a higher version", plan({ store: [] }, { version: 2 }), true],
  ["adds a stage under a lower version", plan({ ...scanned, index: [] }, { version: 0 }), false]
])("whether a plan that %s supersedes the current one", (_, candidate, expected) => {
  expect(Plan.supersedes(candidate, plan(scanned))).toBe(expected)
})
