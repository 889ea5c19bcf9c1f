
create sequence "docflow".numbers;
create sequence "docflow".commits;

create table "docflow".records (
  kind text collate "C" not null,
  id text collate "C" not null,
  revision integer not null,
  tenant text collate "C" not null,
  key text collate "C",
  run text collate "C",
  label text collate "C",
  body json not null,
  primary key (kind, id)
);
create unique index records_by_key on "docflow".records (kind, tenant, key) where key is not null;

-- A text that contains another has all of its trigrams. The cost keeps the planner from working them out for every row.
create function "docflow".trigrams(t text) returns text[] language plpgsql immutable strict cost 1000 as $$
begin
  return array(select substr(t, start, 3) from generate_series(1, length(t) - 2) start);
end $$;
create index records_by_label on "docflow".records using gin ("docflow".trigrams(label))
  with (gin_pending_list_limit = 256) where label is not null;

-- The spare room lets most of a run's updates stay on its page and touch no index.
-- "cause" and "marks" repeat what searches and tallies need of the JSON. "ledger" is the start of the run's ledger, so
-- that a job which succeeds at once writes no row in the table of that name: [commit, epoch ms, step, entries], and so on.
create table "docflow".runs (
  created_at timestamptz not null,
  updated_at timestamptz not null,
  prune_at timestamptz,
  revision integer not null,
  has_results boolean not null default false,
  dismissed boolean,
  id text collate "C" primary key with (fillfactor = 45),
  workflow text collate "C" not null,
  plan text collate "C" not null,
  tenant text collate "C",
  subject_kind text collate "C",
  subject_id text collate "C",
  state text collate "C" not null,
  reason text,
  options json,
  input json not null,
  stages json not null,
  cause text collate "C",
  marks jsonb,
  ledger text
) with (fillfactor = 70);
create index runs_by_subject on "docflow".runs (subject_kind, subject_id) where subject_id is not null;
create index runs_by_group on "docflow".runs ((hashtextextended(state || '/' || coalesce(subject_kind, '') || '/' || workflow, 0)), id);
create index runs_by_tenant on "docflow".runs (tenant, (hashtextextended(state || '/' || coalesce(subject_kind, '') || '/' || workflow, 0)), id) where tenant is not null;
create index runs_by_mark on "docflow".runs using gin (marks) with (gin_pending_list_limit = 256) where marks is not null;
create index runs_to_prune on "docflow".runs (prune_at) where prune_at is not null;

-- Live jobs only. Every row is deleted in the end, so vacuum goes by their number and not their share.
create table "docflow".jobs (
  id bigint generated always as identity (start with 1001) primary key with (fillfactor = 45),
  created_at timestamptz not null,
  due_at timestamptz not null,
  claimed_at timestamptz,
  sequence bigint,
  snoozed_ms bigint not null default 0,
  attempt integer not null,
  failures integer not null default 0,
  losses integer not null default 0,
  item integer not null,
  priority smallint not null,
  tenanted boolean not null,
  parked boolean not null default false,
  alone boolean not null default false,
  stopped boolean not null default false,
  run text collate "C" not null,
  stage text collate "C" not null,
  kind text collate "C" not null,
  queue text collate "C" not null,
  tenant text collate "C",
  worker text collate "C",
  item_value json
) with (autovacuum_vacuum_scale_factor = 0.01, autovacuum_vacuum_threshold = 5000);
-- "worker is null" and "claimed_at is null" mean the same. Each claim query says one, and so has one index to choose.
create index jobs_in_claim_order on "docflow".jobs (queue, priority desc, tenanted, due_at, id)
  where worker is null and not alone and not parked;
create index jobs_in_tenant_order on "docflow".jobs (queue, tenant, priority desc, due_at, id)
  where claimed_at is null and tenanted and not alone and not parked;
create index jobs_alone on "docflow".jobs (due_at, id) where worker is null and alone;
create index jobs_by_worker on "docflow".jobs (worker, queue, tenant) where worker is not null;
create index jobs_begun on "docflow".jobs (run) where worker is null and (attempt > 0 or item > 0);
create index jobs_stopped on "docflow".jobs (id) where stopped;
create index jobs_by_run on "docflow".jobs (run, item) with (fillfactor = 45);

-- Item 0 is the stage's own result.
create table "docflow".results (
  created_at timestamptz not null,
  attempt integer not null,
  item integer not null,
  run text collate "C" not null,
  stage text collate "C" not null,
  output json not null,
  primary key (run, item, stage)
);

-- Each row has entries that one commit wrote, and "step" orders the rows of a commit.
-- A row whose last entry is in the outbox has a position, which is 0 until it is published.
create table "docflow".ledger (
  commit bigint not null,
  at timestamptz not null,
  position bigint,
  step integer not null,
  run text collate "C" not null,
  entries json not null,
  primary key (run, commit, step)
);
create index ledger_outbox on "docflow".ledger (position, commit, step) where position is not null;

-- One row: the last position given. Publishers take turns at its lock.
create table "docflow".published (position bigint not null) with (fillfactor = 20);
-- A table with no primary key needs this to be updated in a database that publishes all its tables.
alter table "docflow".published replica identity full;
insert into "docflow".published values (0);

-- Two rows for each worker, one for each lane. They describe its last exchange, so that a repeat gets the same reply.
create table "docflow".workers (
  id text collate "C" not null,
  lane smallint not null,
  closed boolean not null default false,
  sequence bigint not null default 0,
  changes integer not null default 0,
  conflicts integer[] not null default '{}',
  primary key (id, lane)
) with (fillfactor = 20);

-- One for each worker that is not closed. It is a row apart, so that a long exchange delays no renewal.
create table "docflow".leases (
  id text collate "C" primary key,
  duration interval not null,
  started_at timestamptz not null,
  expires_at timestamptz not null,
  offer json not null,
  progress json not null default '{}'
) with (fillfactor = 20);

create table "docflow".activity (
  at timestamptz not null,
  delay_ms float8 not null,
  attempts integer not null,
  succeeded integer not null,
  failed integer not null,
  queue text collate "C" not null,
  worker text collate "C" not null,
  primary key (at, queue, worker)
) with (fillfactor = 70);

-- An empty tenant holds the whole queue.
create table "docflow".holds (
  ends_at timestamptz not null,
  queue text collate "C" not null,
  tenant text collate "C" not null,
  primary key (queue, tenant)
);

-- The row that claims lock on a queue with shared limits, and the tenant that it served last.
create table "docflow".turns (
  queue text collate "C" primary key,
  tenant text collate "C" not null default ''
) with (fillfactor = 20);

-- Recent claims under a rate, as running totals, so that counting a window takes two lookups.
-- The scope is empty for a whole queue, or else a slash and the tenant.
create table "docflow".starts (
  at timestamptz not null,
  before bigint not null,
  total bigint not null,
  queue text collate "C" not null,
  scope text collate "C" not null,
  primary key (queue, scope, at, total)
);

create function "docflow".epoch_ms(t timestamptz) returns bigint language sql stable
  return floor(date_part('epoch', t) * 1000 + 0.0005)::bigint;

-- The database's clock, unless a test sends its own.
create function "docflow".clock(now_ms float8) returns timestamptz language sql
  return coalesce(to_timestamp(now_ms / 1000), clock_timestamp());

create function "docflow".record_json(d "docflow".records) returns json language sql stable
  return json_build_object(
    'kind', d.kind, 'id', d.id, 'revision', d.revision, 'tenant', nullif(d.tenant, ''), 'key', d.key, 'run', d.run,
    'label', d.label, 'body', d.body);

create function "docflow".run_json(r "docflow".runs) returns text language sql stable return '[' || concat_ws(',', coalesce(to_json(r.id), 'null'), r.revision, coalesce(to_json(r.workflow), 'null'), coalesce(to_json(r.plan), 'null'), coalesce(to_json(r.tenant), 'null'), coalesce(to_json(r.subject_kind), 'null'), coalesce(to_json(r.subject_id), 'null'), r.input, '"' || r.state || '"', coalesce(to_json(r.reason), 'null'), r.stages, coalesce(r.options, 'null'), coalesce(to_json(r.dismissed), 'null')) || ']';

