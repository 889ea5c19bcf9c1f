/**
 * A function's plans are made once per connection, perhaps while its tables are empty. These settings leave the
 * planner only index lookups driven by the request, which suit a table of any size.
 */
export const STABLE_PLANS = `
set plan_cache_mode = force_generic_plan set enable_seqscan = off set enable_bitmapscan = off
set enable_hashjoin = off set enable_mergejoin = off set enable_material = off set jit = off`

/**
 * Each row of a request carries `n`, the index of its change. Locks are taken on runs, records, keys, holds and
 * then queues' turns, each in order; the client sorts the first three. A job is only ever waited for under its run's lock.
 */
const check = (s: string): string => `
  if request ? 'updates' then
    conflicts := array(
      select c.n from jsonb_to_recordset(request->'updates') c(n int, id text, expected int)
      left join lateral (select revision from ${s}.runs where id = c.id for no key update) r on true
      where r.revision is distinct from c.expected);
  end if;
  if request ? 'settlements' then
    conflicts := conflicts || array(
      select c.n from jsonb_to_recordset(request->'settlements') c(n int, job bigint, attempt int)
      where (select attempt from ${s}.jobs where id = c.job and claimed_at is not null) is distinct from c.attempt);
  end if;
  if request ? 'inserts' then
    conflicts := conflicts || array(
      select c.n from jsonb_to_recordset(request->'inserts') c(n int, id text)
      where (select true from ${s}.runs where id = c.id));
  end if;
  if request ? 'guards' then
    conflicts := conflicts || array(
      select unnest(c.ns) from jsonb_to_recordset(request->'guards') c(ns int[], kind text, id text, revision int)
      where coalesce((select revision from ${s}.records where kind = c.kind and id = c.id), 0) <> c.revision);
  end if;
  if request ? 'rewrites' then
    conflicts := conflicts || array(
      select c.n from jsonb_to_recordset(request->'rewrites') c(n int, kind text, id text, revision int)
      left join lateral (select revision from ${s}.records where kind = c.kind and id = c.id for update) d on true
      where d.revision is distinct from c.revision - 1);
  end if;
  -- Only an insert can tell whether a key is free, so this check comes last and is also the first write.
  if request ? 'records' then
    with wanted as (
      select * from jsonb_to_recordset(request->'records')
        c(n int, kind text, id text, tenant text, key text, run text, body text)
      where c.n <> all(conflicts)
    ), inserted as (
      insert into ${s}.records (kind, id, revision, tenant, key, run, body)
      select kind, id, 1, tenant, key, run, body::json from wanted
      on conflict do nothing returning kind, id
    )
    select conflicts || array(select n from wanted where (kind, id) not in (select kind, id from inserted))
    into conflicts;
  end if;`

const writeRuns = (s: string): string => `
  if request ? 'rewrites' then
    with wanted as (
      select * from jsonb_to_recordset(request->'rewrites')
        c(n int, kind text, id text, revision int, run text, body text, remove boolean)
      where c.n <> all(conflicts)
    ), removed as (
      delete from ${s}.records d using wanted c where c.remove and d.kind = c.kind and d.id = c.id
    )
    update ${s}.records d set revision = c.revision, run = c.run, body = c.body::json
    from wanted c where c.remove is not true and d.kind = c.kind and d.id = c.id;
  end if;
  if request ? 'updates' then
    update ${s}.runs r
    set revision = c.revision, state = c.state, reason = c.reason, dismissed = c.dismissed, stages = c.stages::json,
      updated_at = moment, prune_at = moment + c.prune * interval '1 ms'
    from jsonb_to_recordset(request->'updates')
      c(n int, id text, revision int, state text, reason text, dismissed boolean, stages text, prune float8)
    where r.id = c.id and c.n <> all(conflicts);
  end if;
  if request ? 'inserts' then
    insert into ${s}.runs (
      created_at, updated_at, prune_at, revision, id, workflow, plan, tenant, subject_kind, subject_id, state, reason,
      options, input, stages)
    select moment, moment, moment + prune * interval '1 ms', revision, id, workflow, plan, tenant, kind, subject, state,
      reason, options::json, input::json, stages::json
    from jsonb_to_recordset(request->'inserts') c(
      n int, revision int, id text, workflow text, plan text, tenant text, kind text, subject text, state text,
      reason text, options text, input text, stages text, prune float8)
    where c.n <> all(conflicts);
  end if;
  if request ? 'results' then
    insert into ${s}.results (created_at, attempt, item, run, stage, output)
    select moment, attempt, coalesce(item, 0), run, stage, output::json
    from jsonb_to_recordset(request->'results') c(n int, run text, stage text, item int, attempt int, output text)
    where c.n <> all(conflicts);
  end if;
  if request ? 'ledger' then
    insert into ${s}.ledger (at, position, run, entry)
    select moment, c.position, run, entry::json
    from jsonb_to_recordset(request->'ledger') c(n int, "position" bigint, run text, entry text)
    where c.n <> all(conflicts);
  end if;`

