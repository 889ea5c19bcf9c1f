/** Runs a worker, and moves time whenever nothing else can happen. */
import { type Cron, type InvalidInput, type Model, Store } from "docflow"
import * as Cause from "effect/Cause"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Fiber from "effect/Fiber"
import * as Option from "effect/Option"
import * as Schema from "effect/Schema"
import type * as Scope from "effect/Scope"
import * as ScopedRef from "effect/ScopedRef"
import { describeLeftovers } from "./leftovers.js"
import { type Process, spawn } from "./process.js"
import type * as Rig from "./rig.js"
import { firstAfter, inRealTime } from "./time.js"

/** A wait of unknown cause may be for I/O, so it holds the clock for this long in real time. */
const UNKNOWN_WAIT_MS = 1000
/** Beyond a lease period, the longest that a worker backs off after the store has failed it. */
const BACK_OFF_MS = 10_000
/** How soon a worker that could not start is started again. */
const RESTART_MS = 1000

/** The drain could not finish. The message says what is left. */
export class DrainError extends Schema.TaggedError<DrainError>()("DrainError", {
  /** `unservable`: jobs are due that the worker will never claim. `timeout`: the real time ran out. */
  reason: Schema.Literal("unservable", "timeout"),
  message: Schema.String
}) {}

/** What `drain` gives. */
export interface Drained {
  /** How many attempts had each outcome. One that none had is absent. */
  readonly attempts: Partial<Record<Model.AttemptOutcome, number>>
  /** How many runs ended in each state. */
  readonly runs: Partial<Record<Exclude<Model.RunState, "active">, number>>
  /** How far the clock moved. */
  readonly elapsedMs: number
  /** Jobs that are still queued. Always 0 without a limit. */
  readonly left: number
}

export interface Settings {
  readonly cron: ReadonlyArray<Cron.Schedule>
  readonly withinMs: number
  readonly timeoutMs: number
  readonly leaseMs: number
}

export type Work = Effect.Effect<never, InvalidInput | Store.StoreError>
type Load = Record<"due" | "scheduled" | "running" | "all", number>

const turn = Effect.async<void>((resume) => void setImmediate(() => resume(Effect.void)))
const pause = inRealTime(Effect.sleep(1))

const loadOf = ({ reader }: Rig.Service): Effect.Effect<Load> =>
  Effect.map(Effect.orDie(reader.queues), (queues) => {
    const sum = (field: "due" | "scheduled" | "running"): number =>
      queues.reduce((total, queue) => total + queue[field], 0)
    const [due, scheduled, running] = [sum("due"), sum("scheduled"), sum("running")]
    return { due, scheduled, running, all: due + scheduled + running }
  })

/** Waits until the process can do nothing more at this instant, as far as can be told. */
const settle = Effect.fnUntraced(function* (process: Process<unknown>): Effect.fn.Return<void> {
  while (true) {
    yield* turn
    if (process.runnable()) continue
    const { outside, unknownForMs = UNKNOWN_WAIT_MS } = process.waits()
    if (process.killed() || (!outside && unknownForMs >= UNKNOWN_WAIT_MS)) return
    yield* pause
  }
})

const stop = (process: Process<unknown>): Effect.Effect<void> =>
  Effect.zipRight(Fiber.interruptFork(process.fiber), settle(process))

/** When a handler next wakes, or a job can next be claimed. */
const nextEvent = ({ observer, time }: Rig.Service, process: Process<unknown>, { due, scheduled }: Load): number =>
  firstAfter(time.now(), [
    ...[...time.sleepers].filter(({ fiber }) => process.isHandler(fiber)).map(({ at }) => at),
    ...(scheduled > 0 ? [observer.nextDue()] : []),
    ...(due > 0 ? [observer.nextReopening()] : [])
  ])

const explain = (rig: Rig.Service, reason: DrainError["reason"], advice: string): Effect.Effect<never, DrainError> =>
  Effect.flatMap(
    Effect.orDie(describeLeftovers(rig.reader)),
    (leftovers) => new DrainError({ reason, message: `${advice}\n${leftovers}` })
  )

const UNSERVABLE =
  "The drain cannot finish: the jobs that are left are in a paused queue, or are not this worker's to claim. " +
  "Resume the queue, pass their workflows (or `documents: true`), or limit the drain with `within`."

