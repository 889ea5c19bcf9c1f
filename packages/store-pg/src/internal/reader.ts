/** The Reader's filters as SQL. Every value is a parameter. */
import type { Reader } from "docflow"
import * as Effect from "effect/Effect"
import type { Pool } from "./connections.js"
import * as Replies from "./replies.js"

interface Statement {
  readonly params: Array<unknown>
  /** Returns the placeholder for `value`. */
  readonly bind: (value: unknown) => string
}

const statement = (): Statement => {
  const params: Array<unknown> = []
  return { params, bind: (value) => `$${params.push(value)}` }
}

const all = (conditions: ReadonlyArray<string | false | undefined>): string =>
  conditions.filter(Boolean).join(" and ") || "true"

const runConditions = (s: string, filter: Reader.RunFilter, now: number | null, { bind }: Statement): string => {
  const { before, ids, jobAgeMs, reason, stage, started, states, subject, tag, tenant, workflows } = filter
  const hasStage = (condition: string): string =>
    `exists(select from json_array_elements(r.stages) e where ${condition})`
  const hasJob = (condition: string): string => `exists(select from ${s}.jobs j where j.run = r.id and ${condition})`
  return all([
    ids && `r.id = any(${bind(ids)})`,
    workflows && `r.workflow = any(${bind(workflows)})`,
    tenant !== undefined && `r.tenant = ${bind(tenant)}`,
    tag !== undefined && `(r.options->'tags')::jsonb ? ${bind(tag)}`,
    // One state is an equality, so that the index also gives the order.
    states && (states.length === 1 ? `r.state = ${bind(states[0])}` : `r.state = any(${bind(states)})`),
    before !== undefined && `r.id < ${bind(before)}`,
    subject && `r.subject_kind = ${bind(subject.kind)}`,
    subject?.ids && `r.subject_id = any(${bind(subject.ids)})`,
    subject?.current && `r.id = (select run from ${s}.records where kind = r.subject_kind and id = r.subject_id)`,
    started !== undefined && `(r.revision > 1 or ${hasJob("j.claimed_at is not null")}) = ${bind(started)}`,
    stage && hasStage(`e->>'name' = ${bind(stage.name)} and e->>'state' = any(${bind(stage.states)})`),
    reason !== undefined && `(r.reason = ${bind(reason)} or ${hasStage(`e->>'reason' = ${bind(reason)}`)})`,
    jobAgeMs !== undefined &&
      hasJob(
        all([
          `j.created_at <= (select ${s}.clock(${bind(now)}) - ${bind(jobAgeMs)} * interval '1 ms')`,
          stage && `j.stage = ${bind(stage.name)}`
        ])
      )
  ])
}

const queues = (s: string): string => `
  with moment as materialized (select ${s}.clock($1) as t),
  loads as (
    select queue, count(*) filter (where worker is null and due_at <= t) as due,
      count(*) filter (where worker is null and due_at > t) as scheduled, count(worker) as running
    from ${s}.jobs, moment where not parked group by queue),
  held as (
    select queue, json_agg(json_build_object('tenant', nullif(tenant, ''), 'until', ${s}.epoch_ms(ends_at)) order by tenant) as holds
    from ${s}.holds, moment where ends_at > t group by queue)
  select json_strip_nulls(json_build_object(
    'queue', queue, 'due', coalesce(due, 0), 'scheduled', coalesce(scheduled, 0), 'running', coalesce(running, 0),
    'holds', coalesce(holds, '[]')))::text
  from loads full join held using (queue) order by queue`

export const makeReader = (s: string, { query }: Pool, now: () => number | null): Reader.Service => ({
  now: Effect.suspend(() =>
    Effect.map(query(`select ${s}.epoch_ms(${s}.clock($1))::text`, [now()]), ([json]) => Replies.number(json))
  ),
  queues: Effect.suspend(() => Effect.map(query(queues(s), [now()]), (rows) => rows.map(Replies.queueLoad))),
  items: (run, stage) =>
    query(`select output::text from ${s}.results where run = $1 and item > 0 and stage = $2 order by item`, [
      run,
      stage
    ]),
  runs: (filter) =>
    Effect.suspend(() => {
      const sql = statement()
      const text = `
        select json_build_array(
          ${s}.run_json(r), ${s}.epoch_ms(r.created_at), ${s}.epoch_ms(r.updated_at),
          (select ${s}.record_json(d) from ${s}.records d where d.kind = r.subject_kind and d.id = r.subject_id),
          array(
            select json_build_array(${s}.job_json(j), (select progress->j.id::text from ${s}.leases where id = j.worker))
            from ${s}.jobs j where j.run = r.id and j.item = 0 order by j.id),
          (select json_object_agg(o.stage, o.output) from ${s}.results o where o.run = r.id and o.item = 0))::text
        from ${s}.runs r where ${runConditions(s, filter, now(), sql)}
        order by r.id desc limit ${sql.bind(filter.limit ?? null)}`
      return Effect.map(query(text, sql.params), (rows) => rows.map(Replies.runView))
    }),
  records: ({ after, id, key, keys, kind, limit }) => {
    const { bind, params } = statement()
    const where = all([
      `kind = ${bind(kind)}`,
      id !== undefined && `id = ${bind(id)}`,
      key && `tenant = ${bind(key.tenant ?? "")} and key = ${bind(key.key)}`,
      keys &&
        `(tenant, key) in (select * from unnest(${bind(keys.map(({ tenant }) => tenant ?? ""))}::text[], ${bind(keys.map(({ key }) => key))}::text[]))`,
      after !== undefined && `id > ${bind(after)}`
    ])
    // With keys, the plain order would tempt the planner to walk the whole kind by id.
    const order = key || keys ? "order by id || ''" : "order by id"
    const text = `select ${s}.record_json(d)::text from ${s}.records d where ${where} ${order} limit ${bind(limit ?? null)}`
    return Effect.map(query(text, params), (rows) => rows.map(Replies.record))
  },
  ledger: (runs) => {
    const text = `
      select json_build_object('run', run, 'at', ${s}.epoch_ms(at), 'entry', entry)::text
      from ${s}.ledger where run = any($1) order by id`
    return Effect.map(query(text, [runs]), (rows) => rows.map(Replies.ledgerRow))
  }
})
