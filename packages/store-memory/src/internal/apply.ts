/** Checks changes' preconditions, and writes those that hold. */
import type { Change, Model } from "docflow"
import { type Database, jobsOf, recordId, recordKey } from "./tables.js"

const revisionOf = (db: Database, ref: Model.RecordRef): number => db.records.get(recordId(ref))?.revision ?? 0

/** The jobs of a change whose tokens no longer hold. */
export const fencedIn = (db: Database, { runs }: Change.Change): Array<number> =>
  runs
    .flatMap(({ settlements }) => settlements)
    .filter(({ attempt, job }) => db.jobs.get(job)?.claim === undefined || db.jobs.get(job)?.attempt !== attempt)
    .map(({ job }) => job)

const holds = (db: Database, change: Change.Change): boolean =>
  (change.guard === undefined || revisionOf(db, change.guard) === change.guard.revision) &&
  (change.record === undefined || revisionOf(db, change.record) === change.record.revision - 1) &&
  change.runs.every(({ expected, run }) => (db.runs.get(run.id)?.run.revision ?? 0) === expected) &&
  fencedIn(db, change).length === 0

/** Returns false, having written nothing, if the record is new and its key is taken. */
const writeRecord = (db: Database, { remove, ...record }: NonNullable<Change.Change["record"]>): boolean => {
  const key = record.key === undefined ? undefined : recordKey(record.kind, record.tenant, record.key)
  if (key !== undefined && record.revision === 1) {
    if (db.keys.has(key)) return false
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
      const { delayMs, ...spent } = again
      db.jobs.set(id, { ...job, ...spent, claim: undefined, dueAt: now + delayMs })
    }
  }
  for (const job of change.stop || change.hurry.length > 0 ? jobsOf(db, change.run.id) : []) {
    if (change.stop && job.claim) db.jobs.set(job.id, { ...job, stopped: true })
    else if (change.stop) db.jobs.delete(job.id)
    else if (!job.claim && change.hurry.includes(job.stage)) {
      db.jobs.set(job.id, { ...job, dueAt: Math.min(job.dueAt, now) })
    }
  }
  for (const job of change.jobs) {
    const id = db.next.job++
    const fresh = { failures: 0, losses: 0, snoozedMs: 0, alone: false, stopped: false }
    db.jobs.set(id, { ...job, ...fresh, id, run: change.run.id, createdAt: now, dueAt: now })
  }
}

const writeRun = (db: Database, change: Change.RunChange, now: number): void => {
  const { id } = change.run
  db.runs.set(id, { run: change.run, createdAt: db.runs.get(id)?.createdAt ?? now, updatedAt: now })
  for (const { output, stage } of change.results) {
    const results = db.results.get(id) ?? {}
    if (Object.hasOwn(results, stage)) throw new Error(`Run ${id} already has a result for ${stage}`)
    db.results.set(id, { ...results, [stage]: output })
  }
  writeJobs(db, change, now)
  for (const entry of change.ledger) db.ledger.set(db.next.ledger++, { run: id, at: now, entry })
}

/** Says which changes were applied. Throws where a real store would break a constraint. */
export const apply = (db: Database, changes: ReadonlyArray<Change.Change>, now: number): Array<boolean> => {
  // All are checked first: no change sees what another of the same call writes.
  const valid = changes.map((change) => holds(db, change))
  return changes.map(({ record, runs }, index) => {
    if (!valid[index] || (record && !writeRecord(db, record))) return false
    for (const run of runs) writeRun(db, run, now)
    return true
  })
}
