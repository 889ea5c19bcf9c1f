/** The Store port over the schema's functions: one statement for each call, so no lock outlives a round trip. */
import { TransactionConnection } from "@effect/sql/SqlClient"
import { Change, Store } from "docflow"
import * as Effect from "effect/Effect"
import * as Option from "effect/Option"
import type { Pool } from "./connections.js"
import type { Hints } from "./hints.js"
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
}

const whileOpen = <A>(
  call: Effect.Effect<Array<unknown>, Store.StoreError>,
  decode: (json: unknown) => A
): Effect.Effect<A, Store.StoreError | Store.LeaseClosed> =>
  Effect.flatMap(call, ([json]) => (json === null ? new Store.LeaseClosed() : Effect.succeed(decode(json))))

export const makeStore = ({ channel, hints, leasePool, now, pool, s }: Dependencies): Store.Service => {
  const inTransaction = Effect.map(Effect.serviceOption(TransactionConnection), Option.isSome)

  /** Puts the time and the hints after the first of `params`. */
  const send = (
    text: string,
    changes: ReadonlyArray<Change.Change>,
    [lists, ...params]: ReadonlyArray<unknown>,
    by: { readonly joins: boolean; readonly worker?: string }
  ): Effect.Effect<Array<unknown>, Store.StoreError> => {
    const news = Change.hintsOf(changes)
    const payload = hints.toSend(news, by.joins)
    const call = pool.query(text, [lists, now(), channel, payload ?? null, ...params])
    return by.joins ? call : Effect.tap(call, () => hints.committed(news, payload !== undefined, by.worker))
  }

  return {
    inTransaction,
    commit: (changes) =>
      Effect.flatMap(inTransaction, (joins) => {
        const text = `select to_json(${s}.commit_changes($1, $2, $3, $4, ${!joins}))::text`
        return Effect.map(send(text, changes, [pack(listsOf(changes))], { joins }), ([json]) => {
          const conflicts = new Set(Replies.numbers(json))
          return changes.map((_, index) => !conflicts.has(index))
        })
      }),
    nextNumber: Effect.map(pool.query(`select nextval('${s}.numbers')::text`, []), ([json]) => Replies.number(json)),
    exchange: (exchange) =>
      Effect.suspend(() => {
        const { alone, bars, changes, demands, lane = 0, sequence, worker } = exchange
        const lists = listsOf(changes)
        const marked = markFitting(lists, exchange)
        const barred =
          bars.length > 0 ? JSON.stringify(bars.map(({ kind, record }) => ({ barred: kind, ...record }))) : null
        const params = [
          pack(lists),
          worker,
          lane,
          sequence,
          changes.length,
          JSON.stringify(demands),
          barred,
          alone,
          marked
        ]
        const text = `select ${s}.exchange($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12)::text`
        return whileOpen(send(text, changes, params, { joins: false, worker }), (json) =>
          Replies.reply(json, changes, worker)
        )
      }),
    openLease: (worker, durationMs, offer = { queues: [], bars: [] }) =>
      Effect.suspend(() =>
        leasePool.query(`select ${s}.open_lease($1, $2, $3, $4)::text`, [
          worker,
          durationMs,
          JSON.stringify(offer),
          now()
        ])
      ),
    renewLease: (worker, progress = {}, activity = []) =>
      Effect.suspend(() => {
        const params = [worker, JSON.stringify(progress), JSON.stringify(activity), now()]
        return whileOpen(leasePool.query(`select ${s}.renew_lease($1, $2, $3, $4)::text`, params), Replies.renewal)
      }),
    closeLease: (worker) => leasePool.query(`select ${s}.close_leases($1)::text`, [[worker]]),
    rescue: ({ afterJob, limit }) =>
      Effect.suspend(() =>
        Effect.map(leasePool.query(`select ${s}.rescue($1, $2, $3)::text`, [afterJob, limit, now()]), ([json]) =>
          Replies.claims(json)
        )
      ),
    prune: (limit, only) =>
      Effect.suspend(() => {
        const params = [limit, only ?? null, Store.ACTIVITY_KEPT_MS, now()]
        return Effect.map(pool.query(`select ${s}.prune($1, $2, $3, $4)::text`, params), ([json]) =>
          Replies.number(json)
        )
      }),
    publish: (limit) =>
      Effect.map(pool.query(`select ${s}.publish($1)::text`, [limit]), ([json]) => Replies.published(json)),
    subscribe: hints.subscribe
  }
}
