/** The Store port over the schema's functions: one statement for each call, so no lock outlives a round trip. */
import { Change, Store } from "docflow"
import * as Effect from "effect/Effect"
import { type Pool, transactionOf } from "./connections.js"
import { makeTracker, type Tracker } from "./floors.js"
import { type Hints, payloadOf } from "./hints.js"
import * as Replies from "./replies.js"
import { listsOf, markFitting, pack } from "./requests.js"

export interface Dependencies {
  /** The schema's quoted name. */
  readonly s: string
  readonly channel: string
  readonly pool: Pool
  /** Apart from the rest, so that no amount of other work can delay a renewal. */
  readonly leasePool: Pool
  readonly hints: Hints
  readonly now: () => number | null
  /** Starts work that ends with the store. */
  readonly fork: (work: Effect.Effect<unknown>) => void
}

const inTransaction: Effect.Effect<boolean> = Effect.withFiberRuntime((fiber) =>
  Effect.succeed(transactionOf(fiber) !== undefined)
)

const whileOpen = <A>(
  call: Effect.Effect<Array<unknown>, Store.StoreError>,
  decode: (json: unknown) => A
): Effect.Effect<A, Store.StoreError | Store.LeaseClosed> =>
  Effect.flatMap(call, ([json]) => (json === null ? new Store.LeaseClosed() : Effect.succeed(decode(json))))

const makeExchange = ({ channel, hints, now, pool, s }: Dependencies, tracker: Tracker): Store.Service["exchange"] => {
  const text = `select ${s}.exchange($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14)`
  return (request) =>
    Effect.suspend(() => {
      const { alone, bars, changes, demands, lane = 0, sequence, worker } = request
      const lists = listsOf(changes)
      const marked = markFitting(lists, request)
      const takesAll = lists.jobs.every(({ fits }) => fits)
      const news = Change.hintsOf(changes, takesAll)
      const added = lists.jobs.length
      const barred =
        bars.length > 0 ? JSON.stringify(bars.map(({ kind, record }) => ({ barred: kind, ...record }))) : null
      const wants = [JSON.stringify(demands), barred, alone, marked, tracker.floorsOf(worker)]
      const packed = pack(lists)
      const send = (payload: string | null): Effect.Effect<Array<unknown>, Store.StoreError> =>
        pool.query(text, [...packed, now(), channel, payload, worker, lane, sequence, changes.length, ...wants])
      return whileOpen(hints.around(news, send, worker), (json) => {
        const { reply, successors } = Replies.reply(json, changes, worker)
        if (takesAll && successors < added) hints.give("queued", worker)
        tracker.claimed(request, reply)
        return reply
      })
    })
}

const makeCommit = ({ channel, hints, now, pool, s }: Dependencies): Store.Service["commit"] => {
  const text = `select to_json(${s}.commit_changes($1, $2, $3, $4, $5, $6))::text`
  return (changes) =>
    Effect.flatMap(inTransaction, (joins) => {
      const news = Change.hintsOf(changes)
      const send = (payload: string | null): Effect.Effect<Array<unknown>, Store.StoreError> =>
        pool.query(text, [...pack(listsOf(changes)), now(), channel, payload, !joins])
      return Effect.map(joins ? send(payloadOf(news)) : hints.around(news, send), ([json]) => {
        const conflicts = new Set(Replies.numbers(json))
        return changes.map((_, index) => !conflicts.has(index))
      })
    })
}

export const makeStore = (dependencies: Dependencies): Store.Service => {
  const { hints, leasePool, now, pool, s, fork } = dependencies
  /** Calls one of the schema's functions that take the time last. */
  const call = (
    via: Pool,
    name: string,
    ...params: ReadonlyArray<unknown>
  ): Effect.Effect<Array<unknown>, Store.StoreError> => {
    const places = [...params, null].map((_, index) => `$${index + 1}`)
    return Effect.suspend(() => via.query(`select ${s}.${name}(${places})::text`, [...params, now()]))
  }
  const look = (demands: Store.Exchange["demands"]): Effect.Effect<Replies.Floors, Store.StoreError> =>
    Effect.map(call(pool, "floors", JSON.stringify(demands)), ([json]) => Replies.floors(json))
  const tracker = makeTracker(look, fork)

  return {
    inTransaction,
    commit: makeCommit(dependencies),
    nextNumber: Effect.map(pool.query(`select nextval('${s}.numbers')::text`, []), ([json]) => Replies.number(json)),
    exchange: makeExchange(dependencies, tracker),
    openLease: (worker, durationMs, offer = { queues: [], bars: [] }) =>
      call(leasePool, "open_lease", worker, durationMs, JSON.stringify(offer)),
    renewLease: (worker, progress = {}, activity = []) =>
      whileOpen(
        call(leasePool, "renew_lease", worker, JSON.stringify(progress), JSON.stringify(activity)),
        Replies.renewal
      ),
    closeLease: (worker) =>
      Effect.tap(leasePool.query(`select ${s}.close_leases($1)::text`, [[worker]]), () => tracker.forget(worker)),
    rescue: ({ afterJob, limit }) =>
      Effect.map(call(leasePool, "rescue", afterJob, limit), ([json]) => Replies.claims(json)),
    prune: (limit, only) =>
      Effect.map(call(pool, "prune", limit, only ?? null, Store.ACTIVITY_KEPT_MS), ([json]) => Replies.number(json)),
    publish: (limit) =>
      Effect.map(pool.query(`select ${s}.publish($1)::text`, [limit]), ([json]) => Replies.published(json)),
    subscribe: hints.subscribe
  }
}
