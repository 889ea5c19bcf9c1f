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
    // One state is an equality, so that the index also gives the order.
    states && (states.length === 1 ? `r.state = ${bind(states[0])}` : `r.state = any(${bind(states)})`),
    before !== undefined && `r.id < ${bind(before)}`,
    subject && `r.subject_kind = ${bind(subject.kind)}`,
    subject?.ids && `r.subject_id = any(${bind(subject.ids)})`,
    subject?.current && `r.id = (select run from ${s}.records where kind = r.subject_kind and id = r.subject_id)`,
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
