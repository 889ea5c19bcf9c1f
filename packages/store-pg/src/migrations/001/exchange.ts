import { INSIST_ON_DURABILITY, NEW_JOB, STABLE_PLANS } from "./apply.js"
import { CLAIMED, hasRoom, nextJobs, WAITING } from "./claims.js"
import { heads } from "./floors.js"
import { has, PARTS, rows } from "./lists.js"
import { arrayOf, claimOf, orNull, quoted, resultsOf } from "./views.js"

const DEMANDS = `jsonb_to_recordset(demands) d(queue text, kinds text[], "limit" int, running int)`
const IN_ORDER = "priority desc, due_at, id"
const FLOOR = "coalesce((floors->>d.queue)::timestamptz, '-infinity')"

const aloneAndDue = (s: string): string => `
  worker is null and alone and not parked and due_at <= moment and kind <> all(barred)
  and demands @> jsonb_build_array(jsonb_build_object('queue', queue, 'kinds', array[kind]))
  and case when queue <> all(steered) then true else ${hasRoom(s)} end`

const survey = (s: string, waiting: string): string => `
    select
      array(select queue from ${DEMANDS} where d."limit" > 0 and (select true from ${waiting} limit 1)),
      (select true from ${s}.records where kind = 'queue' limit 1) or (select true from ${s}.holds limit 1),
      coalesce((select true from ${s}.jobs where worker is null and alone limit 1), false)
    into backed_up, any_steered, alone_waiting;`

/** A queue is steered if it has settings or a hold, and otherwise backed up if any job is waiting in it. */
const surveyQueues = (s: string): string => `
  if floors is null then
    ${survey(s, `${s}.jobs where ${WAITING} and queue = d.queue`)}
  else
    ${survey(s, heads(s, `due_at >= ${FLOOR}`))}
  end if;
  if any_steered then
    steered := array(
      select queue from ${DEMANDS}
      where (select true from ${s}.records where kind = 'queue' and id = d.queue)
        or (select true from ${s}.holds where queue = d.queue and ends_at > moment limit 1));
    backed_up := array(select unnest(backed_up) except select unnest(steered));
  end if;`

const successorOf = (s: string): string =>
  arrayOf(
    "id",
    quoted("stage"),
    "attempt, item",
    orNull("item_value"),
    quoted("queue"),
    quoted("run"),
    orNull(resultsOf(s, "j.run"))
  )

/**
 * In a queue where nothing waits, new jobs are the next in turn. The client marks those that the worker has room for.
 * Inserting them as claimed gives what a claim after the insert would, and writes each row once.
 */
const insertSuccessors = (s: string): string => `
    if ${has("jobs")} then
      -- The marks do not allow for jobs that are left out.
      if not marked or me.conflicts <> '{}' or barred <> '{}' then
        backed_up := array(select queue from ${DEMANDS} where d."limit" > 0 and queue <> all(steered));
      end if;
      with inserted as (
        insert into ${s}.jobs (${NEW_JOB.columns}, attempt, worker, sequence, claimed_at)
        select ${NEW_JOB.values}, attempt + mine::int,
          case when mine then me.id end, case when mine then turn end, case when mine then moment end
        from (
          select *, fits is true and queue <> all(steered) and queue <> all(backed_up) as mine
          from ${rows("jobs")} c where c.n <> all(me.conflicts) offset 0) c
        returning id, stage, attempt, queue, run, item, item_value, worker
      )
      select string_agg(${successorOf(s)}, ',')
      into successors from inserted j where worker is not null;
    end if;`

/** The arrays fix the rows once: as a join, the planner could run a limited scan again and claim too many. */
const nextOfEach = (s: string, floor: string | undefined): string => `array(
        select j.ctid from (select * from ${DEMANDS} where queue = any(backed_up) offset 0) d,
        lateral (${nextJobs(s, { queue: "d.queue", kinds: "d.kinds", limit: 'd."limit"', floor, locator: "ctid" })}) j)`

