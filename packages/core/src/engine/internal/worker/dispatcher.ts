/** The worker's main loop: commits what has ended, claims what there is room for, and starts it. */
import * as Effect from "effect/Effect"
import * as Random from "effect/Random"
import type * as Scope from "effect/Scope"
import type * as Engine from "../../Engine.js"
import type { Ending } from "../../Event.js"
import * as Plan from "../../Plan.js"
import * as Rules from "../../Rules.js"
import type * as Store from "../../Store.js"
import { makeSignal, repeat } from "../signal.js"
import { type Attempts, LEASE_LAPSED, type Report } from "./attempts.js"
import { type Backlog, type Held, makeBacklog } from "./backlog.js"
import { makeCommit, type Passenger, type Wants } from "./committer.js"
import { openDesk } from "./desk.js"
import { makeGathering } from "./gathering.js"
import type { Lease } from "./lease.js"
import type { Observer } from "./observer.js"
import type { Outage } from "./outage.js"
import { FloodSize, type Settings } from "./settings.js"

export const SHUTDOWN: Ending = { _tag: "Interrupted", reason: "worker_shutdown" }
export const RUN_STOPPED: Ending = { _tag: "Interrupted", reason: "run_stopped" }

export interface Dispatcher {
  readonly loops: ReadonlyArray<Effect.Effect<never, Store.LeaseClosed>>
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

type Lane = 0 | 1

interface State {
  /** There may be jobs to claim. */
  woken: boolean
  finishing: boolean
  aloneWaiting: boolean
  runningAlone: boolean
  /**
   * The last reply's queues, if jobs are coming so fast that the store should work on one batch while this process works
   * on another. The side lane asks for no others: it gets nothing from a steered queue, and would only tie up its slots.
   */
  flooded: ReadonlySet<string> | undefined
  /** What each lane's call has asked for, until its jobs have started. */
  readonly asking: [Wants | undefined, Wants | undefined]
}

/** While a job waits to run alone, the worker claims nothing else, and takes that job once its hands are empty. */
const wantsOf = <R>({ attempts, settings }: Dependencies<R>, backlog: Backlog, state: State, lane: Lane): Wants => {
  const other = state.asking[1 - lane]
  const demands = settings.queues.map(({ kinds, limit, queue }, index): Store.Demand => {
    if (state.aloneWaiting) return { queue, kinds, limit: 0 }
    // Stalled attempts keep their slots, or a worker that keeps losing a fan-out's revision would hoard its items.
    const running = attempts.inQueue(queue) + backlog.stalledIn(queue) + (other?.demands[index]?.limit ?? 0)
    const share = state.flooded?.has(queue) ? Math.ceil(limit / 2) : lane === 0 ? limit : 0
    return { queue, kinds, limit: Math.max(Math.min(limit - running, share), 0), running }
  })
  return { lane, demands, bars: settings.bars, alone: state.aloneWaiting && attempts.count() === 0 && !other }
}

export const makeDispatcher = Effect.fnUntraced(function* <R>(
  dependencies: Dependencies<R>
): Effect.fn.Return<Dispatcher, never, Scope.Scope> {
  const { attempts, engine, lease, observer, outage, settings, store } = dependencies
  const backlog = makeBacklog()
  const signal = makeSignal()
  const finished = Effect.unsafeMakeLatch(false)
  const plans = new Map<string, Plan.Plan>()
  const state: State = {
    woken: false,
    finishing: false,
    aloneWaiting: false,
    runningAlone: false,
    flooded: undefined,
    asking: [undefined, undefined]
  }
  const flood = makeSignal()
  const floodSize = yield* FloodSize
  let chance = yield* Random.next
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

  const report = (held: Held, { job }: Store.Claim, { durationMs, ending, notes }: Report): void => {
    // Steps of the golden ratio from one random draw spread a batch's retries evenly.
    chance = (chance + 0.618033988749895) % 1
    backlog.add(held, { _tag: "AttemptEnded", job, chance, ending, durationMs, notes })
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

  const desk = yield* openDesk(engine, settings, signal)

  const gathering = makeGathering(settings, attempts, signal)

  const isClaiming = (): boolean => !state.finishing && !state.runningAlone && lease.holds()

  const turn = Effect.fnUntraced(function* (
    lane: Lane,
    passenger?: Passenger
  ): Effect.fn.Return<void, Store.LeaseClosed> {
    const claiming = isClaiming()
    const wants = claiming ? wantsOf(dependencies, backlog, state, lane) : { lane, demands: [], bars: [], alone: false }
    // Slots that stalled attempts keep, or that were left to the other lane, must be asked for later.
    state.woken = state.flooded !== undefined || settings.queues.some(({ queue }) => backlog.stalledIn(queue) > 0)
    state.asking[lane] = wants
    const { aloneWaiting = state.aloneWaiting, claims = [] } = (yield* commit(wants, passenger)) ?? {}
    gathering.claimed(wants.demands, claims)
    if (claiming && aloneWaiting !== state.aloneWaiting) {
      state.woken = true
      state.aloneWaiting = aloneWaiting
    }
    state.runningAlone ||= wants.alone && claims.length > 0
    const flooded = claims.length >= floodSize ? new Set<string>() : undefined
    yield* holdEach(claims, (held, claim) => {
      flooded?.add(Plan.stageOf(held.plan, claim.job.stage).queue)
      start(held, claim)
    })
    state.flooded = flooded
    state.asking[lane] = undefined
    if (state.flooded) flood.raise()
    if (lane === 1) wake()
    // Lets handlers that are about to end join the next batch.
    yield* Effect.yieldNow()
  })

  const mainLane = Effect.suspend(() => {
    state.runningAlone &&= attempts.count() > 0
    const { passenger } = desk
    desk.open = false
    if (passenger || backlog.hasReady() || (state.woken && isClaiming())) {
      return Effect.map(passenger ? turn(0, passenger) : Effect.zipRight(gathering.wait, turn(0)), () => {
        desk.passenger = undefined
      })
    }
    if (state.finishing && backlog.isEmpty() && !state.asking[1]) finished.unsafeOpen()
    desk.open = isClaiming() && !state.aloneWaiting
    return signal.next
  })
  const sideLane = Effect.suspend(() => (state.flooded && !state.aloneWaiting && isClaiming() ? turn(1) : flood.next))

  return {
    loops: [repeat(mainLane), repeat(sideLane)],
    wake,
    rescue: (orphans) => holdEach(orphans, (held, claim) => report(held, claim, { ending: { _tag: "Lost" } })),
    finish: Effect.suspend(() => {
      state.finishing = true
      signal.raise()
      return finished.await
    })
  }
})
