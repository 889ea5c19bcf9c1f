/** A run's results as one JSON object. */
export const resultsOf = (s: string, run: string): string =>
  `(select json_object_agg(o.stage, o.output) from ${s}.results o where o.run = ${run} and o.item = 0)`

/** A JSON array, as text, in a third of the time that `json_build_array` takes. No element may be null. */
export const arrayOf = (...elements: ReadonlyArray<string>): string =>
  `'[' || concat_ws(',', ${elements.join(", ")}) || ']'`
export const orNull = (json: string): string => `coalesce(${json}, 'null')`
export const quoted = (value: string): string => orNull(`to_json(${value})`)

/** A job's row as a claim. */
export const claimOf = (s: string, job: string): string =>
  arrayOf(
    `${s}.job_json(${job})`,
    quoted(`${job}.queue`),
    `(select ${s}.run_json(r) || ',' || ${orNull(`case when r.has_results then ${resultsOf(s, "r.id")} end`)}::text
      from ${s}.runs r where r.id = ${job}.run)`
  )

const RUN = arrayOf(
  quoted("r.id"),
  "r.revision",
  ...["r.workflow", "r.plan", "r.tenant", "r.subject_kind", "r.subject_id"].map(quoted),
  "r.input",
  `'"' || r.state || '"'`,
  quoted("r.reason"),
  "r.stages",
  orNull("r.options"),
  quoted("r.dismissed")
)

const jobOf = (s: string): string =>
  arrayOf(
    "j.id",
    quoted("j.stage"),
    "j.attempt, j.failures, j.losses, j.snoozed_ms",
    `${s}.epoch_ms(coalesce(j.claimed_at, j.due_at))`,
    quoted("j.worker"),
    "j.item",
    orNull("j.item_value"),
    `${s}.epoch_ms(j.due_at)`
  )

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
    'label', d.label, 'body', d.body);

create function ${s}.run_json(r ${s}.runs) returns text language sql stable return ${RUN};

create function ${s}.job_json(j ${s}.jobs) returns text language sql stable return ${jobOf(s)};
`