create function "docflow".job_json(j "docflow".jobs) returns text language sql stable return '[' || concat_ws(',', j.id, coalesce(to_json(j.stage), 'null'), j.attempt, j.failures, j.losses, j.snoozed_ms, "docflow".epoch_ms(coalesce(j.claimed_at, j.due_at)), coalesce(to_json(j.worker), 'null'), j.item, coalesce(j.item_value, 'null'), "docflow".epoch_ms(j.due_at)) || ']';

create function "docflow".apply(parts text[], comma text, now_ms float8, channel text, hints text, out conflicts integer[], out moment timestamptz)
language plpgsql as $$
declare
  run_rows tid[];
  job_rows tid[];
  stopping text[];
  number bigint;
  stamp text;
begin
  conflicts := '{}';
  
  if parts[39] <> '' then
    select conflicts || array_agg(c.n) filter (where r.revision is distinct from c.expected), array_agg(r.ctid)
    into conflicts, run_rows from (select unnest(string_to_array(parts[39], comma, ''))::int as "n", unnest(string_to_array(parts[40], comma, '')) collate "C" as "id", unnest(string_to_array(parts[50], comma, ''))::int as "expected") c
    left join lateral (select revision, ctid from "docflow".runs where id = c.id for no key update) r on true;
  end if;
  if parts[52] <> '' then
    select conflicts || array_agg(c.n) filter (where j.attempt is distinct from c.attempt), array_agg(j.ctid)
    into conflicts, job_rows from (select unnest(string_to_array(parts[52], comma, ''))::int as "n", unnest(string_to_array(parts[53], comma, ''))::bigint as "job", unnest(string_to_array(parts[54], comma, ''))::int as "attempt") c
    left join lateral (select attempt, ctid from "docflow".jobs where id = c.job and claimed_at is not null offset 0) j on true;
  end if;
  if parts[21] <> '' then
    conflicts := conflicts || array(
      select c.n from (select unnest(string_to_array(parts[21], comma, ''))::int as "n", unnest(string_to_array(parts[22], comma, '')) collate "C" as "id") c where (select true from "docflow".runs where id = c.id));
  end if;
  if parts[1] <> '' then
    conflicts := conflicts || array(
      select unnest(c.ns) from (select unnest(string_to_array(parts[1], comma, ''))::int[] as "ns", unnest(string_to_array(parts[2], comma, '')) collate "C" as "kind", unnest(string_to_array(parts[3], comma, '')) collate "C" as "id", unnest(string_to_array(parts[4], comma, ''))::int as "revision") c
      where coalesce((select revision from "docflow".records where kind = c.kind and id = c.id), 0) <> c.revision);
  end if;
  if parts[13] <> '' then
    conflicts := conflicts || array(
      select c.n from (select unnest(string_to_array(parts[13], comma, ''))::int as "n", unnest(string_to_array(parts[14], comma, '')) collate "C" as "kind", unnest(string_to_array(parts[15], comma, '')) collate "C" as "id", unnest(string_to_array(parts[19], comma, ''))::int as "revision") c
      left join lateral (select revision from "docflow".records where kind = c.kind and id = c.id for no key update) d on true
      where d.revision is distinct from c.revision - 1);
  end if;
  -- Only an insert can tell whether a key is free, so this check comes last and is also the first write.
  if parts[5] <> '' then
    with wanted as (select * from (select unnest(string_to_array(parts[5], comma, ''))::int as "n", unnest(string_to_array(parts[6], comma, '')) collate "C" as "kind", unnest(string_to_array(parts[7], comma, '')) collate "C" as "id", unnest(string_to_array(parts[8], comma, '')) collate "C" as "run", unnest(string_to_array(parts[9], comma, '')) collate "C" as "label", unnest(string_to_array(parts[10], comma, ''))::json as "body", unnest(string_to_array(parts[11], comma, '')) collate "C" as "tenant", unnest(string_to_array(parts[12], comma, '')) collate "C" as "key") c where c.n <> all(conflicts)), inserted as (
      insert into "docflow".records (kind, id, revision, tenant, key, run, label, body)
      select kind, id, 1, coalesce(tenant, ''), key, run, label, body from wanted
      on conflict do nothing returning kind, id
    )
    select conflicts || array(select n from wanted where (kind, id) not in (select kind, id from inserted))
    into conflicts;
  end if;
  -- Read after the locks, so that a run's times never go backwards.
  moment := "docflow".clock(now_ms);
  number := nextval('"docflow".commits');
  stamp := concat('[', number, ',', "docflow".epoch_ms(moment), ',');
  
  if parts[13] <> '' then
    with wanted as (select * from (select unnest(string_to_array(parts[13], comma, ''))::int as "n", unnest(string_to_array(parts[14], comma, '')) collate "C" as "kind", unnest(string_to_array(parts[15], comma, '')) collate "C" as "id", unnest(string_to_array(parts[16], comma, '')) collate "C" as "run", unnest(string_to_array(parts[17], comma, '')) collate "C" as "label", unnest(string_to_array(parts[18], comma, ''))::json as "body", unnest(string_to_array(parts[19], comma, ''))::int as "revision", unnest(string_to_array(parts[20], comma, ''))::boolean as "remove") c where c.n <> all(conflicts)), removed as (
      delete from "docflow".records d using wanted c where c.remove and d.kind = c.kind and d.id = c.id
    )
    update "docflow".records d set revision = c.revision, run = c.run, label = c.label, body = c.body
    from wanted c where c.remove is not true and d.kind = c.kind and d.id = c.id;
  end if;
  if parts[39] <> '' then
    update "docflow".runs r
    set revision = c.revision, state = c.state, reason = c.reason, dismissed = c.dismissed, stages = c.stages,
      updated_at = moment, prune_at = moment + c.prune * interval '1 ms', cause = c.cause, marks = c.marks,
      ledger = coalesce(r.ledger || ',' || stamp || c.ledger || ']', stamp || c.ledger || ']', r.ledger), has_results = r.has_results or c.results is true
    from (select unnest(string_to_array(parts[39], comma, ''))::int as "n", unnest(string_to_array(parts[41], comma, ''))::int as "revision", unnest(string_to_array(parts[42], comma, '')) collate "C" as "state", unnest(string_to_array(parts[43], comma, '')) collate "C" as "reason", unnest(string_to_array(parts[44], comma, ''))::json as "stages", unnest(string_to_array(parts[45], comma, ''))::float8 as "prune", unnest(string_to_array(parts[46], comma, '')) collate "C" as "cause", unnest(string_to_array(parts[47], comma, ''))::jsonb as "marks", unnest(string_to_array(parts[48], comma, '')) collate "C" as "ledger", unnest(string_to_array(parts[49], comma, ''))::boolean as "results", unnest(string_to_array(parts[51], comma, ''))::boolean as "dismissed", unnest(run_rows) as place) c
    where r.ctid = c.place and c.n <> all(conflicts);
  end if;
  if parts[21] <> '' then
    insert into "docflow".runs (
      created_at, updated_at, prune_at, revision, id, workflow, plan, tenant, subject_kind, subject_id, state, reason,
      options, input, stages, cause, marks, ledger, has_results)
    select moment, moment, moment + prune * interval '1 ms', revision, id, workflow, plan, tenant, kind, subject, state,
      reason, options, input, stages, cause, marks, stamp || c.ledger || ']', results is true
    from (select unnest(string_to_array(parts[21], comma, ''))::int as "n", unnest(string_to_array(parts[22], comma, '')) collate "C" as "id", unnest(string_to_array(parts[23], comma, ''))::int as "revision", unnest(string_to_array(parts[24], comma, '')) collate "C" as "state", unnest(string_to_array(parts[25], comma, '')) collate "C" as "reason", unnest(string_to_array(parts[26], comma, ''))::json as "stages", unnest(string_to_array(parts[27], comma, ''))::float8 as "prune", unnest(string_to_array(parts[28], comma, '')) collate "C" as "cause", unnest(string_to_array(parts[29], comma, ''))::jsonb as "marks", unnest(string_to_array(parts[30], comma, '')) collate "C" as "ledger", unnest(string_to_array(parts[31], comma, ''))::boolean as "results", unnest(string_to_array(parts[32], comma, '')) collate "C" as "workflow", unnest(string_to_array(parts[33], comma, '')) collate "C" as "plan", unnest(string_to_array(parts[34], comma, '')) collate "C" as "tenant", unnest(string_to_array(parts[35], comma, '')) collate "C" as "kind", unnest(string_to_array(parts[36], comma, '')) collate "C" as "subject", unnest(string_to_array(parts[37], comma, ''))::json as "options", unnest(string_to_array(parts[38], comma, ''))::json as "input") c where c.n <> all(conflicts);
  end if;
  if parts[82] <> '' then
    insert into "docflow".results (created_at, attempt, item, run, stage, output)
    select moment, attempt, coalesce(item, 0), run, stage, output from (select unnest(string_to_array(parts[82], comma, ''))::int as "n", unnest(string_to_array(parts[83], comma, '')) collate "C" as "run", unnest(string_to_array(parts[84], comma, '')) collate "C" as "stage", unnest(string_to_array(parts[85], comma, ''))::int as "item", unnest(string_to_array(parts[86], comma, ''))::int as "attempt", unnest(string_to_array(parts[87], comma, ''))::json as "output") c where c.n <> all(conflicts);
  end if;
  if parts[88] <> '' then
    insert into "docflow".ledger (commit, at, position, step, run, entries)
    select number, moment, c.position, step, run, entries from (select unnest(string_to_array(parts[88], comma, ''))::int as "n", unnest(string_to_array(parts[89], comma, ''))::int as "step", unnest(string_to_array(parts[90], comma, '')) collate "C" as "run", unnest(string_to_array(parts[91], comma, ''))::json as "entries", unnest(string_to_array(parts[92], comma, ''))::bigint as "position") c where c.n <> all(conflicts);
  end if;
  
  if parts[52] <> '' then
    delete from "docflow".jobs where ctid = any(array(
      select place from (select unnest(string_to_array(parts[52], comma, ''))::int as "n", unnest(string_to_array(parts[55], comma, ''))::boolean as "again", unnest(job_rows) as place) c where c.again is null and c.n <> all(conflicts)));
  end if;
  if parts[56] <> '' then
    update "docflow".jobs j
    set worker = null, claimed_at = null, due_at = moment + c."delayMs" * interval '1 ms',
      failures = c.failures, losses = c.losses, snoozed_ms = c."snoozedMs", alone = c.alone, parked = c.parked is true
    from (select unnest(string_to_array(parts[56], comma, ''))::int as "n", unnest(string_to_array(parts[57], comma, ''))::bigint as "job", unnest(string_to_array(parts[58], comma, ''))::float8 as "delayMs", unnest(string_to_array(parts[59], comma, ''))::int as "failures", unnest(string_to_array(parts[60], comma, ''))::int as "losses", unnest(string_to_array(parts[61], comma, ''))::bigint as "snoozedMs", unnest(string_to_array(parts[62], comma, ''))::boolean as "alone", unnest(string_to_array(parts[63], comma, ''))::boolean as "parked") c where j.id = c.job and c.n <> all(conflicts);
  end if;
  -- A claim takes no run lock. The delete waits for one under way, and the update then sees it.
  if parts[64] <> '' then
    stopping := array(select run from (select unnest(string_to_array(parts[64], comma, ''))::int as "n", unnest(string_to_array(parts[65], comma, '')) collate "C" as "run") c where c.n <> all(conflicts));
    delete from "docflow".jobs where run = any(stopping) and claimed_at is null;
    update "docflow".jobs set stopped = true where run = any(stopping);
  end if;
  if parts[66] <> '' then
    update "docflow".jobs j set due_at = least(j.due_at, moment), parked = false
    from (select unnest(string_to_array(parts[66], comma, ''))::int as "n", unnest(string_to_array(parts[67], comma, '')) collate "C" as "run", unnest(string_to_array(parts[68], comma, '')) collate "C" as "stage") c where j.run = c.run and j.stage = c.stage and j.claimed_at is null and c.n <> all(conflicts);
  end if;
  
  if parts[93] <> '' then
    insert into "docflow".holds as h (ends_at, queue, tenant)
    select moment + max("forMs") * interval '1 ms', queue, coalesce(tenant, '')
    from (select unnest(string_to_array(parts[93], comma, ''))::int as "n", unnest(string_to_array(parts[94], comma, '')) collate "C" as "queue", unnest(string_to_array(parts[95], comma, '')) collate "C" as "tenant", unnest(string_to_array(parts[96], comma, ''))::float8 as "forMs") c where c.n <> all(conflicts) group by 2, 3 order by 2, 3
    on conflict (queue, tenant) do update set ends_at = greatest(h.ends_at, excluded.ends_at);
  end if;
  if parts[97] <> '' then
    delete from "docflow".holds where (queue, tenant) in (
      select queue, tenant from "docflow".holds
      where queue = any(array(select c.queue from (select unnest(string_to_array(parts[97], comma, ''))::int as "n", unnest(string_to_array(parts[98], comma, '')) collate "C" as "queue") c where c.n <> all(conflicts)))
      order by queue, tenant for update);
  end if;
  if hints is not null then
    perform pg_notify(channel, hints);
  end if;
