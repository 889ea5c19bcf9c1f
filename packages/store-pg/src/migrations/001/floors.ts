import { STABLE_PLANS } from "./apply.js"
import { LEVELS, WAITING } from "./claims.js"

/** The claim index holds each queue's jobs in these parts, and each part in order of due time. */
export const CLAIM_PARTS = `${LEVELS}, (values (false), (true)) parts(part)`
export const inPart = (queue: string): string =>
  `${WAITING} and queue = ${queue} and priority = level and tenanted = part`

/** When the first waiting job in each part of `d.queue` falls due. */
export const heads = (s: string, condition: string): string => `
  ${CLAIM_PARTS}, lateral (
    select due_at from ${s}.jobs where ${inPart("d.queue")} and ${condition}
    order by due_at limit 1) head`

/**
 * For each queue, a time before which none of these kinds is waiting, and how long it took to find out. The second
 * that it takes off allows for commits under way.
 */
export const floors = (s: string): string => `
create function ${s}.floors(demands jsonb, now_ms float8) returns json language plpgsql ${STABLE_PLANS} as $$
declare
  began timestamptz := clock_timestamp();
  moment timestamptz := ${s}.clock(now_ms);
  earliest json;
begin
  select json_object_agg(queue, least((select min(due_at) from ${heads(s, "kind = any(d.kinds)")}), moment) - interval '1 s')
  into earliest from jsonb_to_recordset(demands) d(queue text, kinds text[]);
  return json_build_object('floors', earliest, 'tookMs', date_part('epoch', clock_timestamp() - began) * 1000);
end $$;
`
