/** The Reader's filters as SQL. Every value is a parameter. */
import type { Reader } from "docflow"
import { CLAIM_PARTS, inPart } from "../migrations/001/floors.js"
import { BEGUN, GROUP } from "../migrations/001/tables.js"
import { reasonMark, stageMark, tagMark, UNMARKED } from "./marks.js"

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

const jobIs = (s: string, standing: Reader.RunFilter["hasJob"], now: number | null, bind: Statement["bind"]): string =>
  standing === "begun" ? BEGUN : `due_at ${standing === "due" ? "<=" : ">"} (select ${s}.clock(${bind(now)}))`

/** Marks answer for most runs, which spares parsing their stages. */
const stageIs = (
  { name, outcome, states }: NonNullable<Reader.RunFilter["stage"]>,
  bind: Statement["bind"]
): string => {
  const parsed = `exists(select from json_array_elements(r.stages) e where ${all([
    `e->>'state' = any(${bind(states)})`,
    name !== undefined && `e->>'name' = ${bind(name)}`,
    outcome && `e->>'outcome' = ${bind(outcome)}`
  ])})`
  if (name === undefined) return parsed
  const marked = `r.marks ?| ${bind(states.map((state) => stageMark(name, state)))}`
  return `case when r.state = any(${bind(UNMARKED)}) then ${parsed} else ${all([marked, outcome && parsed])} end`
}

export const runConditions = (s: string, filter: Reader.RunFilter, now: number | null, { bind }: Statement): string => {
  const { before, ids, jobAgeMs, reason, stage, started, states, subject, tag, tenant, workflows } = filter
  const { changedBefore, changedFrom, dismissed, job, jobless } = filter
  const time = (ms: number): string => `to_timestamp(${bind(ms)}::float8 / 1000)`
  // The offset keeps each a lookup by run. Otherwise the planner may read all jobs first.
  const hasJob = (condition: string): string =>
    `exists(select from ${s}.jobs j where j.run = r.id and ${condition} offset 0)`
  // Cheapest first, since a walk tests them in this order.
  return all([
    ids && `r.id = any(${bind(ids)})`,
    workflows && `r.workflow = any(${bind(workflows)})`,
    tenant !== undefined && `r.tenant = ${bind(tenant)}`,
    states && `r.state = any(${bind(states)})`,
    before !== undefined && `r.id < ${bind(before)}`,
    subject && `r.subject_kind = ${bind(subject.kind)}`,
    subject?.ids && `r.subject_id = any(${bind(subject.ids)})`,
    dismissed !== undefined && `r.dismissed is ${dismissed ? "true" : "not true"}`,
    changedFrom !== undefined && `r.updated_at >= ${time(changedFrom)}`,
    changedBefore !== undefined && `r.updated_at < ${time(changedBefore)}`,
    tag !== undefined && `r.marks ? ${bind(tagMark(tag))}`,
    reason !== undefined && `r.marks ? ${bind(reasonMark(reason))}`,
    stage && stageIs(stage, bind),
    job !== undefined && `r.id = (select run from ${s}.jobs where id = ${bind(job)})`,
    started !== undefined && `(r.revision > 1 or ${hasJob("j.claimed_at is not null")}) = ${bind(started)}`,
    filter.hasJob &&
      hasJob(all([jobIs(s, filter.hasJob, now, bind), filter.queues && `queue = any(${bind(filter.queues)})`])),
    jobless && `not ${hasJob("true")}`,
    jobAgeMs !== undefined &&
      hasJob(
        all([
          `j.created_at <= (select ${s}.clock(${bind(now)}) - ${bind(jobAgeMs)} * interval '1 ms')`,
          stage?.name !== undefined && `j.stage = ${bind(stage.name)}`
        ])
      ),
    subject?.current && `r.id = (select run from ${s}.records where kind = r.subject_kind and id = r.subject_id)`,
    subject?.contains !== undefined &&
      `(select strpos(label, ${bind(subject.contains)}) > 0 from ${s}.records where kind = r.subject_kind and id = r.subject_id)`
  ])
}

/** Up to this many ids are quicker to sort than a walk is to find a page of them. */
const MAX_CANDIDATES = 20_000
const GLANCED_PAGES = 4

const newestFirst = (filter: Reader.RunFilter, { bind }: Statement): string =>
  `order by r.id desc limit ${bind(filter.limit ?? null)}`

/**
 * Steps through the groups of runs that share a state, a kind of subject and a workflow, of one tenant or of all.
 * `fitting` has those that the filter allows.
 */
