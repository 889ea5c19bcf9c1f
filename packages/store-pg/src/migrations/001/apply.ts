import { COLUMNS, type Column, has, PARTS, rows } from "./lists.js"

/**
 * A function's plans are made once per connection, perhaps while its tables are empty. These settings leave the
 * planner only index lookups driven by the request, which suit a table of any size.
 */
export const STABLE_PLANS = `
set plan_cache_mode = force_generic_plan set enable_seqscan = off set enable_bitmapscan = off
set enable_hashjoin = off set enable_mergejoin = off set enable_material = off set jit = off`

/** A server, database or role may trade durability for speed, but not on docflow's behalf. */
export const INSIST_ON_DURABILITY = `
  if current_setting('synchronous_commit') = 'off' then
    set local synchronous_commit = on;
  end if;`

const APPLIES = "c.n <> all(conflicts)"

/**
 * Locks are taken on runs, records, keys, holds and then queues' turns, each in order; the client sorts the first three.
 * A job is only ever waited for under its run's lock, so the rows found here stay where they are until they are written.
 */
const check = (s: string): string => `
  if ${has("updates")} then
    select conflicts || array_agg(c.n) filter (where r.revision is distinct from c.expected), array_agg(r.ctid)
    into conflicts, run_rows from ${rows("updates", "n", "id", "expected")} c
    left join lateral (select revision, ctid from ${s}.runs where id = c.id for no key update) r on true;
  end if;
  if ${has("settlements")} then
    select conflicts || array_agg(c.n) filter (where j.attempt is distinct from c.attempt), array_agg(j.ctid)
    into conflicts, job_rows from ${rows("settlements", "n", "job", "attempt")} c
    left join lateral (select attempt, ctid from ${s}.jobs where id = c.job and claimed_at is not null offset 0) j on true;
  end if;
  if ${has("inserts")} then
    conflicts := conflicts || array(
      select c.n from ${rows("inserts", "n", "id")} c where (select true from ${s}.runs where id = c.id));
  end if;
  if ${has("guards")} then
    conflicts := conflicts || array(
      select unnest(c.ns) from ${rows("guards")} c
      where coalesce((select revision from ${s}.records where kind = c.kind and id = c.id), 0) <> c.revision);
  end if;
  if ${has("rewrites")} then
    conflicts := conflicts || array(
      select c.n from ${rows("rewrites", "n", "kind", "id", "revision")} c
      left join lateral (select revision from ${s}.records where kind = c.kind and id = c.id for no key update) d on true
      where d.revision is distinct from c.revision - 1);
  end if;
  -- Only an insert can tell whether a key is free, so this check comes last and is also the first write.
  if ${has("records")} then
    with wanted as (select * from ${rows("records")} c where ${APPLIES}), inserted as (
      insert into ${s}.records (kind, id, revision, tenant, key, run, label, body)
      select kind, id, 1, coalesce(tenant, ''), key, run, label, body from wanted
      on conflict do nothing returning kind, id
    )
    select conflicts || array(select n from wanted where (kind, id) not in (select kind, id from inserted))
    into conflicts;
  end if;`

/** The client sends the step and the entries. */
const STAMPED = "stamp || c.ledger || ']'"

const UPDATED: ReadonlyArray<Column<"updates">> = [
  "n",
  "revision",
  "state",
  "reason",
  "dismissed",
  "stages",
  "prune",
  "cause",
  "marks",
  "ledger",
  "results"
]

const writeRuns = (s: string): string => `
  if ${has("rewrites")} then
    with wanted as (select * from ${rows("rewrites")} c where ${APPLIES}), removed as (
      delete from ${s}.records d using wanted c where c.remove and d.kind = c.kind and d.id = c.id
    )
    update ${s}.records d set revision = c.revision, run = c.run, label = c.label, body = c.body
    from wanted c where c.remove is not true and d.kind = c.kind and d.id = c.id;
  end if;
  if ${has("updates")} then
    update ${s}.runs r
    set revision = c.revision, state = c.state, reason = c.reason, dismissed = c.dismissed, stages = c.stages,
      updated_at = moment, prune_at = moment + c.prune * interval '1 ms', cause = c.cause, marks = c.marks,
      ledger = coalesce(r.ledger || ',' || ${STAMPED}, ${STAMPED}, r.ledger), has_results = r.has_results or c.results is true
    from ${rows("updates", ...UPDATED, { place: "run_rows" })} c
    where r.ctid = c.place and ${APPLIES};
  end if;
  if ${has("inserts")} then
    insert into ${s}.runs (
      created_at, updated_at, prune_at, revision, id, workflow, plan, tenant, subject_kind, subject_id, state, reason,
      options, input, stages, cause, marks, ledger, has_results)
    select moment, moment, moment + prune * interval '1 ms', revision, id, workflow, plan, tenant, kind, subject, state,
      reason, options, input, stages, cause, marks, ${STAMPED}, results is true
    from ${rows("inserts")} c where ${APPLIES};
  end if;
  if ${has("results")} then
    insert into ${s}.results (created_at, attempt, item, run, stage, output)
    select moment, attempt, coalesce(item, 0), run, stage, output from ${rows("results")} c where ${APPLIES};
  end if;
  if ${has("ledger")} then
    insert into ${s}.ledger (commit, at, position, step, run, entries)
    select number, moment, c.position, step, run, entries from ${rows("ledger")} c where ${APPLIES};
  end if;`

