import { LOCK_TIMEOUT, STABLE_PLANS } from "./apply.js"

const ALONE_AND_DUE = `
  worker is null and alone and due_at <= moment and kind <> all(barred)
  and request->'demands' @> jsonb_build_array(jsonb_build_object('queue', queue, 'kinds', array[kind]))`

/** The array fixes the rows once: as a join, the planner could run the limited scan again and claim too many. */
const claimWaiting = (s: string): string => `
    if (request->'alone')::boolean then
      picked := array(select id from ${s}.jobs where ${ALONE_AND_DUE} order by due_at, id limit 1 for update skip locked);
    else
      select coalesce(array_agg(j.id), '{}'), coalesce(array_agg(d.queue), '{}') into picked, picked_queues
      from jsonb_to_recordset(request->'demands') d(queue text, kinds text[], "limit" int),
      lateral (
        select id from ${s}.jobs
        where worker is null and not alone and queue = d.queue and due_at <= moment
          and kind = any(d.kinds) and kind <> all(barred)
        order by due_at, id limit d."limit" for update skip locked) j;
    end if;
    if picked <> '{}' then
      update ${s}.jobs set worker = me.id, sequence = turn, claimed_at = moment, attempt = attempt + 1
      where id = any(picked);
    end if;`

/**
 * New jobs stand last in their queues, so they get only the room that waiting jobs have left. Inserting those as
 * claimed gives what a claim after the insert would, and writes each row once.
 */
const insertSuccessors = (s: string): string => `
    if request ? 'jobs' then
      with room as materialized (
        select queue, kinds, "limit" - cardinality(array_positions(picked_queues, queue)) as slots
        from jsonb_to_recordset(request->'demands') d(queue text, kinds text[], "limit" int)
        where picked_queues is not null
      ), ranked as (
        select c.*, coalesce(
          count(r.slots) over (partition by c.queue order by c.place rows unbounded preceding) <= r.slots, false) as mine
        from rows from (
          jsonb_to_recordset(request->'jobs') as (n int, run text, stage text, kind text, queue text, attempt int)
        ) with ordinality c(n, run, stage, kind, queue, attempt, place)
        left join room r on r.queue = c.queue and c.kind = any(r.kinds) and c.kind <> all(barred)
        where c.n <> all(me.conflicts)
      ), inserted as (
        insert into ${s}.jobs (created_at, due_at, run, stage, kind, queue, attempt, worker, sequence, claimed_at)
        select moment, moment, run, stage, kind, queue, attempt + mine::int,
          case when mine then me.id end, case when mine then turn end, case when mine then moment end
        from ranked order by place
        returning id, stage, attempt, queue, run, worker
      )
      select json_agg(json_build_array(
        id, stage, attempt, queue, run,
        (select json_object_agg(o.stage, o.output) from ${s}.results o where o.run = j.run)))
      into successors from inserted j where worker is not null;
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
export const exchange = (s: string): string => `
create function ${s}.exchange(request jsonb) returns json language plpgsql
set lock_timeout = ${LOCK_TIMEOUT} ${STABLE_PLANS} as $$
declare
  me ${s}.workers;
  turn bigint := request->'sequence';
  fresh boolean;
  applied record;
  moment timestamptz;
  barred text[] := '{}';
  picked bigint[];
  picked_queues text[];
  claimed json;
  successors json;
  described json;
begin
  update ${s}.workers set sequence = turn, changes = (request->'changes')::int, conflicts = '{}'
  where id = request->>'worker' and not closed and sequence < turn returning * into me;
  fresh := found;
  if not fresh then
    select * into me from ${s}.workers where id = request->>'worker' and not closed for no key update;
    if not found then
      return null;
    end if;
  end if;
  if fresh and me.changes > 0 then
    applied := ${s}.apply(request);
    moment := applied.moment;
    if applied.conflicts <> '{}' then
      update ${s}.workers set conflicts = applied.conflicts where id = me.id returning * into me;
    end if;
  else
    moment := ${s}.clock((request->>'now')::float8);
  end if;
  if request ? 'bars' then
    barred := array(
      select c.barred from jsonb_to_recordset(request->'bars') c(barred text, kind text, id text)
      where (select true from ${s}.records where kind = c.kind and id = c.id));
  end if;
  if fresh then
    ${claimWaiting(s)}
    ${insertSuccessors(s)}
    -- An idle poll has nothing worth a disk flush: a crash that forgets its number also ends any call that had it.
    if me.changes = 0 and picked = '{}' then
      set local synchronous_commit = off;
    end if;
  else
    picked := array(select id from ${s}.jobs where worker = me.id and sequence = turn);
  end if;
  if picked <> '{}' then
    select json_agg(claim order by due_at, id) into claimed from ${s}.claims where id = any(picked);
  end if;
  if me.conflicts <> '{}' then
    ${describeConflicts(s)}
  end if;
  return json_build_array(
    me.changes, described, claimed, ${s}.epoch_ms(moment), successors,
    exists(select from ${s}.jobs where ${ALONE_AND_DUE}));
end $$;
`