const withGroups = (
  s: string,
  { states, subject, tenant, workflows }: Reader.RunFilter,
  { bind }: Statement
): string => {
  const own = all([tenant !== undefined && `tenant = ${bind(tenant)}`])
  const first = (condition: string): string =>
    `select ${GROUP}, state, subject_kind, workflow from ${s}.runs where ${own} and ${condition} order by 1 limit 1`
  const fits = all([
    states && `g.group_state = any(${bind(states)})`,
    subject && `g.group_kind = ${bind(subject.kind)}`,
    workflows && `g.group_workflow = any(${bind(workflows)})`
  ])
  return `
    with recursive groups(key, group_state, group_kind, group_workflow) as (
      (${first("true")}) union all select next.* from groups g, lateral (${first(`${GROUP} > g.key`)}) next
    ), fitting as materialized (select key from groups g where ${fits})`
}

/** The coalesce hides what the planner would misjudge: expecting few matches, it would sort a group and compile the query. */
const opaque = (conditions: string): string => `coalesce(${conditions}, false)`

/** A subquery with the runs that match, in no order. */
export const tallied = (s: string, filter: Reader.RunFilter, now: number | null, sql: Statement): string => `(
  ${withGroups(s, filter, sql)}
  select r.* from ${s}.runs r
  where r.ctid = any((select ${s}.runs_in(array(select key from fitting), ${sql.bind(filter.tenant ?? null)}))::tid[])
    and ${opaque(runConditions(s, filter, now, sql))})`

/** A walk by id could pass a million runs of other workflows or states, so this takes the newest of each group. */
const byGroup = (s: string, filter: Reader.RunFilter, now: number | null, sql: Statement): string => {
  const { before, limit = null, tenant } = filter
  const range = runConditions(s, { before, tenant }, now, sql)
  const matches = opaque(runConditions(s, filter, now, sql))
  // The group is not a plain equality, so that only the groups' indexes can give this order.
  const newest = (condition: string, count: number | null): string => `
    fitting g, lateral (
      select * from ${s}.runs r where ${GROUP} = any(array[g.key]) and ${range} and ${condition}
      order by ${GROUP} desc, r.id desc limit ${sql.bind(count)}) r`
  // If a glance at each group finds a page of matches, no group need be read further back, even one that has none.
  const floor = limit
    ? `coalesce((select r.id from ${newest("true", GLANCED_PAGES * limit)} where ${matches}
        order by r.id desc offset ${sql.bind(limit - 1)} limit 1), '')`
    : "''"
  return `
    ${withGroups(s, filter, sql)}
    select r.* from ${newest(`r.id >= ${floor} and ${matches}`, limit)}
    ${newestFirst(filter, sql)}`
}

/** Where an index can give them, the ids of some runs among which are all that match. */
const candidates = (
  s: string,
  filter: Reader.RunFilter,
  now: number | null,
  { bind }: Statement
): string | undefined => {
  const { hasJob, queues, reason, subject, tag } = filter
  const mark = tag !== undefined ? tagMark(tag) : reason !== undefined ? reasonMark(reason) : undefined
  if (mark !== undefined) return `select id from ${s}.runs where marks ? ${bind(mark)}`
  const begun = `
    select run from ${s}.jobs where worker is not null union all select run from ${s}.jobs where worker is null and ${BEGUN}`
  if (hasJob === "begun") return begun
  if (hasJob && queues) {
    return `
      select run from unnest(${bind(queues)}::text[]) q, ${CLAIM_PARTS}, lateral (
        select run from ${s}.jobs where ${inPart("q")} and ${jobIs(s, hasJob, now, bind)}
        order by due_at limit ${MAX_CANDIDATES}) j
      union all ${begun}`
  }
  if (!subject?.current || subject.contains === undefined || [...subject.contains].length < 3) return undefined
  return `
    select run from ${s}.records
    where label is not null and ${s}.trigrams(label) @> ${s}.trigrams(${bind(subject.contains)})`
}

/** The runs that match, in order. */
export const matchingRuns = (s: string, filter: Reader.RunFilter, now: number | null, sql: Statement): string => {
  const { ids, job, oldestFirst, subject } = filter
  const among = (runs: string): string => `select r.* from ${runs} where ${runConditions(s, filter, now, sql)}`
  if (oldestFirst) return `${among(`${s}.runs r`)} order by r.updated_at, r.id limit ${sql.bind(filter.limit ?? null)}`
  if (ids || subject?.ids || job !== undefined) return `${among(`${s}.runs r`)} ${newestFirst(filter, sql)}`
  const found = candidates(s, filter, now, sql)
  if (found === undefined) return byGroup(s, filter, now, sql)
  const isFew = `(select count(*) < ${MAX_CANDIDATES} from found)`
  return `
    with found(id) as materialized (${found} limit ${MAX_CANDIDATES})
    (${among(`
      (select distinct id as candidate from found where ${isFew} order by 1 desc) c,
      lateral (select * from ${s}.runs where id = candidate offset 0) r`)}
      order by candidate desc limit ${sql.bind(filter.limit ?? null)})
    union all
    select * from (${byGroup(s, filter, now, sql)}) r where not ${isFew}
    order by id desc`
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
