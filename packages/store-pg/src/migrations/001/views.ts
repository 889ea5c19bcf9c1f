/** A run's results as one JSON object. */
export const resultsOf = (s: string, run: string): string =>
  `(select json_object_agg(o.stage, o.output) from ${s}.results o where o.run = ${run} and o.item = 0)`

/** Rows as the JSON that the ports return. The planner inlines all of these. */
export const views = (s: string): string => `
create function ${s}.epoch_ms(t timestamptz) returns bigint language sql stable
  return floor(date_part('epoch', t) * 1000 + 0.0005)::bigint;

-- The database's clock, unless a test sends its own.
create function ${s}.clock(now_ms float8) returns timestamptz language sql
  return coalesce(to_timestamp(now_ms / 1000), clock_timestamp());

create function ${s}.record_json(d ${s}.records) returns json language sql stable
  return json_build_object(
    'kind', d.kind, 'id', d.id, 'revision', d.revision, 'tenant', nullif(d.tenant, ''), 'key', d.key, 'run', d.run,
    'body', d.body);

create function ${s}.run_json(r ${s}.runs) returns json language sql stable
  return json_build_array(
    r.id, r.revision, r.workflow, r.plan, r.tenant, r.subject_kind, r.subject_id, r.input, r.state, r.reason, r.stages,
    r.options, r.dismissed);

create function ${s}.job_json(j ${s}.jobs) returns json language sql stable
  return json_build_array(
    j.id, j.stage, j.attempt, j.failures, j.losses, j.snoozed_ms, ${s}.epoch_ms(coalesce(j.claimed_at, j.due_at)),
    j.worker, j.item, j.item_value, ${s}.epoch_ms(j.due_at));

create view ${s}.claims as
select j.id, j.worker, j.priority, j.due_at, json_build_array(
  ${s}.job_json(j),
  j.queue,
  (select ${s}.run_json(r) from ${s}.runs r where r.id = j.run),
  ${resultsOf(s, "j.run")}) as claim
from ${s}.jobs j;
`
