/** Turns changes into the lists that the `apply` function reads. */
import { randomUUID } from "node:crypto"
import { type Change, type Model, Reader, type Store } from "docflow"
import { BETWEEN_COLUMNS, BETWEEN_VALUES, COLUMNS, type Column, type List } from "../migrations/001/lists.js"
import { marksOf } from "./marks.js"

type Value = string | number | boolean | undefined
type Row<L extends List> = { [Name in Column<L>]?: Value }
type Lists = { readonly [L in List]: Array<Row<L>> }

const json = (value: unknown): string => JSON.stringify(value) ?? "null"

/** Runs that were started together share their first stages and entries, so each is written out once. */
const rememberingLast = (): ((value: object) => string) => {
  let last: object | undefined
  let text = ""
  return (value) => {
    if (value !== last) text = JSON.stringify(value)
    last = value
    return text
  }
}
const stagesJson = rememberingLast()
const entriesJson = rememberingLast()

type Rows = ReadonlyArray<Readonly<Record<string, Value>>>

const SEPARATOR = new RegExp(`[${BETWEEN_COLUMNS}${BETWEEN_VALUES}]`)

/** Nulls at the end are left out. Undefined if an unsalted separator would be ambiguous. */
const columnOf = (rows: Rows, name: string, isText: boolean, salt: string): string | undefined => {
  const values: Array<Value> = []
  let last: Value
  for (let index = 0; index < rows.length; index++) {
    const value = rows[index]?.[name]
    if (value === undefined) continue
    if (isText && value !== last && salt === "" && SEPARATOR.test(String(value))) return undefined
    while (values.length < index) values.push("")
    values.push(value)
    last = value
  }
  return values.join(BETWEEN_VALUES + salt)
}

const guardsOf = (changes: ReadonlyArray<Change.Change>): Lists["guards"] => {
  // Changes that were made together share one object.
  const guards = new Map<Model.RecordRef, Array<number>>()
  changes.forEach(({ guard }, n) => {
    if (guard && !guards.get(guard)?.push(n)) guards.set(guard, [n])
  })
  return Array.from(guards, ([guard, ns]) => ({ ...guard, ns: `{${ns.join()}}` }))
}

/** Returns what goes in the run's own row instead: its first change, and its second if that ends it. */
const addLedger = (lists: Lists, n: number, step: number, change: Change.RunChange): string | undefined => {
  const { expected, ledger, outbox = [], run } = change
  if (ledger.length === 0) return undefined
  if (outbox.length === 0 && (expected === 0 || (expected === 1 && run.state !== "active"))) {
    return `${step},${entriesJson(ledger)}`
  }
  // A row ends after each entry that is in the outbox.
  let from = 0
  for (let last = 0; last < ledger.length; last++) {
    const position = outbox.includes(last) ? 0 : undefined
    if (position === undefined && last < ledger.length - 1) continue
    lists.ledger.push({ n, step: step + from, run: run.id, entries: json(ledger.slice(from, last + 1)), position })
    from = last + 1
  }
  return undefined
}

const addState = (lists: Lists, n: number, step: number, change: Change.RunChange): void => {
  const { expected, pruneAfterMs: prune, run } = change
  const { dismissed, id, options, plan, reason, revision, state, subject, tenant, workflow } = run
  const isNew = expected === 0
  const trouble = Reader.causeOf(run)
  // Each list sends only its own columns.
  const row: Row<"inserts"> & Row<"updates"> = {
    n,
    id,
    revision,
    state,
    reason,
    stages: stagesJson(run.stages),
    prune,
    cause: trouble && json(trouble),
    marks: marksOf(run),
    ledger: addLedger(lists, n, step, change),
    results: change.results.length > 0 || undefined,
    expected,
    dismissed,
    workflow,
    plan,
    tenant,
    kind: subject?.kind,
    subject: subject?.id,
    options: isNew ? options && json(options) : undefined,
    input: isNew ? json(run.input) : undefined
  }
  lists[isNew ? "inserts" : "updates"].push(row)
}

const addParts = (lists: Lists, n: number, change: Change.RunChange): void => {
  const { id, options, tenant } = change.run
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
}

const sortBy = <A>(rows: Array<A>, keyOf: (row: A) => Value): void =>
  void rows.sort((a, b) => {
    const left = keyOf(a) ?? ""
    const right = keyOf(b) ?? ""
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
  let step = 0
  changes.forEach(({ lift, record, runs }, n) => {
    if (lift !== undefined) lists.lifts.push({ n, queue: lift })
    for (const change of runs) {
      addState(lists, n, step, change)
      addParts(lists, n, change)
      step += change.ledger.length
    }
    if (record === undefined) return
    const { body, id, key, kind, label, remove, revision, run, tenant } = record
    if (revision > 1) lists.rewrites.push({ n, kind, id, run, label, body: json(body), revision, remove })
    else lists.records.push({ n, kind, id, run, label, body: json(body), tenant, key })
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

/** The two parameters that carry the lists. */
export const pack = (lists: Readonly<Record<string, Rows>>, salt = ""): [lists: string, salt: string] => {
  const columns: Array<string> = []
  for (const { list, name, type } of COLUMNS) {
    const rows = lists[list]
    const column = rows?.length ? columnOf(rows, name, type === "text", salt) : ""
    if (column === undefined) return pack(lists, randomUUID())
    columns.push(column)
  }
  return [columns.join(BETWEEN_COLUMNS + salt), salt]
}
