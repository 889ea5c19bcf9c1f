/** The Reader port as SQL. */
import type { Reader, Store } from "docflow"
import * as Arr from "effect/Array"
import * as Effect from "effect/Effect"
import { resultsOf } from "../migrations/001/views.js"
import type { Pool } from "./connections.js"
import { matchingRuns, recordConditions, runConditions, type Statement, statement, tallied } from "./filters.js"
import { sharingLookups } from "./lookups.js"
import * as Replies from "./replies.js"

const views = (s: string, runs: string): string => `
  select json_build_array(
    ${s}.run_json(r)::json, ${s}.epoch_ms(r.created_at), ${s}.epoch_ms(r.updated_at),
    (select ${s}.record_json(d) from ${s}.records d where d.kind = r.subject_kind and d.id = r.subject_id),
    array(
      select json_build_array(${s}.job_json(j)::json, (select progress->j.id::text from ${s}.leases where id = j.worker))
      from ${s}.jobs j where j.run = r.id and j.item = 0 order by j.id),
    ${resultsOf(s, "r.id")})::text
  from (${runs}) r`

const tally = (s: string, runs: string): string => `
  select (coalesce(cause::jsonb, '{}') || jsonb_build_object(
    'workflow', workflow, 'state', state,
    'count', count(*), 'oldest', ${s}.epoch_ms(min(updated_at)), 'newest', ${s}.epoch_ms(max(updated_at))))::text
  from ${runs} r group by workflow, state, cause`

const ledger = (s: string, runs: string): string => `
  select json_build_array(run, at, entries)::text from (
    select run, commit, ${s}.epoch_ms(at) as at, step, entries from ${s}.ledger where run = any(${runs})
    union all
    select id, (own->>0)::bigint, (own->>1)::bigint, (own->>2)::int, own->3
    from ${s}.runs, json_array_elements(('[' || ledger || ']')::json) own where id = any(${runs})) l
  order by commit, step`

const workers = (s: string, moment: string): string => `
  select json_build_object(
    'id', id, 'startedAt', ${s}.epoch_ms(started_at), 'seenAt', ${s}.epoch_ms(expires_at - duration),
    'running', (select count(*) from ${s}.jobs where worker = l.id), 'queues', offer->'queues', 'bars', offer->'bars')::text
  from ${s}.leases l where expires_at >= ${moment} order by id`

const activity = (s: string, since: string, stepMs: string): string => `
  select json_build_object(
    'at', step * ${stepMs}, 'queue', queue, 'attempts', sum(attempts), 'succeeded', sum(succeeded), 'failed', sum(failed),
    'delayMs', sum(delay_ms))::text
  from (
    select *, ${s}.epoch_ms(at) / ${stepMs} as step from ${s}.activity
    where at >= (select ${since})) periods
  group by step, queue order by step, queue`

/**
 * A transaction that has written holds back vacuum in every database; one that has only read, in its own.
 * The last line locks nothing, but fails where a write would, as on a standby.
 */
const health = (s: string, hints: string): string => `
  select json_strip_nulls(json_build_object('hints', ${hints}::text, 'oldestTransaction', (
    select json_build_object(
      'pid', pid, 'application', application_name, 'ageMs', round(date_part('epoch', clock_timestamp() - xact_start) * 1000))
    from pg_stat_activity
    where pid <> pg_backend_pid() and backend_type = 'client backend' and xact_start is not null
      and (backend_xid is not null or backend_xmin is not null and datname = current_database())
    order by xact_start limit 1)))::text
  where not exists(select from ${s}.published where false for key share)`

export const makeReader = (
  s: string,
  { query }: Pool,
  now: () => number | null,
  hints: () => Reader.Health["hints"]
): Reader.Service => {
  /** The statement is built when it is run, so that it has the time of then. */
  const select = <A>(
    decode: (json: unknown) => A,
    build: (sql: Statement) => string
  ): Effect.Effect<Array<A>, Store.StoreError> =>
    Effect.suspend(() => {
      const sql = statement()
      return Effect.map(query(build(sql), sql.params), (rows) => rows.map(decode))
    })
  const clock = ({ bind }: Statement): string => `${s}.clock(${bind(now())})`
  const one = <A>(rows: Effect.Effect<Array<A>, Store.StoreError>): Effect.Effect<A, Store.StoreError> =>
    Effect.map(rows, Arr.unsafeGet(0))

  return sharingLookups({
    now: one(select(Replies.number, (sql) => `select ${s}.epoch_ms(${clock(sql)})::text`)),
    queues: select(Replies.queueLoad, ({ bind }) => `select ${s}.queue_loads(${bind(now())})`),
    workers: select(Replies.worker, (sql) => workers(s, clock(sql))),
    health: one(select(Replies.health, ({ bind }) => health(s, bind(hints())))),
    activity: ({ sinceMs, stepMs }) =>
      select(Replies.activity, (sql) =>
        activity(s, `${clock(sql)} - ${sql.bind(sinceMs)} * interval '1 ms'`, `${sql.bind(stepMs)}::bigint`)
      ),
    items: (run, stage) =>
      query(`select output::text from ${s}.results where run = $1 and item > 0 and stage = $2 order by item`, [
        run,
        stage
      ]),
    runs: (filter) => select(Replies.runView, (sql) => views(s, matchingRuns(s, filter, now(), sql))),
    tally: (filter) => select(Replies.tally, (sql) => tally(s, tallied(s, filter, now(), sql))),
    records: (filter) =>
      select(Replies.record, (sql) => {
        // With keys, the plain order would tempt the planner to walk the whole kind by id.
        const order = `${filter.key || filter.keys ? "id || ''" : "id"} ${filter.newestFirst ? "desc" : "asc"}`
        return `
          select ${s}.record_json(d)::text from ${s}.records d where ${recordConditions(filter, sql)}
          order by ${order} limit ${sql.bind(filter.limit ?? null)}`
      }),
    ledger: (runs) =>
      Effect.map(
        select(Replies.ledgerRows, ({ bind }) => ledger(s, bind(runs))),
        Arr.flatten
      ),
    outbox: ({ after, upTo, ...filter }) =>
      select(
        Replies.outboxEvent,
        (sql) => `
          select json_build_array(l.position, ${s}.epoch_ms(l.at), l.entries->-1, ${s}.run_json(r)::json)::text
          from ${s}.ledger l, lateral (select * from ${s}.runs where id = l.run offset 0) r
          where l.position > ${sql.bind(after)} and l.position <= ${sql.bind(upTo)} and ${runConditions(s, filter, now(), sql)}
          order by l.position`
      )
  })
}
