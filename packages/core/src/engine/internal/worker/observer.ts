/** What a worker tells of its attempts in metrics, logs and spans: ids and codes, and never a message or an input. */
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import type * as Fiber from "effect/Fiber"
import * as FiberRef from "effect/FiberRef"
import * as LogLevel from "effect/LogLevel"
import * as Option from "effect/Option"
import * as Record from "effect/Record"
import * as Runtime from "effect/Runtime"
import * as RuntimeFlags from "effect/RuntimeFlags"
import type * as Tracer from "effect/Tracer"
import type { RunChange } from "../../Change.js"
import type { Ending } from "../../Event.js"
import type { AttemptEntry, AttemptOutcome, Run } from "../../Model.js"
import * as Plan from "../../Plan.js"
import type { Claim } from "../../Store.js"
import { code } from "../draft.js"
import { judge } from "../judge.js"
import { memoize } from "../memoize.js"
import { LogOutcomes } from "../telemetry/references.js"
import { failureNamed, isTracing, parentOf } from "../telemetry/tracing.js"
import { type Counter, makeCounter } from "./activity.js"
import { makeFork } from "./forks.js"
import { makeMeters } from "./meters.js"

export interface Observed<A, E> {
  readonly fiber: Fiber.RuntimeFiber<A, E>
  readonly ended: ((ending: Ending) => void) | undefined
}

export interface Observer<R> {
  /** Starts an attempt, whose logs carry its ids, in a span under its run's start. */
  readonly fork: <A, E>(plan: Plan.Plan, claim: Claim, attempt: Effect.Effect<A, E, R>) => Observed<A, E>
  /** Counts and logs what the change put on the ledger. Called once, when it is known to have committed. */
  readonly committed: (plan: Plan.Plan, change: RunChange) => void
  readonly activity: Counter["take"]
}

type Fields = Record<string, string | number>
type Line = readonly [level: LogLevel.LogLevel, message: string]

const FAULTS: ReadonlyArray<AttemptOutcome> = ["temporary_failure", "discarded", "exhausted", "worker_lost"]

const DEAD_LETTER: Line = [LogLevel.Error, "The run failed, and is a dead letter."]
const FAILED: Line = [LogLevel.Warning, "An attempt failed."]
const REJECTED: Line = [LogLevel.Info, "The run's input was rejected."]
const ENDED: Line = [LogLevel.Debug, "An attempt ended."]

const idsOf = (run: Run, stage: string, job: number, attempt: number, item: number | undefined): Fields => {
  const ids: Fields = { workflow: run.workflow, run: run.id, stage, job, attempt }
  if (item !== undefined) ids.item = item
  // Such as `document`. The engine's own records, as of a unique key, have a colon in their kind and tell nothing.
  if (run.subject && !run.subject.kind.includes(":")) ids[run.subject.kind] = run.subject.id
  return ids
}

/** `stops` is the state in which this attempt left its run, if it ended it. */
const lineOf = ({ outcome }: AttemptEntry, stops: string | undefined): Line => {
  if (stops === "failed") return DEAD_LETTER
  if (stops === "rejected") return REJECTED
  return FAULTS.includes(outcome) ? FAILED : ENDED
}

const logOf = (run: Run, entry: AttemptEntry, [level, message]: Line): Effect.Effect<void> => {
  const { attempt, durationMs, item, job, outcome, reason, retryInMs, stage } = entry
  const facts = Record.filter({ outcome, reason, durationMs, retryInMs }, (value) => value !== undefined)
  return Effect.annotateLogs(Effect.logWithLevel(level, message), {
    ...idsOf(run, stage, job, attempt, item),
    ...facts
  })
}

const endSpan = (span: Tracer.Span, at: bigint, plan: Plan.Plan, { job }: Claim, ending: Ending): void => {
  const verdict = judge(Plan.stageOf(plan, job.stage).retry, { _tag: "AttemptEnded", job, ending, chance: 0 })
  const reason = code(verdict.reason)
  span.attribute("docflow.outcome", verdict.outcome)
  if (reason) span.attribute("docflow.reason", reason)
  span.end(at, FAULTS.includes(verdict.outcome) ? failureNamed(reason ?? verdict.outcome) : Exit.void)
}

const openSpan = ({ queue, run }: Claim, ids: Fields): Effect.Effect<Tracer.Span> => {
  const parent = parentOf(run.options?.trace)
  return Effect.makeSpan(`${run.workflow} ${ids.stage}`, {
    kind: "consumer",
    parent,
    // Whatever span the worker itself runs in would last as long as the process.
    root: parent === undefined,
    attributes: Record.mapKeys({ ...ids, queue }, (name) => `docflow.${name}`),
    captureStackTrace: false
  })
}

export const makeObserver = Effect.fnUntraced(function* <R>(given: Runtime.Runtime<R>): Effect.fn.Return<Observer<R>> {
  // Effect would log each failed attempt as an unhandled error, with its whole text.
  const quiet = Runtime.setFiberRef(given, FiberRef.unhandledErrorLogLevel, Option.none())
  // Attempts have metrics of their own, which cost less than those of their fibers.
  const runtime = Runtime.disableRuntimeFlag(quiet, RuntimeFlags.RuntimeMetrics)
  const meters = makeMeters()
  const counter = makeCounter()
  const clock = yield* Effect.clock
  const tracing = yield* Effect.withFiberRuntime<boolean>((fiber) => Effect.succeed(isTracing(fiber)))
  const least = (yield* LogOutcomes) ? yield* FiberRef.get(FiberRef.currentMinimumLogLevel) : LogLevel.None
  const forks = memoize(({ workflow }: Plan.Plan) =>
    memoize((stage: string) => makeFork(runtime, { workflow, stage, attempt: 1 }))
  )

  return {
    activity: counter.take,
    fork: (plan, claim, attempt) => {
      const { job, run } = claim
      meters.claimed(plan, job)
      const period = counter.period(claim.queue, job.at)
      period.attempts++
      period.delayMs += Math.max(job.at - job.dueAt, 0)
      const ids = idsOf(run, job.stage, job.id, job.attempt, job.item?.number)
      const forkWith = forks(plan)(job.stage)
      if (!tracing) return { fiber: forkWith(ids, attempt), ended: undefined }
      let span: Tracer.Span | undefined
      const traced = Effect.flatMap(openSpan(claim, ids), (opened) => {
        span = opened
        return Effect.withParentSpan(attempt, opened)
      })
      const ended = (ending: Ending): void => span && endSpan(span, clock.unsafeCurrentTimeNanos(), plan, claim, ending)
      return { fiber: forkWith(ids, traced), ended }
    },
    committed: (plan, { ledger, run }) =>
      ledger.forEach((entry, index) => {
        if (entry.event !== "attempt") return meters.runEnded(plan, entry.event)
        meters.attemptEnded(plan, entry)
        const period = counter.period(Plan.stageOf(plan, entry.stage).queue, entry.startedAt + (entry.durationMs ?? 0))
        if (entry.outcome === "succeeded") period.succeeded++
        else if (FAULTS.includes(entry.outcome)) period.failed++
        // The entry for a run's end follows that of the attempt which caused it.
        const line = lineOf(entry, ledger[index + 1]?.event)
        if (line[0].ordinal >= least.ordinal) Runtime.runFork(runtime, logOf(run, entry, line))
      })
  }
})