end $$;

-- Only a shared batch has a lock timeout. It lasts as long as its transaction, which is this one statement.
create function "docflow".commit_changes(lists text, salt text, now_ms float8, channel text, hints text, shared boolean) returns integer[]
language plpgsql 
set plan_cache_mode = force_generic_plan set enable_seqscan = off set enable_bitmapscan = off
set enable_hashjoin = off set enable_mergejoin = off set enable_material = off set jit = off as $$
declare
  
  parts text[] := string_to_array(lists, E'\x1e' || salt);
  comma text := E'\x1f' || salt;
  conflicts integer[];
  moment timestamptz;
  applied record;
begin
  -- Anything else could have no rows in it, and so look like a success.
  if cardinality(parts) is distinct from 98 then
    raise 'The request has been altered. The driver must send text parameters unchanged.';
  end if;
  
  if current_setting('synchronous_commit') = 'off' then
    set local synchronous_commit = on;
  end if;
  if shared then
    set local lock_timeout = '100ms';
  elsif current_setting('transaction_isolation') <> 'read committed' then
    -- The caller's snapshot may show a guard's record that has since been removed. This lock then fails, and blocks no rewrite.
    perform from (select unnest(string_to_array(parts[2], comma, '')) collate "C" as "kind", unnest(string_to_array(parts[3], comma, '')) collate "C" as "id") c,
    lateral (select from "docflow".records where kind = c.kind and id = c.id for key share) d;
  end if;
  applied := "docflow".apply(parts, comma, now_ms, channel, hints);
  conflicts := applied.conflicts;
  moment := applied.moment;
  if parts[69] <> '' then
    insert into "docflow".jobs (created_at, due_at, run, stage, kind, queue, tenant, tenanted, priority, item, item_value, attempt)
    select moment, greatest(moment, moment + "delayMs" * interval '1 ms', to_timestamp("atMs" / 1000)),
    run, stage, kind, queue, tenant, tenant is not null, coalesce(priority, 0), coalesce(item, 0), value, attempt from (select unnest(string_to_array(parts[69], comma, ''))::int as "n", unnest(string_to_array(parts[70], comma, '')) collate "C" as "run", unnest(string_to_array(parts[71], comma, '')) collate "C" as "stage", unnest(string_to_array(parts[72], comma, '')) collate "C" as "kind", unnest(string_to_array(parts[73], comma, '')) collate "C" as "queue", unnest(string_to_array(parts[74], comma, ''))::int as "attempt", unnest(string_to_array(parts[75], comma, '')) collate "C" as "tenant", unnest(string_to_array(parts[76], comma, ''))::smallint as "priority", unnest(string_to_array(parts[77], comma, ''))::int as "item", unnest(string_to_array(parts[78], comma, ''))::json as "value", unnest(string_to_array(parts[79], comma, ''))::float8 as "delayMs", unnest(string_to_array(parts[80], comma, ''))::float8 as "atMs", unnest(string_to_array(parts[81], comma, ''))::boolean as "fits") c where c.n <> all(conflicts);
  end if;
  return conflicts;
