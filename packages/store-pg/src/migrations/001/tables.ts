// A query must repeat these exactly to use their indexes. A hash is much cheaper to index than the three texts.
export const GROUP = "hashtextextended(state || '/' || coalesce(subject_kind, '') || '/' || workflow, 0)"
export const BEGUN = "(attempt > 0 or item > 0)"

/** Leaves room beside each index entry for that of the row's next version, which would otherwise split every page. */
const TWO_VERSIONS = "fillfactor = 45"

/**
 * Users' values are `json`, not `jsonb`: it keeps any string, NUL included, and the order of keys. Ids sort bytewise.
 * There are no foreign keys, since a run's rows are only ever written together with it, under its lock.
 */
export const tables = (s: string): string => `
create sequence ${s}.numbers;
create sequence ${s}.commits;

create table ${s}.records (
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
create unique index records_by_key on ${s}.records (kind, tenant, key) where key is not null;

-- A text that contains another has all of its trigrams. The cost keeps the planner from working them out for every row.
create function ${s}.trigrams(t text) returns text[] language plpgsql immutable strict cost 1000 as $$
begin
  return array(select substr(t, start, 3) from generate_series(1, length(t) - 2) start);
end $$;
create index records_by_label on ${s}.records using gin (${s}.trigrams(label))
  with (gin_pending_list_limit = 256) where label is not null;

-- The spare room lets most of a run's updates stay on its page and touch no index.
-- "cause" and "marks" repeat what searches and tallies need of the JSON. "ledger" is the start of the run's ledger, so
-- that a job which succeeds at once writes no row in the table of that name: [commit, epoch ms, step, entries], and so on.
create table ${s}.runs (
  created_at timestamptz not null,
  updated_at timestamptz not null,
  prune_at timestamptz,
  revision integer not null,
  has_results boolean not null default false,
  dismissed boolean,
  id text collate "C" primary key with (${TWO_VERSIONS}),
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
create index runs_by_subject on ${s}.runs (subject_kind, subject_id) where subject_id is not null;
create index runs_by_group on ${s}.runs ((${GROUP}), id);
create index runs_by_tenant on ${s}.runs (tenant, (${GROUP}), id) where tenant is not null;
create index runs_by_mark on ${s}.runs using gin (marks) with (gin_pending_list_limit = 256) where marks is not null;
create index runs_to_prune on ${s}.runs (prune_at) where prune_at is not null;

-- Live jobs only. Every row is deleted in the end, so vacuum goes by their number and not their share.
create table ${s}.jobs (
  id bigint generated always as identity (start with 1001) primary key with (${TWO_VERSIONS}),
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
create index jobs_in_claim_order on ${s}.jobs (queue, priority desc, tenanted, due_at, id)
  where worker is null and not alone and not parked;
create index jobs_in_tenant_order on ${s}.jobs (queue, tenant, priority desc, due_at, id)
  where claimed_at is null and tenanted and not alone and not parked;
create index jobs_alone on ${s}.jobs (due_at, id) where worker is null and alone;
create index jobs_by_worker on ${s}.jobs (worker, queue, tenant) where worker is not null;
create index jobs_begun on ${s}.jobs (run) where worker is null and ${BEGUN};
create index jobs_stopped on ${s}.jobs (id) where stopped;
create index jobs_by_run on ${s}.jobs (run, item) with (${TWO_VERSIONS});

-- Item 0 is the stage's own result.
create table ${s}.results (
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
create table ${s}.ledger (
  commit bigint not null,
  at timestamptz not null,
  position bigint,
  step integer not null,
  run text collate "C" not null,
  entries json not null,
  primary key (run, commit, step)
);
create index ledger_outbox on ${s}.ledger (position, commit, step) where position is not null;

-- One row: the last position given. Publishers take turns at its lock.
create table ${s}.published (position bigint not null) with (fillfactor = 20);
-- A table with no primary key needs this to be updated in a database that publishes all its tables.
alter table ${s}.published replica identity full;
insert into ${s}.published values (0);

-- Two rows for each worker, one for each lane. They describe its last exchange, so that a repeat gets the same reply.
create table ${s}.workers (
  id text collate "C" not null,
  lane smallint not null,
  closed boolean not null default false,
  sequence bigint not null default 0,
  changes integer not null default 0,
  conflicts integer[] not null default '{}',
  primary key (id, lane)
) with (fillfactor = 20);

-- One for each worker that is not closed. It is a row apart, so that a long exchange delays no renewal.
create table ${s}.leases (
  id text collate "C" primary key,
  duration interval not null,
  started_at timestamptz not null,
  expires_at timestamptz not null,
  offer json not null,
  progress json not null default '{}'
) with (fillfactor = 20);

create table ${s}.activity (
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
create table ${s}.holds (
  ends_at timestamptz not null,
  queue text collate "C" not null,
  tenant text collate "C" not null,
  primary key (queue, tenant)
);

-- The row that claims lock on a queue with shared limits, and the tenant that it served last.
create table ${s}.turns (
  queue text collate "C" primary key,
  tenant text collate "C" not null default ''
) with (fillfactor = 20);

-- Recent claims under a rate, as running totals, so that counting a window takes two lookups.
-- The scope is empty for a whole queue, or else a slash and the tenant.
create table ${s}.starts (
  at timestamptz not null,
  before bigint not null,
  total bigint not null,
  queue text collate "C" not null,
  scope text collate "C" not null,
  primary key (queue, scope, at, total)
);
`
