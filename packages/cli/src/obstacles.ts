/** Of the blockers that `why` finds, those that other commands remark on. */
import { Diagnosis, type Reader, type Store } from "docflow"
import * as Effect from "effect/Effect"
import * as Application from "./Application.js"
import * as Installation from "./installation.js"
import { remark } from "./terminal/troubleViews.js"

/** Only an operator ends these, but for a hold. */
const OBSTACLES: ReadonlyArray<Diagnosis.Kind> = [
  "queue_paused",
  "queue_held",
  "no_worker",
  "unknown_stage",
  "no_webhook",
  "missing_job"
]

export const documentWorkflow: Effect.Effect<string> = Effect.map(
  Application.Current,
  ({ options }) => options?.workflow ?? "document"
)

/** For each run, what keeps its jobs from every worker. Holds that end by the time `after` do not count. */
export const obstaclesOf = Effect.fnUntraced(function* (
  views: ReadonlyArray<Reader.RunView>,
  after = 0
): Effect.fn.Return<Array<Array<string>>, Store.StoreError, Installation.EngineServices> {
  const stands = ({ kind, until }: Diagnosis.Blocker): boolean =>
    OBSTACLES.includes(kind) && (until === undefined || Date.parse(until) > after)
  const all = yield* Diagnosis.explain(yield* Installation.scope(), views)
  return all.map((blockers) => [...new Set(blockers.filter(stands).map(remark))])
})
