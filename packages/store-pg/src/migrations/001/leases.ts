import { STABLE_PLANS } from "./apply.js"
import { claimOf } from "./views.js"

export const leases = (s: string): string => `
-- No worker could renew while the server was down, so each gets one more period after it starts.
create function ${s}.has_run_out(l ${s}.leases, now_ms float8) returns boolean language sql
  return greatest(l.expires_at, case when now_ms is null then pg_postmaster_start_time() + l.duration end)
    < ${s}.clock(now_ms);

create function ${s}.open_lease(lease text, duration_ms float8, offer json, now_ms float8) returns void language sql as $$
  with opened as (insert into ${s}.workers (id, lane) values (lease, 0), (lease, 1) on conflict do nothing returning id, lane)
  insert into ${s}.leases (id, duration, started_at, expires_at, offer)
  select id, duration_ms * interval '1 ms', moment, moment + duration_ms * interval '1 ms', offer
  from opened, ${s}.clock(now_ms) moment where lane = 0
$$;

create function ${s}.renew_lease(lease text, reports json, periods jsonb, now_ms float8) returns json language plpgsql
${STABLE_PLANS} as $$
begin
  update ${s}.leases set expires_at = ${s}.clock(now_ms) + duration, progress = reports where id = lease;
  if not found then
    return null;
  end if;
  insert into ${s}.activity (at, queue, worker, attempts, succeeded, failed, delay_ms)
  select to_timestamp(at / 1000), queue, lease, attempts, succeeded, failed, "delayMs"
  from jsonb_to_recordset(periods) p(at float8, queue text, attempts int, succeeded int, failed int, "delayMs" float8)
  on conflict (at, queue, worker) do update
  set attempts = excluded.attempts, succeeded = excluded.succeeded, failed = excluded.failed, delay_ms = excluded.delay_ms;
  -- Written so that only the small index of stopped jobs can serve: the worker's own keeps every job that vacuum cannot take.
  return json_build_object(
    'stopped', array(select id from ${s}.jobs where stopped and worker || '' = lease order by id),
    'rescuable', 
      exists(select from ${s}.workers where closed) or exists(select from ${s}.leases l where ${s}.has_run_out(l, now_ms)));
end $$;

-- A closed worker's row stays for as long as it holds jobs.
create function ${s}.close_leases(ids text[]) returns void language plpgsql ${STABLE_PLANS} as $$
begin
  update ${s}.workers set closed = true where id = any(ids) and not closed;
  delete from ${s}.leases where id = any(ids);
  delete from ${s}.workers w where id = any(ids) and not exists(select from ${s}.jobs where worker = w.id);
end $$;

create function ${s}.rescue(after_job bigint, page_size int, now_ms float8) returns json language plpgsql
${STABLE_PLANS} as $$
declare
  expired text[];
  orphans bigint[];
begin
  -- A row that is locked belongs to a worker in the middle of a call, or to another rescuer.
  expired := array(select id from ${s}.leases l where ${s}.has_run_out(l, now_ms) for update skip locked);
  perform ${s}.close_leases(array(
    select id from ${s}.workers where lane = 0 and (closed or id = any(expired)) for update skip locked));
  orphans := array(
    select j.id from ${s}.workers w, lateral (select id from ${s}.jobs where worker = w.id offset 0) j
    where w.lane = 0 and w.closed and j.id > after_job order by j.id limit page_size);
  -- Another rescuer may have put some of them back in the meantime, and a live worker have claimed them.
  return (
    select json_agg((${claimOf(s, "c")})::json order by id) from ${s}.jobs c
    where id = any(orphans) and (select closed from ${s}.workers where id = c.worker and lane = 0));
end $$;
`
