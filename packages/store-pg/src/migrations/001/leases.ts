import { STABLE_PLANS } from "./apply.js"

export const leases = (s: string): string => `
-- No worker could renew while the server was down, so each gets one more period after it starts.
create function ${s}.has_run_out(w ${s}.workers, now_ms float8) returns boolean language sql
  return greatest(w.expires_at, case when now_ms is null then pg_postmaster_start_time() + w.duration end)
    < ${s}.clock(now_ms);

create function ${s}.open_lease(lease text, duration_ms float8, now_ms float8) returns void language sql as $$
  insert into ${s}.workers (id, duration, expires_at)
  values (lease, duration_ms * interval '1 ms', ${s}.clock(now_ms) + duration_ms * interval '1 ms')
  on conflict do nothing
$$;

create function ${s}.renew_lease(lease text, reports json, now_ms float8) returns json language plpgsql
${STABLE_PLANS} as $$
begin
  update ${s}.workers set expires_at = ${s}.clock(now_ms) + duration, progress = reports where id = lease and not closed;
  if not found then
    return null;
  end if;
  return json_build_object(
    'stopped', array(select id from ${s}.jobs where worker = lease and stopped order by id),
    'rescuable', exists(select from ${s}.workers w where w.closed or ${s}.has_run_out(w, now_ms)));
end $$;

-- A closed lease's row stays for as long as it holds jobs.
create function ${s}.close_leases(leases text[]) returns void language plpgsql ${STABLE_PLANS} as $$
begin
  update ${s}.workers set closed = true where id = any(leases) and not closed;
  delete from ${s}.workers w where id = any(leases) and not exists(select from ${s}.jobs where worker = w.id);
end $$;

create function ${s}.rescue(after_job bigint, page_size int, now_ms float8) returns json language plpgsql
${STABLE_PLANS} as $$
declare
  orphans bigint[];
begin
  perform ${s}.close_leases(array(
    select id from ${s}.workers w where w.closed or ${s}.has_run_out(w, now_ms) for update skip locked));
  orphans := array(
    select j.id from ${s}.workers w, lateral (select id from ${s}.jobs where worker = w.id offset 0) j
    where w.closed and j.id > after_job order by j.id limit page_size);
  -- Another rescuer may have put some of them back in the meantime, and a live worker have claimed them.
  return (
    select json_agg(claim order by id) from ${s}.claims c
    where id = any(orphans) and (select closed from ${s}.workers where id = c.worker));
end $$;
`
