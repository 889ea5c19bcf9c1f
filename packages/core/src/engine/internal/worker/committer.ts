/** Group commit: one call to the store records every attempt that has ended, and claims more work. */
import * as Effect from "effect/Effect"
import * as Either from "effect/Either"
import * as Fiber from "effect/Fiber"
import type * as Scope from "effect/Scope"
import type { Change } from "../../Change.js"
import type { AttemptEnded, Ending } from "../../Event.js"
import * as Rules from "../../Rules.js"
import type * as Store from "../../Store.js"
import { type Backlog, type Held, observe } from "./backlog.js"
import type { Observer } from "./observer.js"
import type { Outage } from "./outage.js"

const MAX_PARK_MS = 10_000
/** A retry that is due sooner than this gets a timer; later ones are left to polling. */
const MAX_TIMER_MS = 10_000

export type Wants = Pick<Store.Exchange, "demands" | "bars" | "alone" | "lane">

/** A caller's start that goes with an otherwise empty call. `done` is as in a `Courier`, and only its first call counts. */
export interface Passenger {
  readonly change: Change
  readonly done: (applied: boolean | undefined) => void
}

/** Commits the next batch, and returns the store's reply, unless the batch has to be sent again. */
export type Commit = (wants: Wants, passenger?: Passenger) => Effect.Effect<Store.Reply | undefined, Store.LeaseClosed>

interface Item {
  readonly held: Held
  readonly events: ReadonlyArray<AttemptEnded>
  readonly decision: Rules.Decision
}

interface Dependencies {
  readonly store: Store.Service
  readonly worker: string
  readonly backlog: Backlog
  readonly outage: Outage
  readonly observer: Pick<Observer<never>, "committed">
  readonly scope: Scope.Scope
  /** Asks for another commit, even an empty one. */
  readonly wake: () => void
}

const itemOf = (held: Held): Item => {
  const events = [...held.ended.values()]
  return { held, events, decision: Rules.decide(held.plan, held.run, ...events) }
}

/** A result that the store keeps refusing becomes a failed attempt, so that it ends in plain sight. */
const withoutResult = (event: AttemptEnded, { message }: Store.StoreError): AttemptEnded => {
  const ending: Ending = { _tag: "Retry", reason: "result_not_stored", message }
  return event.ending._tag === "Success" || event.ending._tag === "FanOut" ? { ...event, ending } : event
}

const later = ({ scope, wake }: Dependencies, ms: number, action?: () => void): Effect.Effect<Fiber.Fiber<unknown>> =>
  Effect.forkIn(
    Effect.map(Effect.sleep(ms), () => {
      action?.()
      wake()
    }),
    scope
  )

/** Halves a batch that the store would not take until the offender is alone, then parks that one for a while. */
const isolate = Effect.fnUntraced(function* (
  dependencies: Dependencies,
  batch: ReadonlyArray<Held>,
  error: Store.StoreError
): Effect.fn.Return<void> {
  const { backlog } = dependencies
  const [offender] = batch
  if (offender === undefined || batch.length > 1) {
    const half = Math.ceil(batch.length / 2)
    backlog.setAside(batch.slice(0, half))
    backlog.setAside(batch.slice(half))
    return
  }
  if (offender.refusals++ === 0) {
    yield* Effect.logWarning(`Run ${offender.run.id} could not be saved, and will be tried again: ${error.message}`)
  } else if (error.reason === "refused") {
    for (const [token, event] of offender.ended) offender.ended.set(token, withoutResult(event, error))
  }
  yield* later(dependencies, Math.min(100 * 2 ** offender.refusals, MAX_PARK_MS), () => backlog.setAside(batch))
})

/** Returns the delays after which the batch's own retries fall due. */
const absorb = ({ backlog, observer }: Dependencies, items: ReadonlyArray<Item>, reply: Store.Reply): Set<number> => {
  const conflicts = new Map(reply.conflicts.map((conflict) => [conflict.index, conflict]))
  const delays = new Set<number>()
  items.forEach(({ decision: [change], events, held }, index) => {
    const conflict = conflicts.get(index)
    if (index >= reply.changes) return backlog.release(held, [])
    if (conflict) {
      // The handler does not run again: what is not fenced is decided afresh on the newer run.
      for (const run of conflict.runs) if (run.id === held.run.id) observe(held, run)
      const fenced = new Set(conflict.fenced)
      // A job can be here twice: lost by another worker, then claimed by this one. Only its oldest token is surely stale.
      const oldestFirst = events.toSorted((a, b) => a.job.attempt - b.job.attempt)
      return backlog.release(
        held,
        oldestFirst.filter(({ job }) => fenced.delete(job.id))
      )
    }
    observe(held, change.run)
    observer.committed(held.plan, change)
    held.refusals = 0
    for (const { again } of change.settlements) if (again && again.delayMs > 0) delays.add(again.delayMs)
    return backlog.release(held, events)
  })
  return delays
}

export const makeCommit = (dependencies: Dependencies): Commit => {
  const { backlog, outage, store, wake, worker } = dependencies
  let calls = 0
  let failures = 0
  let reopening: Fiber.Fiber<unknown> | undefined

  // An empty call with the same number either fetches the lost reply, or uses the number up,
  // so that the first call can no longer be applied however late it arrives.
  const resolve = ({ lane }: Wants, sequence: number): Effect.Effect<Store.Reply, Store.LeaseClosed> =>
    outage.outlast(store.exchange({ worker, lane, sequence, changes: [], demands: [], bars: [], alone: false }))

  return Effect.fnUntraced(function* (wants, passenger) {
    const batch = passenger ? [] : backlog.take()
    const items = batch.map(itemOf)
    const changes = passenger ? [passenger.change] : items.map(({ decision }) => ({ runs: decision }))
    const sequence = ++calls
    const result = yield* Effect.either(store.exchange({ ...wants, worker, sequence, changes }))
    passenger?.done(Either.isRight(result) ? result.right.conflicts.length === 0 : undefined)
    let reply: Store.Reply
    if (Either.isRight(result)) {
      reply = result.right
      failures = 0
      yield* outage.answered
    } else if (result.left._tag === "LeaseClosed") {
      return yield* result.left
    } else if (result.left.reason !== "unavailable" && passenger) {
      wake()
      return undefined
    } else if (result.left.reason !== "unavailable" && batch.length > 0) {
      return yield* Effect.as(isolate(dependencies, batch, result.left), undefined)
    } else {
      yield* outage.pause(result.left, failures++)
      reply = yield* resolve(wants, sequence)
      wake()
    }
    for (const delayMs of absorb(dependencies, items, reply))
      if (delayMs < MAX_TIMER_MS) yield* later(dependencies, delayMs)
    if (reply.reopensInMs !== undefined && reply.reopensInMs < MAX_TIMER_MS) {
      // Each reply knows better than the one before, so one timer is enough.
      if (reopening) yield* Fiber.interruptFork(reopening)
      reopening = yield* later(dependencies, reply.reopensInMs)
    }
    return reply
  })
}
