/**
 * One life of one process. It is the Scheduler and the Clock of all its fibers, which is what lets it die with no
 * finalizer run, or freeze with its timers held. TestClock can do neither, and waits on real timers.
 */
import type { Change } from "docflow"
import * as Clock from "effect/Clock"
import * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import type * as Fiber from "effect/Fiber"
import { globalValue } from "effect/GlobalValue"
import type * as Scheduler from "effect/Scheduler"
import { LEASE_MS, type ProcessSpec } from "../history.js"
import type { Timeline } from "./timeline.js"

export const EPOCH_MS = Date.UTC(2030, 0, 1)

/** `Effect.never` would leave a real timer behind. */
export const forever = Effect.async<never>(() => {})

export const makeClock = (
  wallMs: () => number,
  monotonicMs: () => number,
  sleep: Clock.Clock["sleep"]
): Clock.Clock => {
  const nanos = () => BigInt(monotonicMs()) * 1_000_000n
  return {
    [Clock.ClockTypeId]: Clock.ClockTypeId,
    unsafeCurrentTimeMillis: wallMs,
    unsafeCurrentTimeNanos: nanos,
    currentTimeMillis: Effect.sync(wallMs),
    currentTimeNanos: Effect.sync(nanos),
    sleep
  }
}

export class Host implements Scheduler.Scheduler {
  dead = false
  frozen = false
  /** Whether it has ever asked for a lease. */
  hasWorked = false
  readonly bornAt: number
  thawedAt = 0
  /** Time spent in freezes that were longer than a lease. */
  absentMs = 0
  /** When the last fault aimed at this process ends, if there has been one. */
  troubledUntil: number | undefined
  cutOffUntil = 0
  wallOffsetMs = 0
  readonly listeners = new Set<(hint: Change.Hint, worker?: string) => void>()
  readonly clock: Clock.Clock
  private suspendedMs = 0
  private held: Array<() => void> = []

  constructor(
    /** Such as `worker1.2`, the second life of `worker1`. */
    readonly name: string,
    readonly spec: ProcessSpec,
    private readonly timeline: Timeline,
    private readonly timeSlice: number
  ) {
    this.bornAt = timeline.now
    const wallMs = () => EPOCH_MS + timeline.now + this.wallOffsetMs
    this.clock = makeClock(wallMs, this.monotonicMs, (duration) => this.sleep(Duration.toMillis(duration)))
  }

  readonly monotonicMs = () => this.timeline.now - this.suspendedMs

  shouldYield(fiber: Fiber.RuntimeFiber<unknown, unknown>) {
    return fiber.currentOpCount > this.timeSlice ? 0 : false
  }

  scheduleTask(task: () => void) {
    this.timeline.soon(() => this.run(task))
  }

  /** Runs `task` now, when the process thaws, or never if it is dead. */
  run(task: () => void) {
    if (this.dead) return
    if (this.frozen) this.held.push(task)
    else task()
  }

  after(ms: number, task: () => void) {
    return this.timeline.after(ms, () => this.run(task))
  }

  /** While a machine is suspended its monotonic clock stands still too. */
  freeze(ms: number, suspended: boolean) {
    this.frozen = true
    this.timeline.after(ms, () => {
      this.frozen = false
      this.thawedAt = this.timeline.now
      if (suspended) this.suspendedMs += ms
      if (ms > LEASE_MS) this.absentMs += ms
      for (const task of this.held.splice(0)) this.after(0, task)
    })
  }

  private sleep(ms: number) {
    if (!Number.isFinite(ms)) return forever
    return Effect.async<void>((resume) => {
      const due = this.monotonicMs() + Math.max(1, Math.ceil(ms))
      const ring = () => {
        if (this.monotonicMs() >= due) resume(Effect.void)
        else cancel = this.after(due - this.monotonicMs(), ring)
      }
      let cancel = this.after(due - this.monotonicMs(), ring)
      return Effect.sync(() => cancel())
    })
  }
}

/** Effect keeps every root fiber until it ends, and those of a dead process never do. */
export const forgetFibers = () => {
  const { roots } = globalValue<{ roots: Set<Fiber.RuntimeFiber<unknown, unknown>> }>(
    Symbol.for("effect/FiberScope/Global"),
    () => {
      throw new Error("Effect no longer keeps its root fibers where the simulator looks for them")
    }
  )
  for (const fiber of roots) if (fiber.currentScheduler instanceof Host) roots.delete(fiber)
}
