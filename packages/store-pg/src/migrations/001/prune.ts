import { STABLE_PLANS } from "./apply.js"

const isRipe = (s: string): string =>
  `prune_at <= moment and (select true from ${s}.jobs where run = r.id and not parked limit 1) is null`

/** It waits for no lock, so it can neither deadlock nor hold up a worker for longer than one batch. */
export const prune = (s: string): string => `
create function ${s}.prune(batch_size int, only_run text, activity_kept_ms float8, now_ms float8) returns int
language plpgsql ${STABLE_PLANS} as $$
declare
  moment timestamptz := ${s}.clock(now_ms);
  ripe text[];
begin
  if only_run is null then
    ripe := array(select id from ${s}.runs r where ${isRipe(s)} order by prune_at, id limit batch_size for update skip locked);
  else
    ripe := array(select id from (select * from ${s}.runs where id = only_run for update skip locked) r where ${isRipe(s)});
  end if;
  delete from ${s}.records where ctid = any(array(
    select d.ctid from ${s}.runs r,
    lateral (
      select ctid from ${s}.records where kind = r.subject_kind and id = r.subject_id and run = r.id
      for update skip locked) d
    where r.id = any(ripe)));
  delete from ${s}.jobs where run = any(ripe);
  delete from ${s}.results where run = any(ripe);
  delete from ${s}.ledger where run = any(ripe);
  delete from ${s}.runs where id = any(ripe);
  delete from ${s}.holds where ctid = any(array(
    select ctid from ${s}.holds where ends_at <= moment for update skip locked));
  -- A scope that is in use trims itself. No rate has a longer window than this.
  delete from ${s}.starts where ctid = any(array(
    select ctid from ${s}.starts where at < moment - interval '32 days' limit batch_size for update skip locked));
  delete from ${s}.activity where ctid = any(array(
    select ctid from ${s}.activity where at < moment - activity_kept_ms * interval '1 ms'
    limit batch_size for update skip locked));
  return cardinality(ripe);
end $$;
`
