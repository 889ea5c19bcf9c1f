import { expect } from "@effect/vitest"
import { Model, Workflow } from "docflow"
import { Effect, Schema, TestClock } from "effect"
import { single, test } from "./support.js"

const run = () => Effect.void
const onStop = Workflow.make("alarm", { input: Model.Stopped }).stage("ring", { run })
const flow = (options = {}) => Workflow.make("flow", { input: Schema.Number, ...options }).stage("a", { run })

for (const [hook, options] of Object.entries({ onStop: { onStop }, onFailure: { onFailure: { run } } })) {
  test(`older code cannot drop ${hook}, and is told how to`, function* ({ engine, logs, open }) {
    yield* engine.register(flow(options))
    expect((yield* (yield* open()).engine.register(flow()))[hook]).toBeDefined()
    expect(JSON.stringify(logs)).toContain("raise the version")
    expect((yield* (yield* open()).engine.register(flow({ version: 2 })))[hook]).toBeUndefined()
  })
}

test("jobs that were waiting when their stage moved to another queue still run", function* ({ start, work, outcomes }) {
  const id = yield* start(single(run))
  yield* work(single(run, { queue: "slow" }))
  yield* TestClock.adjust("2 seconds")
  expect(yield* outcomes(id)).toEqual([expect.stringContaining("succeeded")])
})