end $$;

create function "docflow".settings_of(q text) returns jsonb language plpgsql 
set plan_cache_mode = force_generic_plan set enable_seqscan = off set enable_bitmapscan = off
set enable_hashjoin = off set enable_mergejoin = off set enable_material = off set jit = off as $$
begin
  return coalesce((select body::jsonb from "docflow".records where kind = 'queue' and id = q), '{}');
end $$;

-- A write, not just a lock: under REPEATABLE READ a claim with an old count must fail, not go ahead.
create function "docflow".lock_limits(queues text[]) returns void language plpgsql as $$
begin
  insert into "docflow".turns as t (queue)
  select q from unnest(queues) q
  where "docflow".settings_of(q) ?| '{concurrency,rate,tenantConcurrency,tenantRate,fair}' order by q collate "C"
  on conflict (queue) do update set tenant = t.tenant;
end $$;

create function "docflow".room(q text, t text, moment timestamptz, out slots bigint, out reopens timestamptz)
language plpgsql 
set plan_cache_mode = force_generic_plan set enable_seqscan = off set enable_bitmapscan = off
set enable_hashjoin = off set enable_mergejoin = off set enable_material = off set jit = off as $$
declare
  settings jsonb := "docflow".settings_of(q);
  concurrency int := settings->>(case when t is null then 'concurrency' else 'tenantConcurrency' end);
  rate jsonb := settings->(case when t is null then 'rate' else 'tenantRate' end);
  period interval := (rate->'perMs')::float8 * interval '1 ms';
  own text := coalesce('/' || t, '');
  oldest "docflow".starts;
  allowed bigint;
begin
  slots := 0;
  if settings->'paused' = 'true' then
    return;
  end if;
  if t is distinct from '' then
    select ends_at into reopens from "docflow".holds where queue = q and tenant = coalesce(t, '') and ends_at > moment;
    if found then
      return;
    end if;
  end if;
  slots := 2147483647;
  if concurrency is not null then
    slots := concurrency - (
      select sum(case
        when t is null then (select count(*) from "docflow".jobs where worker = w.id and queue = q)
        when t = '' then (select count(*) from "docflow".jobs where worker = w.id and queue = q and tenant is null)
        else (select count(*) from "docflow".jobs where worker = w.id and queue = q and tenant = t) end)
      from "docflow".workers w where lane = 0);
  end if;
  if rate is not null then
    select * into oldest from "docflow".starts where queue = q and scope = own and at > moment - period
    order by at, total limit 1;
    allowed := (rate->'count')::bigint - coalesce(
      (select total from "docflow".starts where queue = q and scope = own order by at desc, total desc limit 1) - oldest.before, 0);
    slots := least(slots, allowed);
    reopens := case when allowed <= 0 then oldest.at + period end;
  end if;
end $$;

create function "docflow".count_starts(q text, picked bigint[], moment timestamptz) returns void
language plpgsql 
set plan_cache_mode = force_generic_plan set enable_seqscan = off set enable_bitmapscan = off
set enable_hashjoin = off set enable_mergejoin = off set enable_material = off set jit = off as $$
declare
  settings jsonb := "docflow".settings_of(q);
  batch record;
  newest "docflow".starts;
begin
  for batch in
    select '' as scope, cardinality(picked) as size, settings->'rate' as rate where settings ? 'rate'
    union all
    select '/' || coalesce(tenant, ''), count(*), settings->'tenantRate' from "docflow".jobs
    where settings ? 'tenantRate' and id = any(picked) group by tenant
  loop
    select * into newest from "docflow".starts where queue = q and scope = batch.scope order by at desc, total desc limit 1;
    delete from "docflow".starts where queue = q and scope = batch.scope
      and at <= moment - (batch.rate->'perMs')::float8 * interval '1 ms';
    insert into "docflow".starts (at, before, total, queue, scope)
    values (greatest(moment, newest.at), coalesce(newest.total, 0), coalesce(newest.total, 0) + batch.size, q, batch.scope);
  end loop;
end $$;


create function "docflow".next_tenant(q text, previous text, kinds text[], barred text[], moment timestamptz) returns text
language plpgsql as $$
declare
  t text := (select tenant from "docflow".jobs where claimed_at is null and tenanted and not alone and not parked and queue = q and tenant > previous order by tenant limit 1);
  bound text;
  nearer text;
begin
  while t is not null loop
    exit when (select true from (
  select due.* from (
    with recursive steps(step) as (
      (select priority from "docflow".jobs where claimed_at is null and tenanted and not alone and not parked and queue = q and tenant = t and true order by 1 desc limit 1)
      union all
      select next.* from steps, lateral (select priority from "docflow".jobs where claimed_at is null and tenanted and not alone and not parked and queue = q and tenant = t and priority < step order by 1 desc limit 1) next
    ) select step from steps) priorities(level), lateral (
    select id, priority, due_at from "docflow".jobs where claimed_at is null and tenanted and not alone and not parked and queue = q and tenant = t and priority = level and true and due_at <= moment and kind = any(kinds) and kind <> all(barred)
    order by due_at, id limit 1) due
  limit 1) head);
    bound := (
      select tenant from "docflow".jobs where claimed_at is null and tenanted and not alone and not parked and queue = q and tenant > t order by tenant offset 1000 limit 1);
    if bound is null then
      return (select tenant from "docflow".jobs where claimed_at is null and tenanted and not alone and not parked and queue = q and tenant > t and due_at <= moment and kind = any(kinds) and kind <> all(barred) order by tenant limit 1);
    end if;
    nearer := (
      select tenant from "docflow".jobs where claimed_at is null and tenanted and not alone and not parked and queue = q and tenant > t and tenant < bound and due_at <= moment and kind = any(kinds) and kind <> all(barred)
      order by tenant limit 1);
    t := coalesce(nearer, bound);
  end loop;
  return t;
end $$;

create function "docflow".next_unheld(q text, held text[], kinds text[], barred text[], slots bigint, moment timestamptz)
returns bigint[] language plpgsql as $$
declare
  tenants text[];
begin
  if held <> '{}' then
    tenants := array(select * from (
    with recursive steps(step) as (
      (select tenant from "docflow".jobs where claimed_at is null and tenanted and not alone and not parked and queue = q and true order by 1 asc limit 1)
      union all
      select next.* from steps, lateral (select tenant from "docflow".jobs where claimed_at is null and tenanted and not alone and not parked and queue = q and tenant > step order by 1 asc limit 1) next
    ) select step from steps) t limit 250);
  end if;
  if held = '{}' or cardinality(tenants) = 250 then
    return array(
  select due.id from (
    with recursive steps(step) as (
      (select priority from "docflow".jobs where worker is null and not alone and not parked and queue = q and true order by 1 desc limit 1)
      union all
      select next.* from steps, lateral (select priority from "docflow".jobs where worker is null and not alone and not parked and queue = q and priority < step order by 1 desc limit 1) next
    ) select step from steps) priorities(level), lateral (
    select id from (select * from (
          select ctid, id, due_at from "docflow".jobs
          where worker is null and not alone and not parked and queue = q and priority = level and not tenanted and due_at <= moment 
            and kind = any(kinds) and kind <> all(barred)
          order by due_at, id limit slots for update skip locked) lane union all select * from (
          select ctid, id, due_at from "docflow".jobs
          where worker is null and not alone and not parked and queue = q and priority = level and tenanted and tenant <> all(held) and due_at <= moment 
            and kind = any(kinds) and kind <> all(barred)
          order by due_at, id limit slots for update skip locked) lane) lanes
    order by due_at, id limit slots) due
  limit slots);
  end if;
  return array(
    select locked.id from (
      select id from (
        (
  select due.* from (
    with recursive steps(step) as (
      (select priority from "docflow".jobs where worker is null and not alone and not parked and queue = q and true order by 1 desc limit 1)
      union all
      select next.* from steps, lateral (select priority from "docflow".jobs where worker is null and not alone and not parked and queue = q and priority < step order by 1 desc limit 1) next
    ) select step from steps) priorities(level), lateral (
    select id, priority, due_at from "docflow".jobs where worker is null and not alone and not parked and queue = q and priority = level and not tenanted and due_at <= moment and kind = any(kinds) and kind <> all(barred)
    order by due_at, id limit slots * 8) due
  limit slots * 8)
        union all
        select own.* from unnest(tenants) t, lateral (
  select due.* from (
    with recursive steps(step) as (
      (select priority from "docflow".jobs where claimed_at is null and tenanted and not alone and not parked and queue = q and tenant = t and true order by 1 desc limit 1)
      union all
      select next.* from steps, lateral (select priority from "docflow".jobs where claimed_at is null and tenanted and not alone and not parked and queue = q and tenant = t and priority < step order by 1 desc limit 1) next
    ) select step from steps) priorities(level), lateral (
    select id, priority, due_at from "docflow".jobs where claimed_at is null and tenanted and not alone and not parked and queue = q and tenant = t and priority = level and true and due_at <= moment and kind = any(kinds) and kind <> all(barred)
    order by due_at, id limit slots * 8) due
  limit slots * 8) own
        where t <> all(held)) heads
      order by priority desc, due_at, id offset 0) merged,
    lateral (
      select id from "docflow".jobs where id = merged.id and coalesce(worker, '') = '' and not alone and not parked and due_at <= moment and kind = any(kinds) and kind <> all(barred)
      for update skip locked) locked
    limit slots);
