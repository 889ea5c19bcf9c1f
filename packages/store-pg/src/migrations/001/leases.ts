import { STABLE_PLANS } from "./apply.js"

/** The subquery fixes the rows once: as a join, the planner could run the limited scan again and claim too many. */
const claim = (s: string): string => `
    if (request->'alone')::boolean then
      picked := array(
        select id from ${s}.jobs
        where worker is null and alone and due_at <= moment and kind <> all(barred)
          and request->'demands' @> jsonb_build_array(jsonb_build_object('queue', queue, 'kinds', array[kind]))
        order by due_at, id limit 1 for update skip locked);
    else
      picked := array(
        select j.id from jsonb_to_recordset(request->'demands') d(queue text, kinds text[], "limit" int),
        lateral (
          select id from ${s}.jobs
          where worker is null and not alone and queue = d.queue and due_at <= moment
            and kind = any(d.kinds) and kind <> all(barred)
          order by due_at, id limit d."limit" for update skip locked) j);
    end if;
    if picked <> '{}' then
      update ${s}.jobs set worker = me.id, sequence = turn, claimed_at = moment, attempt = attempt + 1
      where id = any(picked);
    end if;`

const describeConflicts = (s: string): string => `
    select json_agg(json_build_array(
      i,
      array(
        select ${s}.run_json(r)
        from jsonb_to_recordset(coalesce(request->'updates', '[]') || coalesce(request->'inserts', '[]')) c(n int, id text)
        join ${s}.runs r on r.id = c.id where c.n = i),
      array(
        select c.job from jsonb_to_recordset(request->'settlements') c(n int, job bigint, attempt int)
        where c.n = i
          and (select attempt from ${s}.jobs where id = c.job and claimed_at is not null) is distinct from c.attempt)
    ) order by i) into described
    from (select distinct unnest(me.conflicts)) u(i);`

/** A worker's group commit. Its row stays locked throughout, so that no rescue can close the lease half-way. */
const exchange = (s: string): string => `
create function ${s}.exchange(request jsonb) returns json language plpgsql
set lock_timeout = '500ms' ${STABLE_PLANS} as $$
declare
  me ${s}.workers;
  turn bigint := request->'sequence';
  fresh boolean;
  moment timestamptz;
  barred text[] := '{}';
  picked bigint[];
  described json;
begin
  select * into me from ${s}.workers where id = request->>'worker' and not closed for no key update;
  if not found then
    return null;
  end if;
  fresh := turn > me.sequence;
  if fresh then
    me.changes := request->'changes';
    me.conflicts := case when me.changes > 0 then ${s}.apply(request) else '{}' end;
  end if;
  moment := ${s}.clock((request->>'now')::float8);
  if request ? 'bars' then
    barred := array(
      select c.barred from jsonb_to_recordset(request->'bars') c(barred text, kind text, id text)
      where (select true from ${s}.records where kind = c.kind and id = c.id));
  end if;
  if fresh then
    ${claim(s)}
    update ${s}.workers set sequence = turn, changes = me.changes, conflicts = me.conflicts where id = me.id;
    -- An idle poll has nothing worth a disk flush: a crash that forgets its number also ends any call that had it.
    if me.changes = 0 and picked = '{}' then
      perform set_config('synchronous_commit', 'off', true);
    end if;
  else
    picked := array(select id from ${s}.jobs where worker = me.id and sequence = turn);
  end if;
  if me.conflicts <> '{}' then
    ${describeConflicts(s)}
  end if;
  return json_build_array(
    me.changes,
    described,
    (select json_agg(claim order by due_at, id) from ${s}.claims where id = any(picked)),
    exists(
      select from ${s}.jobs
      where worker is null and alone and due_at <= moment and kind <> all(barred)
        and request->'demands' @> jsonb_build_array(jsonb_build_object('queue', queue, 'kinds', array[kind]))));
end $$;`

export const leases = (s: string): string => `
${exchange(s)}

-- No worker could renew while the server was down, so each gets one more period after it starts.
create function ${s}.has_run_out(w ${s}.workers, now_ms float8) returns boolean language sql
  return greatest(w.expires_at, case when now_ms is null then pg_postmaster_start_time() + w.duration end)
    < ${s}.clock(now_ms);

create function ${s}.open_lease(lease text, duration_ms float8, now_ms float8) returns void language sql as $$
  insert into ${s}.workers (id, duration, expires_at)
  values (lease, duration_ms * interval '1 ms', ${s}.clock(now_ms) + duration_ms * interval '1 ms')
  on conflict do nothing
$$;

create function ${s}.renew_lease(lease text, now_ms float8) returns json language plpgsql ${STABLE_PLANS} as $$
begin
  update ${s}.workers set expires_at = ${s}.clock(now_ms) + duration where id = lease and not closed;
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
