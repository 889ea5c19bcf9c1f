import { STABLE_PLANS } from "./apply.js"

const MAX_PASSED_OVER = 250
/** Index entries that cost about as much to read as a few tenants do to look up. */
const STRIDE = 1000
/** A merge of tenants' jobs finds enough even if this many workers are claiming from it at the same instant. */
const RIVALS = 8

export const WAITING = "worker is null and not alone and not parked"
const TENANTS_WAITING = "claimed_at is null and tenanted and not alone and not parked"
export const CLAIMED = "worker = me.id, sequence = me.sequence, claimed_at = moment, attempt = attempt + 1"

export const hasRoom = (s: string): string =>
  `(${s}.room(queue, null, moment)).slots > 0 and (${s}.room(queue, coalesce(tenant, ''), moment)).slots > 0`

interface Scan {
  /** Picks an index, and a range of it that is ordered by priority. */
  readonly range: string
  /** Each picks a part of one priority that is ordered by due time. The parts are merged. */
  readonly lanes: ReadonlyArray<string>
  readonly kinds: string
  readonly limit: string
  /** No job that fell due before this is looked at, and nor are the dead index entries there. */
  readonly floor?: string | undefined
  /** What to give of each job. Default `id`. */
  readonly locator?: "id" | "ctid"
}

/** Every priority that a job can be given, highest first. */
export const LEVELS = "generate_series(10, -11, -1) priorities(level)"

/**
 * A subquery with each value that a column of an index has in a range of it, in order, at one lookup each. With `min`
 * or `max`, a plan that was made while the table was small could read the whole range.
 */
export const distinct = (s: string, column: string, range: string, order: "asc" | "desc" = "asc"): string => {
  const first = (condition: string): string =>
    `select ${column} from ${s}.jobs where ${range} and ${condition} order by 1 ${order} limit 1`
  return `(
    with recursive steps(step) as (
      (${first("true")})
      union all
      select next.* from steps, lateral (${first(`${column} ${order === "asc" ? ">" : "<"} step`)}) next
    ) select step from steps)`
}

/**
 * Steps from each priority that has jobs to the next. One scan in index order would read through all the jobs
 * scheduled for later at one priority before it reached those due at the next.
 */
const levelsIn = (s: string, range: string): string => `${distinct(s, "priority", range, "desc")} priorities(level)`

const scan = (s: string, { floor, kinds, lanes, limit, locator = "id", range }: Scan): string => `
  select due.${locator} from ${floor ? LEVELS : levelsIn(s, range)}, lateral (
    select ${locator} from (${lanes
      .map(
        (lane) => `select * from (
          select ctid, id, due_at from ${s}.jobs
          where ${range} and priority = level and ${lane} and due_at <= moment ${floor ? `and due_at >= ${floor}` : ""}
            and kind = any(${kinds}) and kind <> all(barred)
          order by due_at, id limit ${limit} for update skip locked) lane`
      )
      .join(" union all ")}) lanes
    order by due_at, id limit ${limit}) due
  limit ${limit}`

const IS_DUE = "due_at <= moment and kind = any(kinds) and kind <> all(barred)"
const ofTenant = (tenant: string): string => `${TENANTS_WAITING} and queue = q and tenant = ${tenant}`

/** The next jobs of one range, without locks. */
const peek = (s: string, range: string, lane: string, limit: string): string => `
  select due.* from ${levelsIn(s, range)}, lateral (
    select id, priority, due_at from ${s}.jobs where ${range} and priority = level and ${lane} and ${IS_DUE}
    order by due_at, id limit ${limit}) due
  limit ${limit}`

/** Locks a queue's next jobs, whoever's they are. `except` is an array of tenants. */
export const nextJobs = (
  s: string,
  of: Pick<Scan, "kinds" | "limit" | "floor" | "locator"> & { readonly queue: string; readonly except?: string }
): string =>
  scan(s, {
    ...of,
    range: `${WAITING} and queue = ${of.queue}`,
    lanes: ["not tenanted", of.except ? `tenanted and tenant <> all(${of.except})` : "tenanted"]
  })

/** The next tenant that has a job due. It steps over a tenant's many scheduled jobs, and reads through many tenants' few. */
const nextTenant = (s: string): string => `
create function ${s}.next_tenant(q text, previous text, kinds text[], barred text[], moment timestamptz) returns text
language plpgsql as $$
declare
  t text := (select tenant from ${s}.jobs where ${TENANTS_WAITING} and queue = q and tenant > previous order by tenant limit 1);
  bound text;
  nearer text;
begin
  while t is not null loop
    exit when (select true from (${peek(s, ofTenant("t"), "true", "1")}) head);
    bound := (
      select tenant from ${s}.jobs where ${TENANTS_WAITING} and queue = q and tenant > t order by tenant offset ${STRIDE} limit 1);
    if bound is null then
      return (select tenant from ${s}.jobs where ${TENANTS_WAITING} and queue = q and tenant > t and ${IS_DUE} order by tenant limit 1);
    end if;
    nearer := (
      select tenant from ${s}.jobs where ${TENANTS_WAITING} and queue = q and tenant > t and tenant < bound and ${IS_DUE}
      order by tenant limit 1);
    t := coalesce(nearer, bound);
  end loop;
  return t;
end $$;`