end $$;

create function "docflow".claim_in_turns(
  q text, kinds text[], barred text[], slots bigint, me "docflow".workers, moment timestamptz,
  out picked bigint[], out served text[], out reopens timestamptz
) language plpgsql 
set plan_cache_mode = force_generic_plan set enable_seqscan = off set enable_bitmapscan = off
set enable_hashjoin = off set enable_mergejoin = off set enable_material = off set jit = off as $$
declare
  previous text collate "C" := coalesce((select tenant from "docflow".turns where queue = q), '');
  t text collate "C" := previous;
  latest text;
  passed_over int := 0;
  found_room record;
  laps int := 0;
  ring text[] := '{}';
  rooms bigint[] := '{}';
  place int := 0;
  allowed bigint;
  job bigint;
begin
  picked := '{}';
  served := '{}';
  while cardinality(picked) < slots loop
    if laps < 2 then
      t := "docflow".next_tenant(q, t, kinds, barred, moment);
      laps := laps + (t is null or laps = 1 and t > previous)::int;
      t := coalesce(t, '');
    end if;
    if laps < 2 then
      found_room := "docflow".room(q, t, moment);
      allowed := found_room.slots;
      reopens := least(reopens, found_room.reopens);
      passed_over := passed_over + (allowed <= 0)::int;
      if passed_over = 250 then
        laps := 2;
        reopens := moment + interval '100 ms';
        update "docflow".turns set tenant = t where queue = q;
      end if;
    else
      place := place + 1;
      exit when place > cardinality(ring);
      t := ring[place];
      allowed := rooms[place];
    end if;
    continue when allowed <= 0;
    if t = '' then
      job := (
  select due.id from (
    with recursive steps(step) as (
      (select priority from "docflow".jobs where worker is null and not alone and not parked and queue = q and true order by 1 desc limit 1)
      union all
      select next.* from steps, lateral (select priority from "docflow".jobs where worker is null and not alone and not parked and queue = q and priority < step order by 1 desc limit 1) next
    ) select step from steps) priorities(level), lateral (
    select id from (select * from (
          select ctid, id, due_at from "docflow".jobs
          where worker is null and not alone and not parked and queue = q and priority = level and not tenanted and due_at <= moment 
            and kind = any(kinds) and kind <> all(barred)
          order by due_at, id limit 1 for update skip locked) lane) lanes
    order by due_at, id limit 1) due
  limit 1);
    else
      job := (
  select due.id from (
    with recursive steps(step) as (
      (select priority from "docflow".jobs where claimed_at is null and tenanted and not alone and not parked and queue = q and tenant = t and true order by 1 desc limit 1)
      union all
      select next.* from steps, lateral (select priority from "docflow".jobs where claimed_at is null and tenanted and not alone and not parked and queue = q and tenant = t and priority < step order by 1 desc limit 1) next
    ) select step from steps) priorities(level), lateral (
    select id from (select * from (
          select ctid, id, due_at from "docflow".jobs
          where claimed_at is null and tenanted and not alone and not parked and queue = q and tenant = t and priority = level and true and due_at <= moment 
            and kind = any(kinds) and kind <> all(barred)
          order by due_at, id limit 1 for update skip locked) lane) lanes
    order by due_at, id limit 1) due
  limit 1);
    end if;
    continue when job is null;
    update "docflow".jobs set worker = me.id, sequence = me.sequence, claimed_at = moment, attempt = attempt + 1 where id = job;
    picked := array_append(picked, job);
    ring := array_append(ring, t);
    rooms := array_append(rooms, allowed - 1);
    latest := t;
    if laps < 2 then
      served := array_append(served, t);
    end if;
  end loop;
  update "docflow".turns set tenant = latest where queue = q and latest is not null and passed_over < 250;
end $$;

create function "docflow".claim_steered(
  q text, kinds text[], barred text[], asked int, running int, me "docflow".workers, moment timestamptz,
  out picked bigint[], out reopens timestamptz
) language plpgsql 
set plan_cache_mode = force_generic_plan set enable_seqscan = off set enable_bitmapscan = off
set enable_hashjoin = off set enable_mergejoin = off set enable_material = off set jit = off as $$
declare
  settings jsonb := "docflow".settings_of(q);
  slots bigint := coalesce((settings->'scale')::int - running, asked);
  tenants text[] := '{}';
begin
  picked := '{}';
  -- A job that must run alone gets the room first, or a limit that is always full would starve it.
  if slots <= 0 or settings <> '{}' and exists(
    select from "docflow".jobs
    where worker is null and alone and not parked and queue = q and due_at <= moment and kind = any(kinds) and kind <> all(barred) and ("docflow".room(queue, null, moment)).slots > 0 and ("docflow".room(queue, coalesce(tenant, ''), moment)).slots > 0
  ) then
    return;
  end if;
  slots := least(slots, ("docflow".room(q, null, moment)).slots);
  if slots > 0 and (settings ?| '{tenantConcurrency,tenantRate}' or settings->'fair' = 'true') then
    select * into picked, tenants, reopens from "docflow".claim_in_turns(q, kinds, barred, slots, me, moment);
  elsif slots > 0 then
    tenants := array(select tenant from "docflow".holds where queue = q and tenant <> '' and ends_at > moment);
    picked := "docflow".next_unheld(q, tenants, kinds, barred, slots, moment);
    update "docflow".jobs set worker = me.id, sequence = me.sequence, claimed_at = moment, attempt = attempt + 1 where id = any(picked);
  end if;
  if picked <> '{}' then
    perform "docflow".count_starts(q, picked, moment);
  end if;
  select least(reopens, min(("docflow".room(q, t, moment)).reopens)) into reopens from unnest(array_append(tenants, null)) t;
end $$;

create function "docflow".floors(demands jsonb, now_ms float8) returns json language plpgsql 
set plan_cache_mode = force_generic_plan set enable_seqscan = off set enable_bitmapscan = off
set enable_hashjoin = off set enable_mergejoin = off set enable_material = off set jit = off as $$
declare
  began timestamptz := clock_timestamp();
  moment timestamptz := "docflow".clock(now_ms);
  earliest json;
begin
  select json_object_agg(queue, least((select min(due_at) from 
  generate_series(10, -11, -1) priorities(level), (values (false), (true)) parts(part), lateral (
    select due_at from "docflow".jobs where worker is null and not alone and not parked and queue = d.queue and priority = level and tenanted = part and kind = any(d.kinds)
    order by due_at limit 1) head), moment) - interval '1 s')
  into earliest from jsonb_to_recordset(demands) d(queue text, kinds text[]);
  return json_build_object('floors', earliest, 'tookMs', date_part('epoch', clock_timestamp() - began) * 1000);
