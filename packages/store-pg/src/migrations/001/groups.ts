import { STABLE_PLANS } from "./apply.js"
import { GROUP } from "./tables.js"

/**
 * Where the runs of some groups are, of one tenant or of all. The planner would take any group for one of average size,
 * and spend a second compiling a query over a small one. It cannot see into this.
 */
export const groups = (s: string): string => `
create function ${s}.runs_in(keys bigint[], owner text) returns tid[] language sql stable ${STABLE_PLANS} as $$
  select case
    when owner is null then array(select ctid from ${s}.runs where ${GROUP} = any(keys))
    else array(select ctid from ${s}.runs where tenant = owner and ${GROUP} = any(keys))
  end
$$;
`