const run = Effect.fnUntraced(function* (
  rig: Rig.Service,
  work: Work,
  { cron, leaseMs, withinMs }: Settings
): Effect.fn.Return<void, DrainError | InvalidInput, Scope.Scope> {
  const { observer, time } = rig
  const limit = time.now() + withinMs
  const current = yield* ScopedRef.fromAcquire(spawn(work, time))
  const restart = ScopedRef.set(current, spawn(work, time))
  yield* Effect.addFinalizer(() =>
    Effect.flatMap(ScopedRef.get(current), ({ fiber }) => Effect.zipRight(Fiber.interruptFork(fiber), turn))
  )

  while (true) {
    const process = yield* ScopedRef.get(current)
    yield* settle(process)
    if (process.killed()) {
      yield* restart
      continue
    }
    const exit = process.fiber.unsafePoll()
    if (exit && Exit.isFailure(exit) && !Option.exists(Cause.failureOption(exit.cause), Schema.is(Store.StoreError))) {
      return yield* Effect.failCause(exit.cause as Cause.Cause<InvalidInput>)
    }
    const load = yield* loadOf(rig)
    const now = time.now()
    const own = nextEvent(rig, process, load)
    const event = Math.min(own, firstAfter(now, yield* time.otherSleeps))
    if (process.waits().unknownForMs !== undefined && event === Number.POSITIVE_INFINITY) {
      yield* pause
      continue
    }
    const slot = Math.min(...cron.map(({ next }) => next(new Date(now)).getTime()))
    const slotIsWanted = Number.isFinite(limit) && slot <= limit
    if ((load.all === 0 && !slotIsWanted) || now >= limit) return yield* stop(process)

    const target = Math.min(event, slot, limit)
    if (exit) {
      yield* Effect.zipRight(time.move(Math.min(now + RESTART_MS, target), false), restart)
    } else if (load.running > 0 || now <= rig.lastStoreFault() + leaseMs + BACK_OFF_MS) {
      // Leases, deadlines and back-offs are in play, so the worker gets each of its timers on time.
      const upkeep = firstAfter(
        now,
        Array.from(time.sleepers, ({ at }) => at)
      )
      yield* time.move(Math.min(upkeep, target), upkeep < target)
      if (target <= upkeep) observer.poke()
    } else if (Math.min(own, limit) === Number.POSITIVE_INFINITY) {
      return yield* explain(rig, "unservable", UNSERVABLE)
    } else {
      // An idle worker is stopped for the jump, which then costs no heartbeats and lapses no lease.
      yield* Effect.all([stop(process), time.move(target, false), restart])
    }
  }
})

const tally = (entries: ReadonlyArray<Model.LedgerEntry>): Pick<Drained, "attempts" | "runs"> => {
  const attempts: Drained["attempts"] = {}
  const runs: Drained["runs"] = {}
  for (const entry of entries) {
    const { event } = entry
    if (event === "attempt") attempts[entry.outcome] = (attempts[entry.outcome] ?? 0) + 1
    if (event === "completed" || event === "rejected" || event === "failed" || event === "cancelled") {
      runs[event] = (runs[event] ?? 0) + 1
    }
  }
  return { attempts, runs }
}

export const drain = Effect.fnUntraced(function* (
  rig: Rig.Service,
  work: Work,
  settings: Settings
): Effect.fn.Return<Drained, DrainError | InvalidInput, Scope.Scope> {
  yield* rig.time.takeOver
  const entries = yield* rig.observer.ledger
  const startedAt = rig.time.now()
  const advice =
    `The drain did not finish in ${settings.timeoutMs} ms of real time. A handler may be waiting for something that ` +
    "never comes, or the work may have no end: limit it with `within`, or raise `timeout`."
  yield* Effect.raceFirst(
    Effect.scoped(run(rig, work, settings)),
    Effect.zipRight(inRealTime(Effect.sleep(settings.timeoutMs)), explain(rig, "timeout", advice))
  )
  return { ...tally(entries), elapsedMs: rig.time.now() - startedAt, left: (yield* loadOf(rig)).all }
}, Effect.scoped)
