import { createRequire } from "node:module"
import { dirname, join } from "node:path"
import { fileURLToPath } from "node:url"
import { Model, Plan, Workflow } from "docflow"
import { Effect, Schema } from "effect"
import { expect, it } from "vitest"
import { outputOf } from "../../../test/support/processes.js"

const run = () => Effect.void
const empty = Workflow.make("flow", { input: Schema.Number })
const one = empty.stage("a", { run })

it("compiles to a plan that is plain data, and leaves the workflow that it extends alone", () => {
  const { plan } = one.stage("b", { after: ["a"], queue: "slow", retry: { maxAttempts: 2 }, run })
  expect(plan.stages).toMatchObject([
    { name: "a", queue: "default", after: [], retry: { maxAttempts: 5 } },
    { name: "b", queue: "slow", after: ["a"], retry: { maxAttempts: 2 } }
  ])
  expect(Schema.decodeSync(Plan.Plan)(JSON.parse(JSON.stringify(plan)))).toEqual(plan)
  expect(one.plan.stages).toHaveLength(1)
})

it("has a plan that does not depend on the handlers' code", () => {
  expect(empty.stage("a", { run: () => Effect.log("other") }).plan.id).toBe(one.plan.id)
})

it("refuses a stage that is repeated, waits for an unknown one or for itself, or is badly named", () => {
  expect(() => one.stage("a", { run })).toThrow("already has a stage a")
  for (const parent of ["b", "typo"]) expect(() => one.stage("b", { after: [parent], run })).toThrow(`for ${parent}`)
  for (const name of ["", "1st", "a/b", "a\0", "__proto__", "x".repeat(65)]) {
    expect(() => one.stage(name, { run })).toThrow("A stage name")
    expect(() => one.stage("b", { queue: name, run })).toThrow("A queue name")
    expect(() => Workflow.make(name, { input: Schema.Number })).toThrow("A workflow name")
  }
})

it.each([{ version: Number.NaN }, { version: "2" }, { events: "yes" }, { retain: "7d" }, { retain: Number.NaN }])(
  "refuses %o, which would be stored in its plan",
  (options) => {
    const make = () => Workflow.make("flow", { input: Schema.Number, ...options })
    expect(make).toThrow(`The option ${Object.keys(options)[0]} `)
  }
)

it("brings its onStop workflow's handlers and queues, which cannot have an onStop in turn", () => {
  const onStop = Workflow.make("alarm", { input: Model.Stopped, concurrency: { p: 1, q: 3 } }).stage("ring", { run })
  const guarded = Workflow.make("flow", { input: Model.Stopped, concurrency: { q: 2 }, onStop }).stage("a", { run })
  expect(guarded.handlers.map(({ kind }) => kind)).toEqual(["flow/a", "alarm/ring"])
  expect(guarded.concurrency).toEqual({ p: 1, q: 2 })
  expect(() => Workflow.make("outer", { input: Schema.Number, onStop: guarded })).toThrow("cannot have hooks")
})

it("has the types that types/workflow.ts expects", async () => {
  const tsc = join(dirname(createRequire(import.meta.url).resolve("typescript/package.json")), "bin/tsc")
  const project = fileURLToPath(new URL("types", import.meta.url))
  expect(await outputOf(process.execPath, [tsc, "--project", project])).toBe("")
})
