/** Turns changes into the rows that the `apply` function reads: one list for each statement, absent when empty. */
import type { Change, Model, Store } from "docflow"

type Row = Readonly<Record<string, unknown>>
/** Lists that take locks are sent in order, so that no two calls can deadlock. */
type Sorted = "updates" | "inserts" | "rewrites" | "records"
type Unsorted = "settlements" | "requeues" | "stops" | "hurries" | "jobs" | "results" | "ledger" | "holds" | "lifts"

/** Sent as a string, so that jsonb neither reorders nor refuses what is inside. */
const opaque = (value: unknown): string => JSON.stringify(value) ?? "null"

const guardsOf = (changes: ReadonlyArray<Change.Change>): Array<Row> | undefined => {
  const guards = new Map<string, Model.RecordRef & { ns: Array<number> }>()
  changes.forEach(({ guard }, n) => {
    if (guard === undefined) return
    const name = `${guard.revision}\n${guard.kind}\n${guard.id}`
    if (!guards.get(name)?.ns.push(n)) guards.set(name, { ...guard, ns: [n] })
  })
  return guards.size > 0 ? [...guards.values()] : undefined
}

export const rowsOf = (changes: ReadonlyArray<Change.Change>): Row => {
  const lists: { [K in Sorted | Unsorted]?: Array<Row> } = {}
  const add = (list: Sorted | Unsorted, row: Row): void => {
    lists[list] ??= []
    lists[list].push(row)
  }
  const locking: Array<{ order: string; list: Sorted; row: Row }> = []

  const addRun = (n: number, change: Change.RunChange): void => {
    const { id: run, input, options, plan, reason, revision, state, subject, tenant, workflow } = change.run
    const row = {
      n,
      id: run,
      expected: change.expected,
      revision,
      state,
      reason,
      dismissed: change.run.dismissed,
      stages: opaque(change.run.stages),
      prune: change.pruneAfterMs
    }
    if (change.expected > 0) {
      locking.push({ order: run, list: "updates", row })
    } else {
      const rest = {
        workflow,
        plan,
        tenant,
        kind: subject?.kind,
        subject: subject?.id,
        input: opaque(input),
        options: options && opaque(options)
      }
      locking.push({ order: run, list: "inserts", row: Object.assign(row, rest) })
    }
    for (const { again, attempt, job } of change.settlements) {
      add("settlements", { n, job, attempt, again: again && true })
      if (again) add("requeues", { n, job, ...again })
    }
    if (change.stop) add("stops", { n, run })
    for (const stage of change.hurry) add("hurries", { n, run, stage })
    for (const { attempt, due, item, kind, priority, queue, stage } of change.jobs) {
      const value = item && opaque(item.value)
      add("jobs", {
        n,
        run,
        stage,
        kind,
        queue,
        attempt,
        tenant,
        priority: priority ?? options?.priority,
        item: item?.number,
        value,
        ...due
      })
    }
    for (const { attempt, item, output, stage } of change.results) {
      add("results", { n, run, stage, item, attempt, output: opaque(output) })
    }
    for (const hold of change.holds ?? []) add("holds", { ...hold, n, tenant: hold.tenant ?? "" })
    change.ledger.forEach((entry, index) => {
      add("ledger", { n, run, entry: opaque(entry), position: change.outbox?.includes(index) ? 0 : undefined })
    })
  }

  changes.forEach(({ lift, record, runs }, n) => {
    if (lift !== undefined) add("lifts", { n, queue: lift })
    for (const change of runs) addRun(n, change)
    if (record === undefined) return
    const { id, key, kind, revision, tenant = "" } = record
    const row = { ...record, n, tenant, body: opaque(record.body) }
    if (revision > 1) locking.push({ order: `${kind}\n${id}`, list: "rewrites", row })
    else locking.push({ order: `${kind}\n${tenant}\n${key ?? id}`, list: "records", row })
  })
  locking.sort((a, b) => (a.order < b.order ? -1 : a.order > b.order ? 1 : 0))
  for (const { list, row } of locking) add(list, row)
  return { ...lists, guards: guardsOf(changes) }
}

/** True if the exchange adds jobs, and its demands have room for every one of them now. */
export const successorsFit = ({ alone, changes, demands }: Store.Exchange): boolean => {
  const jobs = changes.flatMap(({ runs }) => runs.flatMap((run) => run.jobs))
  const room = new Map(demands.map((demand) => [demand.queue, { ...demand }]))
  const fits = ({ due, kind, queue }: Change.NewJob): boolean => {
    const demand = room.get(queue)
    return due === undefined && demand !== undefined && demand.kinds.includes(kind) && demand.limit-- > 0
  }
  return !alone && jobs.length > 0 && jobs.every(fits)
}