end $$;

create function "docflow".exchange(
  lists text, salt text, now_ms float8, channel text, hints text,
  lease text, own_lane int, turn bigint, change_count int, demands jsonb, bars jsonb, solo boolean, marked boolean,
  floors jsonb
) returns text language plpgsql set lock_timeout = '500ms' 
set plan_cache_mode = force_generic_plan set enable_seqscan = off set enable_bitmapscan = off
set enable_hashjoin = off set enable_mergejoin = off set enable_material = off set jit = off as $$
declare
  
  parts text[] := string_to_array(lists, E'\x1e' || salt);
  comma text := E'\x1f' || salt;
  me "docflow".workers;
  fresh boolean;
  applied record;
  moment timestamptz;
  barred text[] := '{}';
  alone_waiting boolean;
  any_steered boolean;
  steered text[] := '{}';
  backed_up text[];
  locked tid[];
  picked bigint[] := '{}';
  demand record;
  taken record;
  reopens timestamptz;
  inserted_at timestamptz;
  claimed text;
  successors text;
  described json;
begin
  update "docflow".workers set sequence = turn, changes = change_count, conflicts = '{}'
  where id = lease and lane = own_lane and not closed and sequence < turn returning * into me;
  fresh := found;
  if not fresh then
    select * into me from "docflow".workers where id = lease and lane = own_lane and not closed for no key update;
    if not found then
      return null;
    end if;
  end if;
  if fresh and me.changes > 0 then
    applied := "docflow".apply(parts, comma, now_ms, channel, hints);
    moment := applied.moment;
    if applied.conflicts <> '{}' then
      update "docflow".workers set conflicts = applied.conflicts where id = lease and lane = own_lane returning * into me;
    end if;
  else
    moment := "docflow".clock(now_ms);
  end if;
  if bars is not null then
    barred := array(
      select c.barred from jsonb_to_recordset(bars) c(barred text, kind text, id text)
      where (select true from "docflow".records where kind = c.kind and id = c.id));
  end if;
  
  if floors is null then
    
    select
      array(select queue from jsonb_to_recordset(demands) d(queue text, kinds text[], "limit" int, running int) where d."limit" > 0 and (select true from "docflow".jobs where worker is null and not alone and not parked and queue = d.queue limit 1)),
      (select true from "docflow".records where kind = 'queue' limit 1) or (select true from "docflow".holds limit 1),
      coalesce((select true from "docflow".jobs where worker is null and alone limit 1), false)
    into backed_up, any_steered, alone_waiting;
  else
    
    select
      array(select queue from jsonb_to_recordset(demands) d(queue text, kinds text[], "limit" int, running int) where d."limit" > 0 and (select true from 
  generate_series(10, -11, -1) priorities(level), (values (false), (true)) parts(part), lateral (
    select due_at from "docflow".jobs where worker is null and not alone and not parked and queue = d.queue and priority = level and tenanted = part and due_at >= coalesce((floors->>d.queue)::timestamptz, '-infinity')
    order by due_at limit 1) head limit 1)),
      (select true from "docflow".records where kind = 'queue' limit 1) or (select true from "docflow".holds limit 1),
      coalesce((select true from "docflow".jobs where worker is null and alone limit 1), false)
    into backed_up, any_steered, alone_waiting;
  end if;
  if any_steered then
    steered := array(
      select queue from jsonb_to_recordset(demands) d(queue text, kinds text[], "limit" int, running int)
      where (select true from "docflow".records where kind = 'queue' and id = d.queue)
        or (select true from "docflow".holds where queue = d.queue and ends_at > moment limit 1));
    backed_up := array(select unnest(backed_up) except select unnest(steered));
  end if;
  inserted_at := moment;
  if fresh then
    
    if parts[69] <> '' then
      -- The marks do not allow for jobs that are left out.
      if not marked or me.conflicts <> '{}' or barred <> '{}' then
        backed_up := array(select queue from jsonb_to_recordset(demands) d(queue text, kinds text[], "limit" int, running int) where d."limit" > 0 and queue <> all(steered));
      end if;
      with inserted as (
        insert into "docflow".jobs (created_at, due_at, run, stage, kind, queue, tenant, tenanted, priority, item, item_value, attempt, worker, sequence, claimed_at)
        select moment, greatest(moment, moment + "delayMs" * interval '1 ms', to_timestamp("atMs" / 1000)),
    run, stage, kind, queue, tenant, tenant is not null, coalesce(priority, 0), coalesce(item, 0), value, attempt + mine::int,
          case when mine then me.id end, case when mine then turn end, case when mine then moment end
        from (
          select *, fits is true and queue <> all(steered) and queue <> all(backed_up) as mine
          from (select unnest(string_to_array(parts[69], comma, ''))::int as "n", unnest(string_to_array(parts[70], comma, '')) collate "C" as "run", unnest(string_to_array(parts[71], comma, '')) collate "C" as "stage", unnest(string_to_array(parts[72], comma, '')) collate "C" as "kind", unnest(string_to_array(parts[73], comma, '')) collate "C" as "queue", unnest(string_to_array(parts[74], comma, ''))::int as "attempt", unnest(string_to_array(parts[75], comma, '')) collate "C" as "tenant", unnest(string_to_array(parts[76], comma, ''))::smallint as "priority", unnest(string_to_array(parts[77], comma, ''))::int as "item", unnest(string_to_array(parts[78], comma, ''))::json as "value", unnest(string_to_array(parts[79], comma, ''))::float8 as "delayMs", unnest(string_to_array(parts[80], comma, ''))::float8 as "atMs", unnest(string_to_array(parts[81], comma, ''))::boolean as "fits") c where c.n <> all(me.conflicts) offset 0) c
        returning id, stage, attempt, queue, run, item, item_value, worker
      )
      select string_agg('[' || concat_ws(',', id, coalesce(to_json(stage), 'null'), attempt, item, coalesce(item_value, 'null'), coalesce(to_json(queue), 'null'), coalesce(to_json(run), 'null'), coalesce((select json_object_agg(o.stage, o.output) from "docflow".results o where o.run = j.run and o.item = 0), 'null')) || ']', ',')
      into successors from inserted j where worker is not null;
    end if;
    
    if steered <> '{}' and me.lane = 0 then
      perform "docflow".lock_limits(steered);
      moment := "docflow".clock(now_ms);
    end if;
    if solo then
      locked := array(
        select ctid from "docflow".jobs where 
  worker is null and alone and not parked and due_at <= moment and kind <> all(barred)
  and demands @> jsonb_build_array(jsonb_build_object('queue', queue, 'kinds', array[kind]))
  and case when queue <> all(steered) then true else ("docflow".room(queue, null, moment)).slots > 0 and ("docflow".room(queue, coalesce(tenant, ''), moment)).slots > 0 end order by due_at, id limit 1 for update skip locked);
    elsif backed_up <> '{}' and floors is null then
      locked := array(
        select j.ctid from (select * from jsonb_to_recordset(demands) d(queue text, kinds text[], "limit" int, running int) where queue = any(backed_up) offset 0) d,
        lateral (
  select due.ctid from (
    with recursive steps(step) as (
      (select priority from "docflow".jobs where worker is null and not alone and not parked and queue = d.queue and true order by 1 desc limit 1)
      union all
      select next.* from steps, lateral (select priority from "docflow".jobs where worker is null and not alone and not parked and queue = d.queue and priority < step order by 1 desc limit 1) next
    ) select step from steps) priorities(level), lateral (
    select ctid from (select * from (
          select ctid, id, due_at from "docflow".jobs
          where worker is null and not alone and not parked and queue = d.queue and priority = level and not tenanted and due_at <= moment 
            and kind = any(d.kinds) and kind <> all(barred)
          order by due_at, id limit d."limit" for update skip locked) lane union all select * from (
          select ctid, id, due_at from "docflow".jobs
          where worker is null and not alone and not parked and queue = d.queue and priority = level and tenanted and due_at <= moment 
            and kind = any(d.kinds) and kind <> all(barred)
          order by due_at, id limit d."limit" for update skip locked) lane) lanes
    order by due_at, id limit d."limit") due
  limit d."limit") j);
    elsif backed_up <> '{}' then
      locked := array(
        select j.ctid from (select * from jsonb_to_recordset(demands) d(queue text, kinds text[], "limit" int, running int) where queue = any(backed_up) offset 0) d,
        lateral (
  select due.ctid from generate_series(10, -11, -1) priorities(level), lateral (
    select ctid from (select * from (
          select ctid, id, due_at from "docflow".jobs
          where worker is null and not alone and not parked and queue = d.queue and priority = level and not tenanted and due_at <= moment and due_at >= coalesce((floors->>d.queue)::timestamptz, '-infinity')
            and kind = any(d.kinds) and kind <> all(barred)
          order by due_at, id limit d."limit" for update skip locked) lane union all select * from (
          select ctid, id, due_at from "docflow".jobs
          where worker is null and not alone and not parked and queue = d.queue and priority = level and tenanted and due_at <= moment and due_at >= coalesce((floors->>d.queue)::timestamptz, '-infinity')
            and kind = any(d.kinds) and kind <> all(barred)
          order by due_at, id limit d."limit" for update skip locked) lane) lanes
    order by due_at, id limit d."limit") due
  limit d."limit") j);
    end if;
    if locked <> '{}' then
      with updated as (
        update "docflow".jobs j set worker = me.id, sequence = me.sequence, claimed_at = moment, attempt = attempt + 1 where ctid = any(locked) returning id, priority, due_at, '[' || concat_ws(',', "docflow".job_json(j), coalesce(to_json(j.queue), 'null'), (select "docflow".run_json(r) || ',' || coalesce(case when r.has_results then (select json_object_agg(o.stage, o.output) from "docflow".results o where o.run = r.id and o.item = 0) end, 'null')::text
      from "docflow".runs r where r.id = j.run)) || ']' as claim
      )
      select string_agg(claim, ',' order by priority desc, due_at, id) into claimed from updated;
    end if;
    if steered <> '{}' and solo then
      perform "docflow".count_starts(queue, array[id], moment) from "docflow".jobs where worker = me.id and sequence = turn;
    elsif steered <> '{}' and me.lane = 0 then
      for demand in select * from jsonb_to_recordset(demands) d(queue text, kinds text[], "limit" int, running int) where queue = any(steered) loop
        taken := "docflow".claim_steered(demand.queue, demand.kinds, barred, demand."limit", demand.running, me, moment);
        picked := picked || taken.picked;
        reopens := least(reopens, taken.reopens);
      end loop;
    end if;
    -- An idle poll has nothing worth a disk flush: a crash that forgets its number also ends any call that had it.
    if me.changes = 0 and claimed is null and picked = '{}' then
      set local synchronous_commit = off;
    else
      
  if current_setting('synchronous_commit') = 'off' then
    set local synchronous_commit = on;
  end if;
    end if;
  else
    picked := array(select id from "docflow".jobs where worker = me.id and sequence = turn);
  end if;
  if picked <> '{}' then
    select concat_ws(',', claimed, string_agg('[' || concat_ws(',', "docflow".job_json(j), coalesce(to_json(j.queue), 'null'), (select "docflow".run_json(r) || ',' || coalesce(case when r.has_results then (select json_object_agg(o.stage, o.output) from "docflow".results o where o.run = r.id and o.item = 0) end, 'null')::text
      from "docflow".runs r where r.id = j.run)) || ']', ',' order by priority desc, due_at, id)) into claimed
    from "docflow".jobs j where id = any(picked);
  end if;
  if me.conflicts <> '{}' then
    
    with touched as materialized (
      select * from ((select unnest(string_to_array(parts[39], comma, ''))::int as "n", unnest(string_to_array(parts[40], comma, '')) collate "C" as "id") union all (select unnest(string_to_array(parts[21], comma, ''))::int as "n", unnest(string_to_array(parts[22], comma, '')) collate "C" as "id")) c where n = any(me.conflicts)
    ), tokens as materialized (select * from (select unnest(string_to_array(parts[52], comma, ''))::int as "n", unnest(string_to_array(parts[53], comma, ''))::bigint as "job", unnest(string_to_array(parts[54], comma, ''))::int as "attempt") c where n = any(me.conflicts))
    select json_agg(json_build_array(
      i,
      array(
        select r.run
        from touched c, lateral (select "docflow".run_json(r)::json as run from "docflow".runs r where id = c.id offset 0) r where c.n = i),
      array(
        select c.job from tokens c
        where c.n = i
          and (select attempt from "docflow".jobs where id = c.job and claimed_at is not null) is distinct from c.attempt)
    ) order by i) into described
    from (select distinct unnest(me.conflicts)) u(i);
  end if;
  if alone_waiting then
    alone_waiting := exists(select from "docflow".jobs where 
  worker is null and alone and not parked and due_at <= moment and kind <> all(barred)
  and demands @> jsonb_build_array(jsonb_build_object('queue', queue, 'kinds', array[kind]))
  and case when queue <> all(steered) then true else ("docflow".room(queue, null, moment)).slots > 0 and ("docflow".room(queue, coalesce(tenant, ''), moment)).slots > 0 end);
  end if;
  return concat(
    '[', me.changes, ',', coalesce(described, 'null'), ',[', claimed, '],', "docflow".epoch_ms(inserted_at), ',[', successors, '],',
    alone_waiting::text, ',', coalesce(ceil(date_part('epoch', reopens - moment) * 1000)::text, 'null'), ']');
