/** The Reader port as SQL. */
import type { Reader, Store } from "docflow"
import * as Arr from "effect/Array"
import * as Effect from "effect/Effect"
import { resultsOf } from "../migrations/001/views.js"
import type { Pool } from "./connections.js"
import { matchingRuns, recordConditions, runConditions, type Statement, statement } from "./filters.js"
import * as Replies from "./replies.js"

const views = (s: string, runs: string): string => `
  select json_build_array(
    ${s}.run_json(r), ${s}.epoch_ms(r.created_at), ${s}.epoch_ms(r.updated_at),
    (select ${s}.record_json(d) from ${s}.records d where d.kind = r.subject_kind and d.id = r.subject_id),
    array(
      select json_build_array(${s}.job_json(j), (select progress->j.id::text from ${s}.leases where id = j.worker))
      from ${s}.jobs j where j.run = r.id and j.item = 0 order by j.id),
    ${resultsOf(s, "r.id")})::text
  from (${runs}) r`

const tally = (s: string, conditions: string): string => `
  select json_strip_nulls(json_build_object(
    'workflow', r.workflow, 'state', r.state, 'stage', e.name, 'outcome', e.outcome, 'reason', coalesce(r.reason, e.reason),
    'count', count(*), 'oldest', ${s}.epoch_ms(min(r.updated_at)), 'newest', ${s}.epoch_ms(max(r.updated_at))))::text
  from ${s}.runs r left join lateral (
    select * from json_to_recordset(r.stages) e(name text, outcome text, reason text)
    where e.reason = coalesce(r.reason, e.reason) limit 1) e on true
  where ${conditions} group by r.workflow, r.state, e.name, e.outcome, coalesce(r.reason, e.reason)`

const workers = (s: string): string => `
  select json_build_object(
    'id', id, 'startedAt', ${s}.epoch_ms(started_at), 'seenAt', ${s}.epoch_ms(expires_at - duration),
    'running', (select count(*) from ${s}.jobs where worker = l.id), 'queues', offer->'queues', 'bars', offer->'bars')::text
  from ${s}.leases l where expires_at >= ${s}.clock($1) order by id`

const activity = (s: string): string => `
  select json_build_object(
    'at', step * $2::bigint, 'queue', queue, 'attempts', sum(attempts), 'succeeded', sum(succeeded), 'failed', sum(failed),
    'delayMs', sum(delay_ms))::text
  from (
    select *, ${s}.epoch_ms(at) / $2::bigint as step from ${s}.activity
    where at >= (select ${s}.clock($3) - $1 * interval '1 ms')) periods
  group by step, queue order by step, queue`

/** A transaction that has written holds back vacuum in every database; one that has only read, in its own. */
const HEALTH = `
  select json_strip_nulls(json_build_object('hints', $1::text, 'oldestTransaction', (
    select json_build_object(
      'pid', pid, 'application', application_name, 'ageMs', round(date_part('epoch', clock_timestamp() - xact_start) * 1000))
    from pg_stat_activity
    where pid <> pg_backend_pid() and backend_type = 'client backend' and xact_start is not null
      and (backend_xid is not null or backend_xmin is not null and datname = current_database())
    order by xact_start limit 1)))::text`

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
  const fixed = <A>(
    decode: (json: unknown) => A,
    text: string,
    params: () => ReadonlyArray<unknown>
  ): Effect.Effect<Array<A>, Store.StoreError> =>
    select(decode, ({ bind }) => {
      params().forEach(bind)
      return text
    })
  const one = <A>(rows: Effect.Effect<Array<A>, Store.StoreError>): Effect.Effect<A, Store.StoreError> =>
    Effect.map(rows, Arr.unsafeGet(0))

  return {
    now: one(fixed(Replies.number, `select ${s}.epoch_ms(${s}.clock($1))::text`, () => [now()])),
    queues: fixed(Replies.queueLoad, `select ${s}.queue_loads($1)`, () => [now()]),
    workers: fixed(Replies.worker, workers(s), () => [now()]),
    health: one(fixed(Replies.health, HEALTH, () => [hints()])),
    activity: ({ sinceMs, stepMs }) => fixed(Replies.activity, activity(s), () => [sinceMs, stepMs, now()]),
    items: (run, stage) =>
      query(`select output::text from ${s}.results where run = $1 and item > 0 and stage = $2 order by item`, [
        run,
        stage
      ]),
    runs: (filter) => select(Replies.runView, (sql) => views(s, matchingRuns(s, filter, now(), sql))),
    tally: (filter) => select(Replies.tally, (sql) => tally(s, runConditions(s, filter, now(), sql))),
    records: (filter) =>
      select(Replies.record, (sql) => {
        // With keys, the plain order would tempt the planner to walk the whole kind by id.
        const order = `${filter.key || filter.keys ? "id || ''" : "id"} ${filter.newestFirst ? "desc" : "asc"}`
        return `
          select ${s}.record_json(d)::text from ${s}.records d where ${recordConditions(filter, sql)}
          order by ${order} limit ${sql.bind(filter.limit ?? null)}`
      }),
    ledger: (runs) =>
      select(
        Replies.ledgerRow,
        ({ bind }) => `
          select json_build_object('run', run, 'at', ${s}.epoch_ms(at), 'entry', entry)::text
          from ${s}.ledger where run = any(${bind(runs)}) order by id`
      ),
    outbox: ({ after, upTo, ...filter }) =>
      select(
        Replies.outboxEvent,
        (sql) => `
          select json_build_array(l.position, ${s}.epoch_ms(l.at), l.entry, ${s}.run_json(r))::text
          from ${s}.ledger l, lateral (select * from ${s}.runs where id = l.run offset 0) r
          where l.position > ${sql.bind(after)} and l.position <= ${sql.bind(upTo)} and ${runConditions(s, filter, now(), sql)}
          order by l.position`
      )
  }
}
