/** Of the blockers that `why` finds, those that other commands remark on. */
import { Diagnosis, Engine, Reader, type Store } from "docflow"
import * as Effect from "effect/Effect"
import type * as Installation from "./installation.js"
import { remark } from "./terminal/troubleViews.js"

/** For each run, what keeps its jobs from every worker. Holds that end by the time `after` do not count. */
export const obstaclesOf = Effect.fnUntraced(function* (
  views: ReadonlyArray<Reader.RunView>,
  after = 0
): Effect.fn.Return<Array<Array<string>>, Store.StoreError, Installation.EngineServices> {
  const stands = (blocker: Diagnosis.Blocker): boolean =>
    Diagnosis.isObstacle(blocker) && (blocker.until === undefined || Date.parse(blocker.until) > after)
  const all = yield* Diagnosis.explain({ engine: yield* Engine.Engine, reader: yield* Reader.Reader }, views)
  return all.map((blockers) => [...new Set(blockers.filter(stands).map(remark))])
})