end $$;

-- No worker could renew while the server was down, so each gets one more period after it starts.
create function "docflow".has_run_out(l "docflow".leases, now_ms float8) returns boolean language sql
  return greatest(l.expires_at, case when now_ms is null then pg_postmaster_start_time() + l.duration end)
    < "docflow".clock(now_ms);

create function "docflow".open_lease(lease text, duration_ms float8, offer json, now_ms float8) returns void language sql as $$
  with opened as (insert into "docflow".workers (id, lane) values (lease, 0), (lease, 1) on conflict do nothing returning id, lane)
  insert into "docflow".leases (id, duration, started_at, expires_at, offer)
  select id, duration_ms * interval '1 ms', moment, moment + duration_ms * interval '1 ms', offer
  from opened, "docflow".clock(now_ms) moment where lane = 0
$$;

create function "docflow".renew_lease(lease text, reports json, periods jsonb, now_ms float8) returns json language plpgsql

set plan_cache_mode = force_generic_plan set enable_seqscan = off set enable_bitmapscan = off
set enable_hashjoin = off set enable_mergejoin = off set enable_material = off set jit = off as $$
begin
  update "docflow".leases set expires_at = "docflow".clock(now_ms) + duration, progress = reports where id = lease;
  if not found then
    return null;
  end if;
  insert into "docflow".activity (at, queue, worker, attempts, succeeded, failed, delay_ms)
  select to_timestamp(at / 1000), queue, lease, attempts, succeeded, failed, "delayMs"
  from jsonb_to_recordset(periods) p(at float8, queue text, attempts int, succeeded int, failed int, "delayMs" float8)
  on conflict (at, queue, worker) do update
  set attempts = excluded.attempts, succeeded = excluded.succeeded, failed = excluded.failed, delay_ms = excluded.delay_ms;
  -- Written so that only the small index of stopped jobs can serve: the worker's own keeps every job that vacuum cannot take.
  return json_build_object(
    'stopped', array(select id from "docflow".jobs where stopped and worker || '' = lease order by id),
    'rescuable', 
      exists(select from "docflow".workers where closed) or exists(select from "docflow".leases l where "docflow".has_run_out(l, now_ms)));
end $$;

-- A closed worker's row stays for as long as it holds jobs.
create function "docflow".close_leases(ids text[]) returns void language plpgsql 
set plan_cache_mode = force_generic_plan set enable_seqscan = off set enable_bitmapscan = off
set enable_hashjoin = off set enable_mergejoin = off set enable_material = off set jit = off as $$
begin
  update "docflow".workers set closed = true where id = any(ids) and not closed;
  delete from "docflow".leases where id = any(ids);
  delete from "docflow".workers w where id = any(ids) and not exists(select from "docflow".jobs where worker = w.id);
