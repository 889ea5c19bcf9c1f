import { NEW_JOB, STABLE_PLANS } from "./apply.js"
import { CLAIMED, hasRoom, nextJobs, WAITING } from "./claims.js"

const DEMANDS = `jsonb_to_recordset(request->'demands') d(queue text, kinds text[], "limit" int, running int)`

const aloneAndDue = (s: string): string => `
  worker is null and alone and not parked and due_at <= moment and kind <> all(barred)
  and request->'demands' @> jsonb_build_array(jsonb_build_object('queue', queue, 'kinds', array[kind]))
  and case when queue <> all(steered) then true else ${hasRoom(s)} end`

/** A queue is steered if it has settings or a hold, and otherwise backed up if any job is waiting in it. */
const surveyQueues = (s: string): string => `
  select
    array(
      select queue from ${DEMANDS}
      where d."limit" > 0 and (select true from ${s}.jobs where ${WAITING} and queue = d.queue limit 1)),
    (select true from ${s}.records where kind = 'queue' limit 1) or (select true from ${s}.holds limit 1),
    coalesce((select true from ${s}.jobs where worker is null and alone limit 1), false)
  into backed_up, any_steered, alone_waiting;
  if any_steered then
    steered := array(
      select queue from ${DEMANDS}
      where (select true from ${s}.records where kind = 'queue' and id = d.queue)
        or (select true from ${s}.holds where queue = d.queue and ends_at > moment limit 1));
    backed_up := array(select unnest(backed_up) except select unnest(steered));
  end if;`

const describeSuccessors = (s: string): string => `json_agg(json_build_array(
        id, stage, attempt, item, item_value, queue, run,
        (select json_object_agg(o.stage, o.output) from ${s}.results o where o.run = j.run and o.item = 0)))`

/**
 * In a queue where nothing waits, new jobs are the next in turn. Inserting as claimed those that the worker has room
 * for gives what a claim after the insert would, and writes each row once.
 */
const insertSuccessors = (s: string): string => `
    -- The usual case of a worker that keeps up, with no ranking to plan or run.
    if request ? 'fits' and steered = '{}' and backed_up = '{}' and barred = '{}' then
      with inserted as (
        insert into ${s}.jobs (${NEW_JOB.columns}, attempt, worker, sequence, claimed_at)
        select ${NEW_JOB.values}, attempt + 1, me.id, turn, moment
        from jsonb_to_recordset(request->'jobs') c(${NEW_JOB.fields}) where c.n <> all(me.conflicts)
        returning id, stage, attempt, queue, run, item, item_value
      )
      select ${describeSuccessors(s)} into successors from inserted j;
    elsif request ? 'jobs' then
      with clear as materialized (
        select queue, kinds, "limit" from ${DEMANDS} where queue <> all(steered) and queue <> all(backed_up) and not solo
      ), ranked as (
        select c.*, coalesce(d."limit" >= count(d.queue) over (
          partition by c.queue order by coalesce(c.priority, 0) desc, c.ordinality rows unbounded preceding), false) as mine
        from rows from (jsonb_to_recordset(request->'jobs') as (${NEW_JOB.fields})) with ordinality c
        left join clear d on d.queue = c.queue and c.kind = any(d.kinds) and c.kind <> all(barred)
          and coalesce(c."delayMs", 0) = 0 and coalesce(to_timestamp(c."atMs" / 1000) <= moment, true)
        where c.n <> all(me.conflicts)
      ), inserted as (
        insert into ${s}.jobs (${NEW_JOB.columns}, attempt, worker, sequence, claimed_at)
        select ${NEW_JOB.values}, attempt + mine::int,
          case when mine then me.id end, case when mine then turn end, case when mine then moment end
        from ranked order by ordinality
        returning id, stage, attempt, queue, run, item, item_value, worker
      )
      select ${describeSuccessors(s)}
      into successors from inserted j where worker is not null;
    end if;`

/** The arrays fix the rows once: as a join, the planner could run a limited scan again and claim too many. */
const claimWaiting = (s: string): string => `
    if steered <> '{}' then
      perform ${s}.lock_limits(steered);
      moment := ${s}.clock((request->>'now')::float8);
    end if;
    if solo then
      picked := array(
        select id from ${s}.jobs where ${aloneAndDue(s)} order by due_at, id limit 1 for update skip locked);
    elsif backed_up <> '{}' then
      picked := array(
        select j.id from (select * from ${DEMANDS} where queue = any(backed_up) offset 0) d,
        lateral (${nextJobs(s, { queue: "d.queue", kinds: "d.kinds", limit: 'd."limit"' })}) j);
    end if;
    if picked <> '{}' then
      update ${s}.jobs set ${CLAIMED} where id = any(picked);
    end if;
    if steered <> '{}' and solo then
      perform ${s}.count_starts(queue, picked, moment) from ${s}.jobs where id = any(picked);
    elsif steered <> '{}' then
      for demand in select * from ${DEMANDS} where queue = any(steered) loop
        taken := ${s}.claim_steered(demand.queue, demand.kinds, barred, demand."limit", demand.running, me, moment);
        picked := picked || taken.picked;
        reopens := least(reopens, taken.reopens);
      end loop;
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
set lock_timeout = '500ms' ${STABLE_PLANS} as $$
declare
  me ${s}.workers;
  turn bigint := request->'sequence';
  fresh boolean;
  applied record;
  moment timestamptz;
  barred text[] := '{}';
  solo boolean := request->'alone';
  alone_waiting boolean;
  any_steered boolean;
  steered text[] := '{}';
  backed_up text[];
  picked bigint[] := '{}';
  demand record;
  taken record;
  reopens timestamptz;
  inserted_at timestamptz;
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
  ${surveyQueues(s)}
  inserted_at := moment;
  if fresh then
    ${insertSuccessors(s)}
    ${claimWaiting(s)}
    -- An idle poll has nothing worth a disk flush: a crash that forgets its number also ends any call that had it.
    if me.changes = 0 and picked = '{}' then
      set local synchronous_commit = off;
    end if;
  else
    picked := array(select id from ${s}.jobs where worker = me.id and sequence = turn);
  end if;
  if picked <> '{}' then
    select json_agg(claim order by priority desc, due_at, id) into claimed from ${s}.claims where id = any(picked);
  end if;
  if me.conflicts <> '{}' then
    ${describeConflicts(s)}
  end if;
  if alone_waiting then
    alone_waiting := exists(select from ${s}.jobs where ${aloneAndDue(s)});
  end if;
  return json_build_array(
    me.changes, described, claimed, ${s}.epoch_ms(inserted_at), successors,
    alone_waiting,
    ceil(date_part('epoch', reopens - moment) * 1000));
end $$;
`
