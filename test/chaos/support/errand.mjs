// A workflow of the engine alone, for what documents lack: a failure hook, and runs that are pruned.
import { Workflow } from "docflow"
import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"

/** `perform(stage, name, detail)` is every handler's body. */
export const errandOf = (perform = () => Effect.void) => {
  const stage = (name, after) => [
    name,
    { after, queue: "errands", retry: { maxAttempts: 1 }, run: ({ input }) => perform(name, input) }
  ]
  const onFailure = {
    queue: "errands",
    run: ({ attempt, final, input }) => perform("onFailure", input, { attempt, final })
  }
  return Workflow.make("errand", { input: Schema.String, concurrency: { errands: 50 }, onFailure })
    .stage(...stage("left"))
    .stage(...stage("right"))
    .stage(...stage("join", ["left", "right"]))
}