end $$;

create function "docflow".rescue(after_job bigint, page_size int, now_ms float8) returns json language plpgsql

set plan_cache_mode = force_generic_plan set enable_seqscan = off set enable_bitmapscan = off
set enable_hashjoin = off set enable_mergejoin = off set enable_material = off set jit = off as $$
declare
  expired text[];
  orphans bigint[];
begin
  -- A row that is locked belongs to a worker in the middle of a call, or to another rescuer.
  expired := array(select id from "docflow".leases l where "docflow".has_run_out(l, now_ms) for update skip locked);
  perform "docflow".close_leases(array(
    select id from "docflow".workers where lane = 0 and (closed or id = any(expired)) for update skip locked));
  orphans := array(
    select j.id from "docflow".workers w, lateral (select id from "docflow".jobs where worker = w.id offset 0) j
    where w.lane = 0 and w.closed and j.id > after_job order by j.id limit page_size);
  -- Another rescuer may have put some of them back in the meantime, and a live worker have claimed them.
  return (
    select json_agg(('[' || concat_ws(',', "docflow".job_json(c), coalesce(to_json(c.queue), 'null'), (select "docflow".run_json(r) || ',' || coalesce(case when r.has_results then (select json_object_agg(o.stage, o.output) from "docflow".results o where o.run = r.id and o.item = 0) end, 'null')::text
      from "docflow".runs r where r.id = c.run)) || ']')::json order by id) from "docflow".jobs c
    where id = any(orphans) and (select closed from "docflow".workers where id = c.worker and lane = 0));
end $$;

create function "docflow".prune(batch_size int, only_run text, activity_kept_ms float8, now_ms float8) returns int
language plpgsql 
set plan_cache_mode = force_generic_plan set enable_seqscan = off set enable_bitmapscan = off
set enable_hashjoin = off set enable_mergejoin = off set enable_material = off set jit = off as $$
declare
  moment timestamptz := "docflow".clock(now_ms);
  ripe text[];
begin
  if only_run is null then
    ripe := array(select id from "docflow".runs r where prune_at <= moment and (select true from "docflow".jobs where run = r.id and not parked limit 1) is null order by prune_at, id limit batch_size for update skip locked);
  else
    ripe := array(select id from (select * from "docflow".runs where id = only_run for update skip locked) r where prune_at <= moment and (select true from "docflow".jobs where run = r.id and not parked limit 1) is null);
  end if;
  delete from "docflow".records where ctid = any(array(
    select d.ctid from "docflow".runs r,
    lateral (
      select ctid from "docflow".records where kind = r.subject_kind and id = r.subject_id and run = r.id
      for update skip locked) d
    where r.id = any(ripe)));
  delete from "docflow".jobs where run = any(ripe);
  delete from "docflow".results where run = any(ripe);
  delete from "docflow".ledger where run = any(ripe);
  delete from "docflow".runs where id = any(ripe);
  delete from "docflow".holds where ctid = any(array(
    select ctid from "docflow".holds where ends_at <= moment for update skip locked));
  -- A scope that is in use trims itself. No rate has a longer window than this.
  delete from "docflow".starts where ctid = any(array(
    select ctid from "docflow".starts where at < moment - interval '32 days' limit batch_size for update skip locked));
  delete from "docflow".activity where ctid = any(array(
    select ctid from "docflow".activity where at < moment - activity_kept_ms * interval '1 ms'
    limit batch_size for update skip locked));
  return cardinality(ripe);
end $$;

create function "docflow".publish(batch_size int) returns json language plpgsql 
set plan_cache_mode = force_generic_plan set enable_seqscan = off set enable_bitmapscan = off
set enable_hashjoin = off set enable_mergejoin = off set enable_material = off set jit = off as $$
declare
  head bigint;
  given int := 0;
begin
  if (select true from "docflow".ledger l where l.position = 0 limit 1) then
    select p.position into head from "docflow".published p for update;
    update "docflow".ledger l set position = head + waiting.place
    from (
      select ctid, row_number() over (order by commit, step) as place from (
        select ctid, commit, step from "docflow".ledger w where w.position = 0
        order by commit, step limit batch_size for update skip locked) w
    ) waiting
    where l.ctid = waiting.ctid;
    get diagnostics given = row_count;
    update "docflow".published set position = head + given;
  end if;
  return json_build_object('position', (select p.position from "docflow".published p), 'more', given = batch_size);
end $$;

create function "docflow".queue_loads(now_ms float8) returns setof text language sql 
set plan_cache_mode = force_generic_plan set enable_seqscan = off set enable_bitmapscan = off
set enable_hashjoin = off set enable_mergejoin = off set enable_material = off set jit = off as $$
  with moment as materialized (select "docflow".clock(now_ms) as t),
  counted as materialized (
    select d.queue, c.*, (select min(due_at) from 
  generate_series(10, -11, -1) priorities(level), (values (false), (true)) parts(part), lateral (
    select due_at from "docflow".jobs where worker is null and not alone and not parked and queue = d.queue and priority = level and tenanted = part and true
    order by due_at limit 1) head) as first
    from (
    with recursive steps(step) as (
      (select queue from "docflow".jobs where worker is null and not alone and not parked and true order by 1 asc limit 1)
      union all
      select next.* from steps, lateral (select queue from "docflow".jobs where worker is null and not alone and not parked and queue > step order by 1 asc limit 1) next
    ) select step from steps) d(queue), moment, lateral (
      select count(*) as jobs, count(*) filter (where due_at <= t) as due from (
        select due_at from "docflow".jobs where worker is null and not alone and not parked and queue = d.queue
        order by priority desc, tenanted, due_at limit 20001) few) c),
  share as materialized (select least(1, 8388608.0 / greatest(pg_relation_size('"docflow".jobs'), 1)) as share),
  sampled as materialized (
    select queue, round(count(*) / min(share)) as jobs, round(count(*) filter (where due_at <= t) / min(share)) as due
    from "docflow".jobs tablesample system ((select share * 100 from share)) repeatable (1), share, moment
    where worker is null and not alone and not parked and exists(select from counted where jobs > 20000) group by queue),
  parts as (
    select queue, coalesce(e.jobs, c.jobs) as jobs, coalesce(e.due, c.due) as due, 0 as running, first from counted c
    left join lateral (select jobs, due from sampled where queue = c.queue and c.jobs > 20000 and jobs > c.jobs) e on true
    union all
    select queue, 1, (due_at <= t)::int, 0, due_at from "docflow".jobs, moment where worker is null and alone and not parked
    union all
    select queue, 0, 0, 1, null from "docflow".workers w, lateral (select queue from "docflow".jobs where worker = w.id offset 0) j where lane = 0),
  loads as (
    select queue, sum(due) as due, sum(jobs - due) as scheduled, sum(running) as running,
      "docflow".epoch_ms(min(t)) - "docflow".epoch_ms(min(first)) as delay
    from parts, moment group by queue),
  held as (
    select queue, json_agg(json_build_object('tenant', nullif(tenant, ''), 'until', "docflow".epoch_ms(ends_at)) order by tenant) as holds
    from "docflow".holds, moment where ends_at > t group by queue)
  select json_strip_nulls(json_build_object(
    'queue', queue, 'due', coalesce(due, 0), 'scheduled', coalesce(scheduled, 0), 'running', coalesce(running, 0),
    'delayMs', greatest(delay, 0), 'holds', coalesce(holds, '[]')))::text
  from loads full join held using (queue) order by queue
$$;

create function "docflow".runs_in(keys bigint[], owner text) returns tid[] language sql stable 
set plan_cache_mode = force_generic_plan set enable_seqscan = off set enable_bitmapscan = off
set enable_hashjoin = off set enable_mergejoin = off set enable_material = off set jit = off as $$
  select case
    when owner is null then array(select ctid from "docflow".runs where hashtextextended(state || '/' || coalesce(subject_kind, '') || '/' || workflow, 0) = any(keys))
    else array(select ctid from "docflow".runs where tenant = owner and hashtextextended(state || '/' || coalesce(subject_kind, '') || '/' || workflow, 0) = any(keys))
  end
$$;
