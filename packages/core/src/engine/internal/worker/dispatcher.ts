/** The worker's main loop: commits what has ended, claims what there is room for, and starts it. */
import * as Effect from "effect/Effect"
import * as Random from "effect/Random"
import type * as Scope from "effect/Scope"
import type * as Engine from "../../Engine.js"
import type { Ending } from "../../Event.js"
import * as Plan from "../../Plan.js"
import * as Rules from "../../Rules.js"
import type * as Store from "../../Store.js"
import { makeSignal, type Signal } from "../signal.js"
import { type Attempts, LEASE_LAPSED, type Report } from "./attempts.js"
import { type Backlog, type Held, makeBacklog } from "./backlog.js"
import { makeCommit, type Passenger, type Wants } from "./committer.js"
import type { Lease } from "./lease.js"
import type { Observer } from "./observer.js"
import type { Outage } from "./outage.js"
import type { Settings } from "./settings.js"

export const SHUTDOWN: Ending = { _tag: "Interrupted", reason: "worker_shutdown" }
export const RUN_STOPPED: Ending = { _tag: "Interrupted", reason: "run_stopped" }
const NOTHING: Wants = { demands: [], bars: [], alone: false }

export interface Dispatcher {
  readonly loop: Effect.Effect<never, Store.LeaseClosed>
  /** Says that there may be jobs to claim. */
  readonly wake: () => void
  /** Records that these jobs lost their worker. */
  readonly rescue: (orphans: ReadonlyArray<Store.Claim>) => Effect.Effect<void>
  /** Claims no more, and waits until every job that is held has been committed. */
  readonly finish: Effect.Effect<void>
}

export interface Dependencies<R> {
  readonly settings: Settings<R>
  readonly store: Store.Service
  readonly engine: Engine.Service
  readonly outage: Outage
  readonly lease: Lease
  readonly attempts: Attempts<R>
  readonly observer: Observer<R>
}

/** While a job waits to run alone, the worker claims nothing else, and takes that job once its hands are empty. */
const wantsOf = <R>({ attempts, settings }: Dependencies<R>, backlog: Backlog, aloneWaiting: boolean): Wants => ({
  demands: settings.queues.map(({ kinds, limit, queue }) => {
    // Stalled attempts keep their slots, or a worker that keeps losing a fan-out's revision would hoard its items.
    const running = attempts.inQueue(queue) + backlog.stalledIn(queue)
    return aloneWaiting ? { queue, kinds, limit: 0 } : { queue, kinds, limit: Math.max(limit - running, 0), running }
  }),
  bars: settings.bars,
  alone: aloneWaiting && attempts.count() === 0
})

interface Desk {
  /** True while the worker is waiting for something to do. */
  open: boolean
  passenger: Passenger | undefined
}

/** Takes one start at a time from this process's callers, if its first job is due and is one that the worker runs. */
const openDesk = Effect.fnUntraced(function* <R>(
  { engine, settings }: Dependencies<R>,
  signal: Signal
): Effect.fn.Return<Desk, never, Scope.Scope> {
  const desk: Desk = { open: false, passenger: undefined }
  yield* Effect.addFinalizer(() => Effect.sync(() => desk.passenger?.done(undefined)))
  yield* engine.addCourier((change, done) => {
    const job = change.runs[0]?.jobs[0]
    if (!desk.open || !job || job.due || !settings.queues.some(({ kinds }) => kinds.includes(job.kind))) return false
    desk.open = false
    desk.passenger = { change, done }
    signal.raise()
    return true
  })
  return desk
})

export const makeDispatcher = Effect.fnUntraced(function* <R>(
  dependencies: Dependencies<R>
): Effect.fn.Return<Dispatcher, never, Scope.Scope> {
  const { attempts, engine, lease, observer, outage, settings, store } = dependencies
  const backlog = makeBacklog()
  const signal = makeSignal()
  const finished = Effect.unsafeMakeLatch(false)
  const plans = new Map<string, Plan.Plan>()
  const state = { woken: false, finishing: false, aloneWaiting: false, runningAlone: false, chance: 0 }
  const wake = (): void => {
    state.woken = true
    signal.raise()
  }
  const commit = makeCommit({
    store,
    worker: lease.worker,
    backlog,
    outage,
    observer,
    wake,
    scope: yield* Effect.scope
  })

  const report = (held: Held, { job }: Store.Claim, outcome: Report): void => {
    // Steps of the golden ratio from one random draw spread a batch's retries evenly.
    state.chance = (state.chance + 0.618033988749895) % 1
    backlog.add(held, { _tag: "AttemptEnded", job, chance: state.chance, ...outcome })
    signal.raise()
  }

  const holdEach = Effect.fnUntraced(function* (
    claims: ReadonlyArray<Store.Claim>,
    use: (held: Held, claim: Store.Claim) => void
  ): Effect.fn.Return<void> {
    for (const claim of claims) {
      const plan = plans.get(claim.run.plan) ?? (yield* outage.outlast(engine.plan(claim.run.plan)))
      plans.set(plan.id, plan)
      use(backlog.hold(plan, claim.run), claim)
    }
  })

  const start = (held: Held, claim: Store.Claim): void => {
    const { stage } = claim.job
    const done = (outcome: Report): void => report(held, claim, outcome)
    const handler = settings.handlers.get(Plan.kindOf(claim.run.workflow, stage))
    if (handler === undefined) throw new Error(`The store gave this worker a ${stage} job that it did not ask for`)
    if (!Rules.isWanted(held.run, claim.job)) done({ ending: RUN_STOPPED })
    else if (state.finishing) done({ ending: SHUTDOWN })
    else if (!lease.holds()) done({ ending: LEASE_LAPSED })
    else attempts.start(handler, held.plan, claim, done)
  }

  const desk = yield* openDesk(dependencies, signal)

  const loop = Effect.gen(function* () {
    state.chance = yield* Random.next
    while (true) {
      state.runningAlone &&= attempts.count() > 0
      const claiming = !state.finishing && !state.runningAlone && lease.holds()
      if (!desk.passenger && !backlog.hasReady() && !(claiming && state.woken)) {
        if (state.finishing && backlog.isEmpty()) yield* finished.open
        desk.open = claiming && !state.aloneWaiting
        yield* signal.next
        desk.open = false
        continue
      }
      // Slots that stalled attempts keep are free once they commit, and must then be asked for.
      state.woken = settings.queues.some(({ queue }) => backlog.stalledIn(queue) > 0)
      const wants = claiming ? wantsOf(dependencies, backlog, state.aloneWaiting) : NOTHING
      const reply = yield* commit(wants, desk.passenger)
      desk.passenger = undefined
      if (reply === undefined) continue
      if (claiming && reply.aloneWaiting !== state.aloneWaiting) {
        state.woken = true
        state.aloneWaiting = reply.aloneWaiting
      }
      state.runningAlone ||= wants.alone && reply.claims.length > 0
      yield* holdEach(reply.claims, start)
      // Lets handlers that are about to end join the next batch.
      yield* Effect.yieldNow()
    }
  })

  return {
    loop,
    wake,
    rescue: (orphans) => holdEach(orphans, (held, claim) => report(held, claim, { ending: { _tag: "Lost" } })),
    finish: Effect.suspend(() => {
      state.finishing = true
      signal.raise()
      return finished.await
    })
  }
})
