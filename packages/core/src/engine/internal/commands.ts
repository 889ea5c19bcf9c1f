/** Carries out commands on runs. A refusal's message is the end of a sentence about the run. */
import * as Effect from "effect/Effect"
import type { Proposal, Service, SteerError } from "../Engine.js"
import { NotAllowed } from "../Errors.js"
import type { Command } from "../Event.js"
import type { Run } from "../Model.js"
import type * as Reader from "../Reader.js"
import * as Rules from "../Rules.js"
import type * as Store from "../Store.js"
import * as Keys from "./keys.js"

type Dependencies = Pick<Service, "get" | "plan" | "transact"> & {
  readonly reader: Reader.Service
  readonly store: Store.Service
}

/** Whether an objection means only that the command has had its effect, perhaps by a commit whose reply was lost. */
const isDone = (run: Run, command: Command, again: boolean): boolean => {
  if (command._tag === "Cancel") return run.state === "cancelled"
  return again && (command._tag === "Dismiss" ? run.dismissed === true : run.reason === undefined)
}

/** Its value is the refusal, if there is one. */
const propose = Effect.fnUntraced(function* (
  { get, plan: planOf, reader }: Dependencies,
  id: string,
  command: Command,
  again: boolean
): Effect.fn.Return<Proposal<string | undefined>, SteerError> {
  const { run } = yield* get(id)
  const objection = Rules.objection(run, command)
  if (objection !== undefined) return { value: isDone(run, command, again) ? undefined : objection }
  // Jobs come and go only with a new revision, so this holds if the change applies.
  if (command._tag === "Mend" && (yield* reader.runs({ ids: [id], jobless: true })).length === 0) {
    return { value: again ? undefined : "it has a job" }
  }
  const plan = yield* planOf(run.plan)
  const runs = Rules.decide(plan, run, command)
  if (command._tag !== "Retry" || run.state !== "failed" || !run.options?.unique) {
    return { change: { runs }, value: undefined }
  }
  // A failed run may have let go of its key. It takes the key back, unless a newer run has it.
  const { holder, record } = (yield* Keys.survey(reader, run.workflow, [run]))(run)
  if (holder === undefined) return { change: { record: Keys.take(run.workflow, run, record), runs }, value: undefined }
  return {
    change: { runs: Rules.decide(plan, run, { _tag: "RetryRefused", holder, actor: command.actor }) },
    value: `run ${holder} now holds its unique key`
  }
})

export const makeCommands = (dependencies: Dependencies): Pick<Service, "cancel" | "retry" | "command" | "remove"> => {
  const carryOut = (id: string, command: Command): Effect.Effect<void, SteerError> =>
    Effect.flatMap(
      dependencies.transact((again) => propose(dependencies, id, command, again)),
      (refusal) => (refusal === undefined ? Effect.void : new NotAllowed({ message: refusal }))
    )
  return {
    cancel: (id, options) => carryOut(id, { ...options, _tag: "Cancel", reason: "cancelled_by_operator" }),
    retry: (id, options) => carryOut(id, { ...options, _tag: "Retry" }),
    command: carryOut,
    remove: (id) =>
      carryOut(id, { _tag: "Forget" }).pipe(
        Effect.flatMap(() => dependencies.store.prune(1, id)),
        Effect.map((pruned) => pruned > 0),
        Effect.catchTags({ NotFound: () => Effect.succeed(true), NotAllowed: Effect.die })
      )
  }
}
