import { STABLE_PLANS } from "./apply.js"

/**
 * Commits are numbered before their transactions end, and so appear out of order. Positions are given only to
 * entries that have committed, by one publisher at a time, so they appear in order, whatever else is still open.
 */
export const publish = (s: string): string => `
create function ${s}.publish(batch_size int) returns json language plpgsql ${STABLE_PLANS} as $$
declare
  head bigint;
  given int := 0;
begin
  if (select true from ${s}.ledger l where l.position = 0 limit 1) then
    select p.position into head from ${s}.published p for update;
    update ${s}.ledger l set position = head + waiting.place
    from (
      select ctid, row_number() over (order by commit, step) as place from (
        select ctid, commit, step from ${s}.ledger w where w.position = 0
        order by commit, step limit batch_size for update skip locked) w
    ) waiting
    where l.ctid = waiting.ctid;
    get diagnostics given = row_count;
    update ${s}.published set position = head + given;
  end if;
  return json_build_object('position', (select p.position from ${s}.published p), 'more', given = batch_size);
end $$;
`
