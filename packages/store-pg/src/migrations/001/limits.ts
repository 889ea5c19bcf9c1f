import { STABLE_PLANS } from "./apply.js"

/** A null tenant means the whole queue, and an empty one the jobs that have no tenant. */
const room = (s: string): string => `
create function ${s}.room(q text, t text, moment timestamptz, out slots bigint, out reopens timestamptz)
language plpgsql ${STABLE_PLANS} as $$
declare
  settings jsonb := ${s}.settings_of(q);
  concurrency int := settings->>(case when t is null then 'concurrency' else 'tenantConcurrency' end);
  rate jsonb := settings->(case when t is null then 'rate' else 'tenantRate' end);
  period interval := (rate->'perMs')::float8 * interval '1 ms';
  own text := coalesce('/' || t, '');
  oldest ${s}.starts;
  allowed bigint;
begin
  slots := 0;
  if settings->'paused' = 'true' then
    return;
  end if;
  if t is distinct from '' then
    select ends_at into reopens from ${s}.holds where queue = q and tenant = coalesce(t, '') and ends_at > moment;
    if found then
      return;
    end if;
  end if;
  slots := 2147483647;
  if concurrency is not null then
    slots := concurrency - (
      select sum(case
        when t is null then (select count(*) from ${s}.jobs where worker = w.id and queue = q)
        when t = '' then (select count(*) from ${s}.jobs where worker = w.id and queue = q and tenant is null)
        else (select count(*) from ${s}.jobs where worker = w.id and queue = q and tenant = t) end)
      from ${s}.workers w where lane = 0);
  end if;
  if rate is not null then
    select * into oldest from ${s}.starts where queue = q and scope = own and at > moment - period
    order by at, total limit 1;
    allowed := (rate->'count')::bigint - coalesce(
      (select total from ${s}.starts where queue = q and scope = own order by at desc, total desc limit 1) - oldest.before, 0);
    slots := least(slots, allowed);
    reopens := case when allowed <= 0 then oldest.at + period end;
  end if;
end $$;`

const countStarts = (s: string): string => `
create function ${s}.count_starts(q text, picked bigint[], moment timestamptz) returns void
language plpgsql ${STABLE_PLANS} as $$
declare
  settings jsonb := ${s}.settings_of(q);
  batch record;
  newest ${s}.starts;
begin
  for batch in
    select '' as scope, cardinality(picked) as size, settings->'rate' as rate where settings ? 'rate'
    union all
    select '/' || coalesce(tenant, ''), count(*), settings->'tenantRate' from ${s}.jobs
    where settings ? 'tenantRate' and id = any(picked) group by tenant
  loop
    select * into newest from ${s}.starts where queue = q and scope = batch.scope order by at desc, total desc limit 1;
    delete from ${s}.starts where queue = q and scope = batch.scope
      and at <= moment - (batch.rate->'perMs')::float8 * interval '1 ms';
    insert into ${s}.starts (at, before, total, queue, scope)
    values (greatest(moment, newest.at), coalesce(newest.total, 0), coalesce(newest.total, 0) + batch.size, q, batch.scope);
  end loop;
end $$;`

/** What a queue's settings and holds leave room for. A limit is counted only after its row is locked. */
export const limits = (s: string): string => `
create function ${s}.settings_of(q text) returns jsonb language plpgsql ${STABLE_PLANS} as $$
begin
  return coalesce((select body::jsonb from ${s}.records where kind = 'queue' and id = q), '{}');
end $$;

-- A write, not just a lock: under REPEATABLE READ a claim with an old count must fail, not go ahead.
create function ${s}.lock_limits(queues text[]) returns void language plpgsql as $$
begin
  insert into ${s}.turns as t (queue)
  select q from unnest(queues) q
  where ${s}.settings_of(q) ?| '{concurrency,rate,tenantConcurrency,tenantRate,fair}' order by q collate "C"
  on conflict (queue) do update set tenant = t.tenant;
end $$;
${room(s)}
${countStarts(s)}
`
