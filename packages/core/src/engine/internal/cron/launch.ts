/** What starting a schedule's job takes, given only its stored definition. */
import * as Effect from "effect/Effect"
import type { Change } from "../../Change.js"
import type * as Engine from "../../Engine.js"
import type * as Reader from "../../Reader.js"
import * as Rules from "../../Rules.js"
import type { StoreError } from "../../Store.js"
import * as Keys from "../keys.js"
import type { Definition } from "./schedule.js"

export interface Dependencies {
  readonly engine: Engine.Service
  readonly reader: Reader.Service
}

export interface Launch {
  /** The run with the id that was asked for, or the one that holds the job's unique key. */
  readonly run: string
  /** Absent if that run is already stored. It has a record if the job is unique. */
  readonly change?: Change
}

export const launch = Effect.fnUntraced(function* (
  { engine, reader }: Dependencies,
  { input, options, tenant, workflow }: Definition,
  id: string
): Effect.fn.Return<Launch, StoreError> {
  const seed = yield* Keys.shorten({ id, input, options, tenant })
  const { exists, holder, record } = (yield* Keys.survey(reader, workflow, [seed]))(seed)
  if (exists) return { run: id }
  if (holder !== undefined) return { run: holder }
  const plan = (yield* engine.currentPlans).find((each) => each.workflow === workflow)
  if (plan === undefined) return yield* Effect.dieMessage(`The store has no plan for ${workflow}`)
  if (options?.unique === undefined) return { run: id, change: { runs: [Rules.begin(plan, seed)] } }
  const run = Rules.begin(plan, { ...seed, subject: Keys.refOf(workflow, seed, record) })
  return { run: id, change: { record: Keys.take(workflow, seed, record), runs: [run] } }
})
