/** Turns changes into the lists that the `apply` function reads. */
import type { Change, Model, Store } from "docflow"
import { BETWEEN_COLUMNS, BETWEEN_VALUES, COLUMNS, type Column, type List } from "../migrations/001/lists.js"

type Value = string | number | boolean | undefined
type Row<L extends List> = { [Name in Column<L>]?: Value }
type Lists = { readonly [L in List]: Array<Row<L>> }

const json = (value: unknown): string => JSON.stringify(value) ?? "null"

const SPECIAL = new RegExp(`[\\\\${BETWEEN_COLUMNS}${BETWEEN_VALUES}]`, "g")

const escaped = (text: string): string =>
  text.search(SPECIAL) === -1 ? text : text.replace(SPECIAL, (found) => `\\00${found.charCodeAt(0).toString(16)}`)

/** Nulls at the end are left out. */
const columnOf = (rows: ReadonlyArray<Readonly<Record<string, Value>>>, name: string, isText: boolean): string => {
  const values: Array<Value> = []
  for (let index = 0; index < rows.length; index++) {
    const value = rows[index]?.[name]
    if (value === undefined) continue
    while (values.length < index) values.push("")
    values.push(isText ? escaped(String(value)) : value)
  }
  return values.join(BETWEEN_VALUES)
}

const guardsOf = (changes: ReadonlyArray<Change.Change>): Lists["guards"] => {
  // Changes that were made together share one object.
  const guards = new Map<Model.RecordRef, Array<number>>()
  changes.forEach(({ guard }, n) => {
    if (guard && !guards.get(guard)?.push(n)) guards.set(guard, [n])
  })
  return Array.from(guards, ([guard, ns]) => ({ ...guard, ns: `{${ns.join()}}` }))
}

const addRun = (lists: Lists, n: number, change: Change.RunChange): void => {
  const { expected, pruneAfterMs: prune } = change
  const { dismissed, id, options, plan, reason, revision, state, subject, tenant, workflow } = change.run
  const stages = json(change.run.stages)
  if (expected > 0) {
    lists.updates.push({ n, id, revision, state, reason, stages, prune, expected, dismissed })
  } else {
    const input = json(change.run.input)
    lists.inserts.push({
      n,
      id,
      revision,
      state,
      reason,
      stages,
      prune,
      workflow,
      plan,
      tenant,
      kind: subject?.kind,
      subject: subject?.id,
      options: options && json(options),
      input
    })
  }
  for (const { again, attempt, job } of change.settlements) {
    lists.settlements.push({ n, job, attempt, again: again && true })
    if (again) lists.requeues.push({ n, job, ...again })
  }
  if (change.stop) lists.stops.push({ n, run: id })
  for (const stage of change.hurry) lists.hurries.push({ n, run: id, stage })
  for (const { attempt, due, item, kind, priority = options?.priority, queue, stage } of change.jobs) {
    const job = {
      n,
      run: id,
      stage,
      kind,
      queue,
      attempt,
      tenant,
      priority,
      item: item?.number,
      value: item && json(item.value),
      fits: undefined
    }
    lists.jobs.push(due ? { ...job, ...due } : job)
  }
  for (const { attempt, item, output, stage } of change.results) {
    lists.results.push({ n, run: id, stage, item, attempt, output: json(output) })
  }
  for (const hold of change.holds ?? []) lists.holds.push({ ...hold, n })
  change.ledger.forEach((entry, index) => {
    lists.ledger.push({ n, run: id, entry: json(entry), position: change.outbox?.includes(index) ? 0 : undefined })
  })
}

const sortBy = <A>(rows: Array<A>, keyOf: (row: A) => Value): void =>
  void rows.sort((a, b) => {
    const [left = "", right = ""] = [keyOf(a), keyOf(b)]
    return left < right ? -1 : left > right ? 1 : 0
  })

export const listsOf = (changes: ReadonlyArray<Change.Change>): Lists => {
  const lists: Lists = {
    guards: guardsOf(changes),
    records: [],
    rewrites: [],
    inserts: [],
    updates: [],
    settlements: [],
    requeues: [],
    stops: [],
    hurries: [],
    jobs: [],
    results: [],
    ledger: [],
    holds: [],
    lifts: []
  }
  changes.forEach(({ lift, record, runs }, n) => {
    if (lift !== undefined) lists.lifts.push({ n, queue: lift })
    for (const change of runs) addRun(lists, n, change)
    if (record === undefined) return
    const { body, id, key, kind, remove, revision, run, tenant } = record
    if (revision > 1) lists.rewrites.push({ n, kind, id, run, body: json(body), revision, remove })
    else lists.records.push({ n, kind, id, run, body: json(body), tenant, key })
  })
  // Lists that take locks are sent in order, so that no two calls can deadlock.
  sortBy(lists.updates, ({ id }) => id)
  sortBy(lists.inserts, ({ id }) => id)
  sortBy(lists.rewrites, ({ id, kind }) => `${kind}\n${id}`)
  sortBy(lists.records, ({ id, key = id, kind, tenant = "" }) => `${kind}\n${tenant}\n${key}`)
  return lists
}

/** Marks the new jobs that would be claimed if no others were waiting. False if that depends on the database's clock. */
export const markFitting = ({ jobs }: Lists, { alone, demands }: Store.Exchange): boolean => {
  if (alone || jobs.some(({ atMs, delayMs }) => (atMs ?? delayMs) !== undefined)) return false
  const rankOf = ({ priority = 0 }: Row<"jobs">): number => Number(priority)
  for (const { kinds, limit, queue } of demands) {
    const wanted = jobs.filter((job) => job.queue === queue && kinds.includes(String(job.kind)))
    if (wanted.length > limit) wanted.sort((a, b) => rankOf(b) - rankOf(a))
    for (const job of wanted.slice(0, limit)) job.fits = true
  }
  return true
}

export const pack = (lists: Readonly<Record<string, ReadonlyArray<Readonly<Record<string, Value>>>>>): string =>
  COLUMNS.map(({ list, name, type }) => {
    const rows = lists[list]
    return rows?.length ? columnOf(rows, name, type === "text") : ""
  }).join(BETWEEN_COLUMNS)
