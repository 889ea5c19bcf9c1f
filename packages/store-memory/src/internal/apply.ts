/** Checks changes' preconditions, and writes those that hold. */
import { type Change, type Model, Store } from "docflow"
import { compare, type Database, jobsOf, recordId, recordKey, scopeId } from "./tables.js"

const revisionOf = (db: Database, ref: Model.RecordRef): number => db.records.get(recordId(ref))?.revision ?? 0

/** The jobs of a change whose tokens no longer hold. */
export const fencedIn = (db: Database, { runs }: Change.Change): Array<number> =>
  runs
    .flatMap(({ settlements }) => settlements)
    .filter(({ attempt, job }) => db.jobs.get(job)?.claim === undefined || db.jobs.get(job)?.attempt !== attempt)
    .map(({ job }) => job)

const isTaken = (db: Database, { key, kind, tenant }: Model.StoredRecord): boolean =>
  key !== undefined && db.keys.has(recordKey(kind, tenant, key))

const holds = (db: Database, change: Change.Change): boolean =>
  (change.guard === undefined || revisionOf(db, change.guard) === change.guard.revision) &&
  (change.record === undefined || revisionOf(db, change.record) === change.record.revision - 1) &&
  (change.record?.revision !== 1 || !isTaken(db, change.record)) &&
  change.runs.every(({ expected, run }) => (db.runs.get(run.id)?.run.revision ?? 0) === expected) &&
  fencedIn(db, change).length === 0

/** Returns false, having written nothing, if the record is new and its key is taken. */
const writeRecord = (db: Database, { remove, ...record }: NonNullable<Change.Change["record"]>): boolean => {
  const key = record.key === undefined ? undefined : recordKey(record.kind, record.tenant, record.key)
  if (key !== undefined && record.revision === 1) {
    if (isTaken(db, record)) return false
    db.keys.set(key, record.id)
  }
  if (remove && key !== undefined) db.keys.delete(key)
  if (remove) db.records.delete(recordId(record))
  else db.records.set(recordId(record), record)
  return true
}

const writeJobs = (db: Database, change: Change.RunChange, now: number): void => {
  for (const { again, job: id } of change.settlements) {
    const job = db.jobs.get(id)
    if (job === undefined || again === undefined) {
      db.jobs.delete(id)
    } else {
      const { delayMs, parked = false, ...spent } = again
      db.jobs.set(id, { ...job, ...spent, parked, claim: undefined, dueAt: now + delayMs })
    }
  }
  for (const job of change.stop || change.hurry.length > 0 ? jobsOf(db, change.run.id) : []) {
    if (change.stop && job.claim) db.jobs.set(job.id, { ...job, stopped: true })
    else if (change.stop) db.jobs.delete(job.id)
    else if (!job.claim && change.hurry.includes(job.stage)) {
      db.jobs.set(job.id, { ...job, parked: false, dueAt: Math.min(job.dueAt, now) })
    }
  }
  const { id: run, options, tenant = "" } = change.run
  for (const { due, ...job } of change.jobs) {
    const id = db.next.job++
    const fresh = { failures: 0, losses: 0, snoozedMs: 0, alone: false, parked: false, stopped: false }
    const dueAt = due === undefined ? now : "atMs" in due ? Math.max(due.atMs, now) : now + due.delayMs
    db.jobs.set(id, {
      ...job,
      ...fresh,
      id,
      run,
      tenant,
      priority: job.priority ?? options?.priority ?? 0,
      createdAt: now,
      dueAt
    })
  }
}

const writeResult = (db: Database, run: string, { item, output, stage }: Change.NewResult): void => {
  const results = db.results.get(run) ?? {}
  const id = JSON.stringify([run, stage, item])
  if (item ? db.items.has(id) : Object.hasOwn(results, stage)) throw new Error(`The result ${id} already exists`)
  if (item) db.items.set(id, { run, stage, item, output })
  else db.results.set(run, { ...results, [stage]: output })
}

const writeRun = (db: Database, change: Change.RunChange, now: number): void => {
  const { id } = change.run
  const pruneAt = change.pruneAfterMs === undefined ? undefined : now + change.pruneAfterMs
  db.runs.set(id, { run: change.run, createdAt: db.runs.get(id)?.createdAt ?? now, updatedAt: now, pruneAt })
  for (const result of change.results) writeResult(db, id, result)
  for (const { forMs, queue, tenant } of change.holds ?? []) {
    const until = Math.max(now + forMs, db.holds.get(scopeId(queue, tenant))?.until ?? 0)
    db.holds.set(scopeId(queue, tenant), { queue, tenant, until })
  }
  writeJobs(db, change, now)
  for (const index of change.outbox ?? []) db.outbox.set(db.next.ledger + index, 0)
  for (const entry of change.ledger) db.ledger.set(db.next.ledger++, { run: id, at: now, entry })
}

/** Says which changes were applied. Throws where a real store would break a constraint. */
export const apply = (db: Database, changes: ReadonlyArray<Change.Change>, now: number): Array<boolean> => {
  // All are checked first: no change sees what another of the same call writes.
  const valid = changes.map((change) => holds(db, change))
  return changes.map(({ lift, record, runs }, index) => {
    if (!valid[index] || (record && !writeRecord(db, record))) return false
    if (lift !== undefined)
      for (const [id, { queue }] of [...db.holds.entries()]) if (queue === lift) db.holds.delete(id)
    for (const run of runs) writeRun(db, run, now)
    return true
  })
}

export const prune = (db: Database, limit: number, only: string | undefined, now: number): number => {
  const ripe = [...db.runs.values()]
    .flatMap(({ pruneAt, run }) => (pruneAt !== undefined && pruneAt <= now ? [{ pruneAt, run }] : []))
    .filter(({ run }) => run.id === (only ?? run.id) && jobsOf(db, run.id).every(({ parked }) => parked))
    .sort((a, b) => a.pruneAt - b.pruneAt || compare(a.run.id, b.run.id))
    .slice(0, limit)
  const ids = new Set(ripe.map(({ run }) => run.id))
  for (const { run } of ripe) {
    const subject = run.subject && db.records.get(recordId(run.subject))
    if (subject?.run === run.id) writeRecord(db, { ...subject, revision: subject.revision + 1, remove: true })
    for (const { id } of jobsOf(db, run.id)) db.jobs.delete(id)
    db.runs.delete(run.id)
    db.results.delete(run.id)
  }
  for (const [id, { run }] of [...db.items.entries()]) if (ids.has(run)) db.items.delete(id)
  for (const [id, { run }] of [...db.ledger.entries()]) if (ids.has(run)) db.ledger.delete(id)
  for (const [id, { until }] of [...db.holds.entries()]) if (until <= now) db.holds.delete(id)
  for (const [id] of [...db.outbox.entries()]) if (!db.ledger.has(id)) db.outbox.delete(id)
  for (const [id, { at }] of [...db.activity.entries()]) if (at < now - Store.ACTIVITY_KEPT_MS) db.activity.delete(id)
  return ripe.length
}

export const publish = (db: Database, limit: number): Store.Published => {
  const waiting = [...db.outbox.entries()].filter(([, position]) => position === 0).sort(([a], [b]) => a - b)
  for (const [id] of waiting.slice(0, limit)) db.outbox.set(id, db.next.position++)
  return { position: db.next.position - 1, more: waiting.length >= limit }
}