const writeJobs = (s: string): string => `
  if request ? 'settlements' then
    delete from ${s}.jobs where id = any(array(
      select job from jsonb_to_recordset(request->'settlements') c(n int, job bigint, again boolean)
      where c.again is null and c.n <> all(conflicts)));
  end if;
  if request ? 'requeues' then
    update ${s}.jobs j
    set worker = null, claimed_at = null, due_at = moment + c."delayMs" * interval '1 ms',
      failures = c.failures, losses = c.losses, snoozed_ms = c."snoozedMs", alone = c.alone, parked = c.parked is true
    from jsonb_to_recordset(request->'requeues')
      c(n int, job bigint, "delayMs" float8, failures int, losses int, "snoozedMs" bigint, alone boolean, parked boolean)
    where j.id = c.job and c.n <> all(conflicts);
  end if;
  -- A claim takes no run lock. The delete waits for one under way, and the update then sees it.
  if request ? 'stops' then
    stopping := array(select run from jsonb_to_recordset(request->'stops') c(n int, run text) where c.n <> all(conflicts));
    delete from ${s}.jobs where run = any(stopping) and claimed_at is null;
    update ${s}.jobs set stopped = true where run = any(stopping);
  end if;
  if request ? 'hurries' then
    update ${s}.jobs j set due_at = least(j.due_at, moment), parked = false
    from jsonb_to_recordset(request->'hurries') c(n int, run text, stage text)
    where j.run = c.run and j.stage = c.stage and j.claimed_at is null and c.n <> all(conflicts);
  end if;`

const writeHolds = (s: string): string => `
  if request ? 'holds' then
    insert into ${s}.holds as h (ends_at, queue, tenant)
    select moment + max("forMs") * interval '1 ms', queue, tenant
    from jsonb_to_recordset(request->'holds') c(n int, queue text collate "C", tenant text collate "C", "forMs" float8)
    where c.n <> all(conflicts) group by queue, tenant order by queue, tenant
    on conflict (queue, tenant) do update set ends_at = greatest(h.ends_at, excluded.ends_at);
  end if;
  if request ? 'lifts' then
    delete from ${s}.holds where (queue, tenant) in (
      select queue, tenant from ${s}.holds
      where queue = any(array(
        select c.queue from jsonb_to_recordset(request->'lifts') c(n int, queue text) where c.n <> all(conflicts)))
      order by queue, tenant for update);
  end if;`

/** A new job as a request gives it, and as a row, in the three parts of an insert. */
export const NEW_JOB = {
  fields: `n int, run text, stage text, kind text, queue text, attempt int, tenant text, priority smallint,
    item int, value text, "delayMs" float8, "atMs" float8`,
  columns: "created_at, due_at, run, stage, kind, queue, tenant, tenanted, priority, item, item_value",
  values: `moment, greatest(moment, moment + "delayMs" * interval '1 ms', to_timestamp("atMs" / 1000)),
    run, stage, kind, queue, tenant, tenant is not null, coalesce(priority, 0), coalesce(item, 0), value::json`
}

/**
 * `apply` writes each change whose preconditions hold, and returns the indexes of the others. It leaves new jobs to its
 * two callers, since a worker inserts as already claimed those that it has room for.
 */
export const apply = (s: string): string => `
create function ${s}.apply(request jsonb, out conflicts integer[], out moment timestamptz) language plpgsql as $$
declare
  stopping text[];
begin
  conflicts := '{}';
  ${check(s)}
  -- Read after the locks, so that a run's times never go backwards.
  moment := ${s}.clock((request->>'now')::float8);
  ${writeRuns(s)}
  ${writeJobs(s)}
  ${writeHolds(s)}
  if request ? 'hints' then
    perform pg_notify(request->>'channel', request->>'hints');
  end if;
end $$;

-- Only a shared batch has a lock timeout. It lasts as long as its transaction, which is this one statement.
create function ${s}.commit_changes(request jsonb, shared boolean) returns integer[] language plpgsql
${STABLE_PLANS} as $$
declare
  applied record;
  moment timestamptz;
begin
  -- Anything else would have no rows in it, and so look like a success.
  if jsonb_typeof(request) is distinct from 'object' then
    raise 'The request is not a JSON object. The driver must send text parameters unchanged.';
  end if;
  if shared then
    set local lock_timeout = '100ms';
  end if;
  applied := ${s}.apply(request);
  moment := applied.moment;
  if request ? 'jobs' then
    insert into ${s}.jobs (${NEW_JOB.columns}, attempt)
    select ${NEW_JOB.values}, attempt from jsonb_to_recordset(request->'jobs') c(${NEW_JOB.fields})
    where c.n <> all(applied.conflicts);
  end if;
  return applied.conflicts;
end $$;
`
