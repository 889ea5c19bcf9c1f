/** The Store port over the schema's functions: one statement for each call, so no lock outlives a round trip. */
import { TransactionConnection } from "@effect/sql/SqlClient"
import { Change, Store } from "docflow"
import * as Effect from "effect/Effect"
import * as Option from "effect/Option"
import type { Pool } from "./connections.js"
import type { Hints } from "./hints.js"
import * as Replies from "./replies.js"
import { rowsOf, successorsFit } from "./requests.js"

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

  const send = (
    text: string,
    changes: ReadonlyArray<Change.Change>,
    joins: boolean,
    more?: { readonly worker: string }
  ): Effect.Effect<Array<unknown>, Store.StoreError> => {
    const news = Change.hintsOf(changes)
    const payload = hints.toSend(news, joins)
    const request = JSON.stringify({ ...rowsOf(changes), ...more, now: now(), channel, hints: payload })
    const call = pool.query(text, [request])
    return joins ? call : Effect.tap(call, () => hints.committed(news, payload !== undefined, more?.worker))
  }

  return {
    inTransaction,
    commit: (changes) =>
      Effect.flatMap(inTransaction, (joins) =>
        // As text, since a caller's driver may encode a jsonb parameter a second time.
        Effect.map(
          send(`select to_json(${s}.commit_changes($1::text::jsonb, ${!joins}))::text`, changes, joins),
          ([json]) => {
            const conflicts = new Set(Replies.numbers(json))
            return changes.map((_, index) => !conflicts.has(index))
          }
        )
      ),
    nextNumber: Effect.map(pool.query(`select nextval('${s}.numbers')::text`, []), ([json]) => Replies.number(json)),
    exchange: (exchange) =>
      Effect.suspend(() => {
        const { bars, changes, ...request } = exchange
        const barRows = bars.length > 0 ? bars.map(({ kind, record }) => ({ barred: kind, ...record })) : undefined
        const more = { ...request, bars: barRows, changes: changes.length, fits: successorsFit(exchange) || undefined }
        return whileOpen(send(`select ${s}.exchange($1)::text`, changes, false, more), (json) =>
          Replies.reply(json, changes, request.worker)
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
