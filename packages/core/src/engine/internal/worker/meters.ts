/** A worker's series of each metric, found once for each stage, since it updates them for every attempt. */
import type { AttemptEntry, AttemptOutcome, Job, RunEntry } from "../../Model.js"
import * as Plan from "../../Plan.js"
import { memoize } from "../memoize.js"
import * as Metrics from "../telemetry/metrics.js"

export interface Meters {
  readonly claimed: (plan: Plan.Plan, job: Job) => void
  readonly attemptEnded: (plan: Plan.Plan, entry: AttemptEntry) => void
  readonly runEnded: (plan: Plan.Plan, state: RunEntry["event"]) => void
}

export const makeMeters = (): Meters => {
  const seriesOf = memoize((plan: Plan.Plan) => {
    const { workflow } = plan
    return {
      ended: memoize((state: string) => Metrics.runsEnded({ workflow, state })),
      stage: memoize((stage: string) => {
        const labels = { workflow, stage, queue: Plan.stageOf(plan, stage).queue }
        return {
          delay: Metrics.queueDelay(labels),
          duration: Metrics.duration(labels),
          number: Metrics.attemptNumber(labels),
          outcome: memoize((outcome: AttemptOutcome) => Metrics.attempts({ ...labels, outcome }))
        }
      })
    }
  })

  return {
    claimed: (plan, { at, dueAt, stage }) => {
      const { delay } = seriesOf(plan).stage(stage)
      delay(Math.max(at - dueAt, 0) / 1000)
    },
    attemptEnded: (plan, { attempt, durationMs, outcome, stage }) => {
      const series = seriesOf(plan).stage(stage)
      series.outcome(outcome)(1)
      series.number(attempt)
      if (durationMs !== undefined) series.duration(durationMs / 1000)
    },
    runEnded: (plan, state) => seriesOf(plan).ended(state)(1)
  }
}