const writeJobs = (s: string): string => `
  if ${has("settlements")} then
    delete from ${s}.jobs where ctid = any(array(
      select place from ${rows("settlements", "n", "again", { place: "job_rows" })} c where c.again is null and ${APPLIES}));
  end if;
  if ${has("requeues")} then
    update ${s}.jobs j
    set worker = null, claimed_at = null, due_at = moment + c."delayMs" * interval '1 ms',
      failures = c.failures, losses = c.losses, snoozed_ms = c."snoozedMs", alone = c.alone, parked = c.parked is true
    from ${rows("requeues")} c where j.id = c.job and ${APPLIES};
  end if;
  -- A claim takes no run lock. The delete waits for one under way, and the update then sees it.
  if ${has("stops")} then
    stopping := array(select run from ${rows("stops")} c where ${APPLIES});
    delete from ${s}.jobs where run = any(stopping) and claimed_at is null;
    update ${s}.jobs set stopped = true where run = any(stopping);
  end if;
  if ${has("hurries")} then
    update ${s}.jobs j set due_at = least(j.due_at, moment), parked = false
    from ${rows("hurries")} c where j.run = c.run and j.stage = c.stage and j.claimed_at is null and ${APPLIES};
  end if;`

const writeHolds = (s: string): string => `
  if ${has("holds")} then
    insert into ${s}.holds as h (ends_at, queue, tenant)
    select moment + max("forMs") * interval '1 ms', queue, coalesce(tenant, '')
    from ${rows("holds")} c where ${APPLIES} group by 2, 3 order by 2, 3
    on conflict (queue, tenant) do update set ends_at = greatest(h.ends_at, excluded.ends_at);
  end if;
  if ${has("lifts")} then
    delete from ${s}.holds where (queue, tenant) in (
      select queue, tenant from ${s}.holds
      where queue = any(array(select c.queue from ${rows("lifts")} c where ${APPLIES}))
      order by queue, tenant for update);
  end if;`

/** A new job's row, in the two parts of an insert. */
export const NEW_JOB = {
  columns: "created_at, due_at, run, stage, kind, queue, tenant, tenanted, priority, item, item_value",
  values: `moment, greatest(moment, moment + "delayMs" * interval '1 ms', to_timestamp("atMs" / 1000)),
    run, stage, kind, queue, tenant, tenant is not null, coalesce(priority, 0), coalesce(item, 0), value`
}

/**
 * `apply` writes each change whose preconditions hold, and returns the indexes of the others. It leaves new jobs to its
 * two callers, since a worker inserts as already claimed those that it has room for.
 */
export const apply = (s: string): string => `
create function ${s}.apply(parts text[], comma text, now_ms float8, channel text, hints text, out conflicts integer[], out moment timestamptz)
language plpgsql as $$
declare
  run_rows tid[];
  job_rows tid[];
  stopping text[];
  number bigint;
  stamp text;
begin
  conflicts := '{}';
  ${check(s)}
  -- Read after the locks, so that a run's times never go backwards.
  moment := ${s}.clock(now_ms);
  number := nextval('${s}.commits');
  stamp := concat('[', number, ',', ${s}.epoch_ms(moment), ',');
  ${writeRuns(s)}
  ${writeJobs(s)}
  ${writeHolds(s)}
  if hints is not null then
    perform pg_notify(channel, hints);
  end if;
end $$;

-- Only a shared batch has a lock timeout. It lasts as long as its transaction, which is this one statement.
create function ${s}.commit_changes(lists text, salt text, now_ms float8, channel text, hints text, shared boolean) returns integer[]
language plpgsql ${STABLE_PLANS} as $$
declare
  ${PARTS}
  conflicts integer[];
  moment timestamptz;
  applied record;
begin
  -- Anything else could have no rows in it, and so look like a success.
  if cardinality(parts) is distinct from ${COLUMNS.length} then
    raise 'The request has been altered. The driver must send text parameters unchanged.';
  end if;
  ${INSIST_ON_DURABILITY}
  if shared then
    set local lock_timeout = '100ms';
  elsif current_setting('transaction_isolation') <> 'read committed' then
    -- The caller's snapshot may show a guard's record that has since been removed. This lock then fails, and blocks no rewrite.
    perform from ${rows("guards", "kind", "id")} c,
    lateral (select from ${s}.records where kind = c.kind and id = c.id for key share) d;
  end if;
  applied := ${s}.apply(parts, comma, now_ms, channel, hints);
  conflicts := applied.conflicts;
  moment := applied.moment;
  if ${has("jobs")} then
    insert into ${s}.jobs (${NEW_JOB.columns}, attempt)
    select ${NEW_JOB.values}, attempt from ${rows("jobs")} c where ${APPLIES};
  end if;
  return conflicts;
end $$;
`