const claimWaiting = (s: string): string => `
    if steered <> '{}' and me.lane = 0 then
      perform ${s}.lock_limits(steered);
      moment := ${s}.clock(now_ms);
    end if;
    if solo then
      locked := array(
        select ctid from ${s}.jobs where ${aloneAndDue(s)} order by due_at, id limit 1 for update skip locked);
    elsif backed_up <> '{}' and floors is null then
      locked := ${nextOfEach(s, undefined)};
    elsif backed_up <> '{}' then
      locked := ${nextOfEach(s, FLOOR)};
    end if;
    if locked <> '{}' then
      with updated as (
        update ${s}.jobs j set ${CLAIMED} where ctid = any(locked) returning id, priority, due_at, ${claimOf(s, "j")} as claim
      )
      select string_agg(claim, ',' order by ${IN_ORDER}) into claimed from updated;
    end if;
    if steered <> '{}' and solo then
      perform ${s}.count_starts(queue, array[id], moment) from ${s}.jobs where worker = me.id and sequence = turn;
    elsif steered <> '{}' and me.lane = 0 then
      for demand in select * from ${DEMANDS} where queue = any(steered) loop
        taken := ${s}.claim_steered(demand.queue, demand.kinds, barred, demand."limit", demand.running, me, moment);
        picked := picked || taken.picked;
        reopens := least(reopens, taken.reopens);
      end loop;
    end if;`

const describeConflicts = (s: string): string => `
    with touched as materialized (
      select * from (${rows("updates", "n", "id")} union all ${rows("inserts", "n", "id")}) c where n = any(me.conflicts)
    ), tokens as materialized (select * from ${rows("settlements", "n", "job", "attempt")} c where n = any(me.conflicts))
    select json_agg(json_build_array(
      i,
      array(
        select r.run
        from touched c, lateral (select ${s}.run_json(r)::json as run from ${s}.runs r where id = c.id offset 0) r where c.n = i),
      array(
        select c.job from tokens c
        where c.n = i
          and (select attempt from ${s}.jobs where id = c.job and claimed_at is not null) is distinct from c.attempt)
    ) order by i) into described
    from (select distinct unnest(me.conflicts)) u(i);`

/** A worker's group commit. Its lane's row stays locked throughout, so that no rescue can close the lease half-way. */
export const exchange = (s: string): string => `
create function ${s}.exchange(
  lists text, salt text, now_ms float8, channel text, hints text,
  lease text, own_lane int, turn bigint, change_count int, demands jsonb, bars jsonb, solo boolean, marked boolean,
  floors jsonb
) returns text language plpgsql set lock_timeout = '500ms' ${STABLE_PLANS} as $$
declare
  ${PARTS}
  me ${s}.workers;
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
  update ${s}.workers set sequence = turn, changes = change_count, conflicts = '{}'
  where id = lease and lane = own_lane and not closed and sequence < turn returning * into me;
  fresh := found;
  if not fresh then
    select * into me from ${s}.workers where id = lease and lane = own_lane and not closed for no key update;
    if not found then
      return null;
    end if;
  end if;
  if fresh and me.changes > 0 then
    applied := ${s}.apply(parts, comma, now_ms, channel, hints);
    moment := applied.moment;
    if applied.conflicts <> '{}' then
      update ${s}.workers set conflicts = applied.conflicts where id = lease and lane = own_lane returning * into me;
    end if;
  else
    moment := ${s}.clock(now_ms);
  end if;
  if bars is not null then
    barred := array(
      select c.barred from jsonb_to_recordset(bars) c(barred text, kind text, id text)
      where (select true from ${s}.records where kind = c.kind and id = c.id));
  end if;
  ${surveyQueues(s)}
  inserted_at := moment;
  if fresh then
    ${insertSuccessors(s)}
    ${claimWaiting(s)}
    -- An idle poll has nothing worth a disk flush: a crash that forgets its number also ends any call that had it.
    if me.changes = 0 and claimed is null and picked = '{}' then
      set local synchronous_commit = off;
    else
      ${INSIST_ON_DURABILITY}
    end if;
  else
    picked := array(select id from ${s}.jobs where worker = me.id and sequence = turn);
  end if;
  if picked <> '{}' then
    select concat_ws(',', claimed, string_agg(${claimOf(s, "j")}, ',' order by ${IN_ORDER})) into claimed
    from ${s}.jobs j where id = any(picked);
  end if;
  if me.conflicts <> '{}' then
    ${describeConflicts(s)}
  end if;
  if alone_waiting then
    alone_waiting := exists(select from ${s}.jobs where ${aloneAndDue(s)});
  end if;
  return concat(
    '[', me.changes, ',', ${orNull("described")}, ',[', claimed, '],', ${s}.epoch_ms(inserted_at), ',[', successors, '],',
    alone_waiting::text, ',', ${orNull("ceil(date_part('epoch', reopens - moment) * 1000)::text")}, ']');
end $$;
`