/**
 * Locks a queue's next jobs but for those of held tenants. A scan in claim order would read through all of theirs, so
 * while the queue has few tenants it merges the others' instead. Only the primary key can serve the lock's condition.
 */
const nextUnheld = (s: string): string => `
create function ${s}.next_unheld(q text, held text[], kinds text[], barred text[], slots bigint, moment timestamptz)
returns bigint[] language plpgsql as $$
declare
  tenants text[];
begin
  if held <> '{}' then
    tenants := array(select * from ${distinct(s, "tenant", `${TENANTS_WAITING} and queue = q`)} t limit ${MAX_PASSED_OVER});
  end if;
  if held = '{}' or cardinality(tenants) = ${MAX_PASSED_OVER} then
    return array(${nextJobs(s, { queue: "q", kinds: "kinds", limit: "slots", except: "held" })});
  end if;
  return array(
    select locked.id from (
      select id from (
        (${peek(s, `${WAITING} and queue = q`, "not tenanted", `slots * ${RIVALS}`)})
        union all
        select own.* from unnest(tenants) t, lateral (${peek(s, ofTenant("t"), "true", `slots * ${RIVALS}`)}) own
        where t <> all(held)) heads
      order by priority desc, due_at, id offset 0) merged,
    lateral (
      select id from ${s}.jobs where id = merged.id and coalesce(worker, '') = '' and not alone and not parked and ${IS_DUE}
      for update skip locked) locked
    limit slots);
end $$;`

/**
 * The first lap finds the tenants that have a job due, from where the last claim stopped. Those with room left go round
 * again. Rivals wait meanwhile, so after many tenants with no room it stops, and the next claim goes on from there.
 */
const claimInTurns = (s: string): string => `
create function ${s}.claim_in_turns(
  q text, kinds text[], barred text[], slots bigint, me ${s}.workers, moment timestamptz,
  out picked bigint[], out served text[], out reopens timestamptz
) language plpgsql ${STABLE_PLANS} as $$
declare
  previous text collate "C" := coalesce((select tenant from ${s}.turns where queue = q), '');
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
      t := ${s}.next_tenant(q, t, kinds, barred, moment);
      laps := laps + (t is null or laps = 1 and t > previous)::int;
      t := coalesce(t, '');
    end if;
    if laps < 2 then
      found_room := ${s}.room(q, t, moment);
      allowed := found_room.slots;
      reopens := least(reopens, found_room.reopens);
      passed_over := passed_over + (allowed <= 0)::int;
      if passed_over = ${MAX_PASSED_OVER} then
        laps := 2;
        reopens := moment + interval '100 ms';
        update ${s}.turns set tenant = t where queue = q;
      end if;
    else
      place := place + 1;
      exit when place > cardinality(ring);
      t := ring[place];
      allowed := rooms[place];
    end if;
    continue when allowed <= 0;
    if t = '' then
      job := (${scan(s, { range: `${WAITING} and queue = q`, lanes: ["not tenanted"], kinds: "kinds", limit: "1" })});
    else
      job := (${scan(s, { range: ofTenant("t"), lanes: ["true"], kinds: "kinds", limit: "1" })});
    end if;
    continue when job is null;
    update ${s}.jobs set ${CLAIMED} where id = job;
    picked := array_append(picked, job);
    ring := array_append(ring, t);
    rooms := array_append(rooms, allowed - 1);
    latest := t;
    if laps < 2 then
      served := array_append(served, t);
    end if;
  end loop;
  update ${s}.turns set tenant = latest where queue = q and latest is not null and passed_over < ${MAX_PASSED_OVER};
end $$;`

/** Claims from a queue that has settings or a hold. The caller has locked its limits. */
export const claims = (s: string): string => `
${nextTenant(s)}
${nextUnheld(s)}
${claimInTurns(s)}

create function ${s}.claim_steered(
  q text, kinds text[], barred text[], asked int, running int, me ${s}.workers, moment timestamptz,
  out picked bigint[], out reopens timestamptz
) language plpgsql ${STABLE_PLANS} as $$
declare
  settings jsonb := ${s}.settings_of(q);
  slots bigint := coalesce((settings->'scale')::int - running, asked);
  tenants text[] := '{}';
begin
  picked := '{}';
  -- A job that must run alone gets the room first, or a limit that is always full would starve it.
  if slots <= 0 or settings <> '{}' and exists(
    select from ${s}.jobs
    where worker is null and alone and not parked and queue = q and ${IS_DUE} and ${hasRoom(s)}
  ) then
    return;
  end if;
  slots := least(slots, (${s}.room(q, null, moment)).slots);
  if slots > 0 and (settings ?| '{tenantConcurrency,tenantRate}' or settings->'fair' = 'true') then
    select * into picked, tenants, reopens from ${s}.claim_in_turns(q, kinds, barred, slots, me, moment);
  elsif slots > 0 then
    tenants := array(select tenant from ${s}.holds where queue = q and tenant <> '' and ends_at > moment);
    picked := ${s}.next_unheld(q, tenants, kinds, barred, slots, moment);
    update ${s}.jobs set ${CLAIMED} where id = any(picked);
  end if;
  if picked <> '{}' then
    perform ${s}.count_starts(q, picked, moment);
  end if;
  select least(reopens, min((${s}.room(q, t, moment)).reopens)) into reopens from unnest(array_append(tenants, null)) t;
end $$;
`
