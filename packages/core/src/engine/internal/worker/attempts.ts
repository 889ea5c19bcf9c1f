/** The handlers that a worker is running, and the one timer that holds all their deadlines. */
import * as Effect from "effect/Effect"
import type * as Fiber from "effect/Fiber"
import * as FiberId from "effect/FiberId"
import type * as Engine from "../../Engine.js"
import type { AttemptEnded, Ending } from "../../Event.js"
import type { Progress } from "../../Model.js"
import * as Plan from "../../Plan.js"
import type { Claim } from "../../Store.js"
import type { Handler } from "../../Workflow.js"
import { makeSignal } from "../signal.js"
import { classify } from "./classify.js"
import { execute, type Reported } from "./execute.js"
import type { Lease } from "./lease.js"
import type { Observer } from "./observer.js"

export type Report = Pick<AttemptEnded, "ending" | "durationMs" | "notes">

export const LEASE_LAPSED: Ending = { _tag: "Interrupted", reason: "lease_lapsed" }
const PAST_DEADLINE: Ending = { _tag: "Retry", reason: "deadline_exceeded" }
/** Timers overflow at about 25 days. */
const MAX_SLEEP_MS = 3_600_000

interface Running {
  readonly job: number
  readonly deadline: number
  readonly fiber: Fiber.RuntimeFiber<unknown, unknown>
  readonly reported: Reported
  interruption?: Ending
}

export interface Attempts<R> {
  /** `done` is called only once the handler and its finalizers have ended, so no attempt overlaps its retry. */
  readonly start: (handler: Handler<R>, plan: Plan.Plan, claim: Claim, done: (report: Report) => void) => void
  readonly inQueue: (queue: string) => number
  readonly count: () => number
  /** What running handlers last reported, by job id. */
  readonly progress: () => Record<number, Progress>
  /** Interrupts the attempts of these jobs, or all. */
  readonly interrupt: (why: Ending, jobs?: ReadonlyArray<number>) => void
  /** Waits until nothing is running. */
  readonly drained: Effect.Effect<void>
  /** Interrupts attempts at their deadlines, and all of them when the lease lapses. */
  readonly watch: Effect.Effect<never>
}

export const makeAttempts = <R>(
  observer: Observer<R>,
  engine: Engine.Service,
  lease: Lease,
  now: () => number
): Attempts<R> => {
  const running = new Set<Running>()
  const byQueue = new Map<string, number>()
  const empty = Effect.unsafeMakeLatch(true)
  const rearm = makeSignal()
  let alarmAt = Number.POSITIVE_INFINITY

  const count = (queue: string, by: number): void => void byQueue.set(queue, (byQueue.get(queue) ?? 0) + by)
  const interrupt = (attempt: Running, why: Ending): void => {
    if (attempt.interruption) return
    attempt.interruption = why
    attempt.fiber.unsafeInterruptAsFork(FiberId.none)
  }

  const check = (): Effect.Effect<void> => {
    const time = now()
    alarmAt = Number.POSITIVE_INFINITY
    for (const attempt of running) {
      // The lease comes first: a process that was frozen has passed both, through no fault of the job's.
      if (!lease.holds()) interrupt(attempt, LEASE_LAPSED)
      else if (attempt.deadline <= time) interrupt(attempt, PAST_DEADLINE)
      else if (!attempt.interruption) alarmAt = Math.min(alarmAt, attempt.deadline, lease.until())
    }
    return rearm.nextWithin(Math.min(alarmAt - time, MAX_SLEEP_MS))
  }

  return {
    start: (handler, plan, claim, done) => {
      const { deadlineMs } = Plan.stageOf(plan, claim.job.stage).retry
      const startedAt = now()
      const reported: Reported = {}
      const { ended, fiber } = observer.fork(plan, claim, execute(engine, handler, claim, reported))
      const attempt: Running = { job: claim.job.id, deadline: startedAt + deadlineMs, fiber, reported }
      running.add(attempt)
      count(claim.queue, 1)
      empty.unsafeClose()
      fiber.addObserver((exit) => {
        running.delete(attempt)
        count(claim.queue, -1)
        const durationMs = Math.round(now() - startedAt)
        const ending = classify(exit, attempt.interruption)
        ended?.(ending)
        done({ ending, durationMs, notes: reported.notes })
        if (running.size === 0) empty.unsafeOpen()
      })
      const due = Math.min(attempt.deadline, lease.until())
      if (running.has(attempt) && due < alarmAt) {
        alarmAt = due
        rearm.raise()
      }
    },
    inQueue: (queue) => byQueue.get(queue) ?? 0,
    count: () => running.size,
    progress: () =>
      Object.fromEntries(
        [...running].flatMap(({ job, reported }) => (reported.progress ? [[job, reported.progress]] : []))
      ),
    interrupt: (why, jobs) => {
      const wanted = jobs && new Set(jobs)
      for (const attempt of running) if (wanted?.has(attempt.job) ?? true) interrupt(attempt, why)
    },
    drained: empty.await,
    watch: Effect.forever(Effect.suspend(check))
  }
}
