import { STABLE_PLANS } from "./apply.js"
import { distinct, WAITING } from "./claims.js"
import { heads } from "./floors.js"

const EXACT_UP_TO = 20_000
const SAMPLE_BYTES = 8 * 2 ** 20

/** A queue's waiting jobs are counted one by one up to a bound, and past it from a sample of the table's pages. */
export const queueLoads = (s: string): string => `
create function ${s}.queue_loads(now_ms float8) returns setof text language sql ${STABLE_PLANS} as $$
  with moment as materialized (select ${s}.clock(now_ms) as t),
  counted as materialized (
    select d.queue, c.*, (select min(due_at) from ${heads(s, "true")}) as first
    from ${distinct(s, "queue", WAITING)} d(queue), moment, lateral (
      select count(*) as jobs, count(*) filter (where due_at <= t) as due from (
        select due_at from ${s}.jobs where ${WAITING} and queue = d.queue
        order by priority desc, tenanted, due_at limit ${EXACT_UP_TO + 1}) few) c),
  share as materialized (select least(1, ${SAMPLE_BYTES}.0 / greatest(pg_relation_size('${s}.jobs'), 1)) as share),
  sampled as materialized (
    select queue, round(count(*) / min(share)) as jobs, round(count(*) filter (where due_at <= t) / min(share)) as due
    from ${s}.jobs tablesample system ((select share * 100 from share)) repeatable (1), share, moment
    where ${WAITING} and exists(select from counted where jobs > ${EXACT_UP_TO}) group by queue),
  parts as (
    select queue, coalesce(e.jobs, c.jobs) as jobs, coalesce(e.due, c.due) as due, 0 as running, first from counted c
    left join lateral (select jobs, due from sampled where queue = c.queue and c.jobs > ${EXACT_UP_TO} and jobs > c.jobs) e on true
    union all
    select queue, 1, (due_at <= t)::int, 0, due_at from ${s}.jobs, moment where worker is null and alone and not parked
    union all
    select queue, 0, 0, 1, null from ${s}.workers w, lateral (select queue from ${s}.jobs where worker = w.id offset 0) j where lane = 0),
  loads as (
    select queue, sum(due) as due, sum(jobs - due) as scheduled, sum(running) as running,
      ${s}.epoch_ms(min(t)) - ${s}.epoch_ms(min(first)) as delay
    from parts, moment group by queue),
  held as (
    select queue, json_agg(json_build_object('tenant', nullif(tenant, ''), 'until', ${s}.epoch_ms(ends_at)) order by tenant) as holds
    from ${s}.holds, moment where ends_at > t group by queue)
  select json_strip_nulls(json_build_object(
    'queue', queue, 'due', coalesce(due, 0), 'scheduled', coalesce(scheduled, 0), 'running', coalesce(running, 0),
    'delayMs', greatest(delay, 0), 'holds', coalesce(holds, '[]')))::text
  from loads full join held using (queue) order by queue
$$;
`
