/** The Reader's filters as SQL. Every value is a parameter. */
import type { Reader } from "docflow"

export interface Statement {
  readonly params: Array<unknown>
  /** Returns the placeholder for `value`. */
  readonly bind: (value: unknown) => string
}

export const statement = (): Statement => {
  const params: Array<unknown> = []
  return { params, bind: (value) => `$${params.push(value)}` }
}

const all = (conditions: ReadonlyArray<string | false | undefined>): string =>
  conditions.filter(Boolean).join(" and ") || "true"

export const runConditions = (s: string, filter: Reader.RunFilter, now: number | null, { bind }: Statement): string => {
  const { before, ids, jobAgeMs, reason, stage, started, states, subject, tag, tenant, workflows } = filter
  const { changedBefore, changedFrom, dismissed, job, jobless } = filter
  const time = (ms: number): string => `to_timestamp(${bind(ms)}::float8 / 1000)`
  const hasStage = (condition: string): string =>
    `exists(select from json_array_elements(r.stages) e where ${condition})`
  const hasJob = (condition: string): string => `exists(select from ${s}.jobs j where j.run = r.id and ${condition})`
  return all([
    ids && `r.id = any(${bind(ids)})`,
    workflows && `r.workflow = any(${bind(workflows)})`,
    tenant !== undefined && `r.tenant = ${bind(tenant)}`,
    tag !== undefined && `(r.options->'tags')::jsonb ? ${bind(tag)}`,
    states && `r.state = any(${bind(states)})`,
    before !== undefined && `r.id < ${bind(before)}`,
    subject && `r.subject_kind = ${bind(subject.kind)}`,
    subject?.ids && `r.subject_id = any(${bind(subject.ids)})`,
    subject?.current && `r.id = (select run from ${s}.records where kind = r.subject_kind and id = r.subject_id)`,
    subject?.contains &&
      `(select strpos(lower(body->>${bind(subject.contains.field)}), lower(${bind(subject.contains.text)})) > 0
        from ${s}.records where kind = r.subject_kind and id = r.subject_id)`,
    started !== undefined && `(r.revision > 1 or ${hasJob("j.claimed_at is not null")}) = ${bind(started)}`,
    dismissed !== undefined && `r.dismissed is ${dismissed ? "true" : "not true"}`,
    changedFrom !== undefined && `r.updated_at >= ${time(changedFrom)}`,
    changedBefore !== undefined && `r.updated_at < ${time(changedBefore)}`,
    job !== undefined && `r.id = (select run from ${s}.jobs where id = ${bind(job)})`,
    jobless && `not ${hasJob("true")}`,
    stage &&
      hasStage(
        all([
          `e->>'state' = any(${bind(stage.states)})`,
          stage.name !== undefined && `e->>'name' = ${bind(stage.name)}`,
          stage.outcome && `e->>'outcome' = ${bind(stage.outcome)}`
        ])
      ),
    reason !== undefined && `(r.reason = ${bind(reason)} or ${hasStage(`e->>'reason' = ${bind(reason)}`)})`,
    jobAgeMs !== undefined &&
      hasJob(
        all([
          `j.created_at <= (select ${s}.clock(${bind(now)}) - ${bind(jobAgeMs)} * interval '1 ms')`,
          stage?.name !== undefined && `j.stage = ${bind(stage.name)}`
        ])
      )
  ])
}

const GROUP = "state, coalesce(subject_kind, ''), workflow"

/**
 * The runs that match, in order. A walk by id could pass a million runs of other workflows or states before its first
 * match, so a search with nothing narrower to go by steps through the groups, and takes the newest of each that fits.
 */
export const matchingRuns = (s: string, filter: Reader.RunFilter, now: number | null, sql: Statement): string => {
  const { ids, job, oldestFirst, states, subject, tenant, workflows } = filter
  const limit = `limit ${sql.bind(filter.limit ?? null)}`
  const order = `order by ${oldestFirst ? "r.updated_at, r.id" : "r.id desc"} ${limit}`
  if (ids || subject?.ids || job !== undefined || oldestFirst || (tenant !== undefined && !states)) {
    return `select * from ${s}.runs r where ${runConditions(s, filter, now, sql)} ${order}`
  }
  const fits = all([
    states && `g.state = any(${sql.bind(states)})`,
    subject && `g.kind = ${sql.bind(subject.kind)}`,
    workflows && `g.workflow = any(${sql.bind(workflows)})`
  ])
  const rest = runConditions(s, { ...filter, states: undefined, workflows: undefined }, now, sql)
  // The state is not a plain equality, so that only the groups' index can give this order.
  return `
    with recursive groups(state, kind, workflow) as (
      (select ${GROUP} from ${s}.runs order by 1, 2, 3 limit 1)
      union all
      select next.* from groups g, lateral (
        select ${GROUP} from ${s}.runs where (${GROUP}) > (g.state, g.kind, g.workflow) order by 1, 2, 3 limit 1) next
    )
    select r.* from (select * from groups g where ${fits} offset 0) g, lateral (
      select * from ${s}.runs r
      where r.state = any(array[g.state]) and coalesce(r.subject_kind, '') = g.kind and r.workflow = g.workflow and ${rest}
      order by r.state desc, r.id desc ${limit}) r
    ${order}`
}

export const recordConditions = (filter: Reader.RecordFilter, { bind }: Statement): string => {
  const { after, before, id, ids, key, keys, kind, tenant } = filter
  return all([
    `kind = ${bind(kind)}`,
    id !== undefined && `id = ${bind(id)}`,
    ids && `id = any(${bind(ids)})`,
    tenant !== undefined && `tenant = ${bind(tenant)} and tenant <> ''`,
    key && `tenant = ${bind(key.tenant ?? "")} and key = ${bind(key.key)}`,
    keys &&
      `(tenant, key) in (select * from unnest(${bind(keys.map(({ tenant }) => tenant ?? ""))}::text[], ${bind(keys.map(({ key }) => key))}::text[]))`,
    after !== undefined && `id > ${bind(after)}`,
    before !== undefined && `id < ${bind(before)}`
  ])
}
