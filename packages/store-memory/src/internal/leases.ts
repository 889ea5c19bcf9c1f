/** Leases and claims. Undefined stands for a lease that is closed. */
import type { Store } from "docflow"
import { apply, fencedIn } from "./apply.js"
import { type Database, type JobRow, jobOf, recordId, type WorkerRow } from "./tables.js"

const openWorker = (db: Database, id: string): WorkerRow | undefined => {
  const worker = db.workers.get(id)
  return worker?.closed ? undefined : worker
}

const heldBy = (db: Database, matches: (claim: NonNullable<JobRow["claim"]>) => boolean): Array<JobRow> =>
  [...db.jobs.values()].filter(({ claim }) => claim && matches(claim)).sort((a, b) => a.id - b.id)

const claimsOf = (db: Database, jobs: ReadonlyArray<JobRow>): Array<Store.Claim> =>
  jobs.flatMap((job) => {
    const row = db.runs.get(job.run)
    return row ? [{ job: jobOf(job), queue: job.queue, run: row.run, results: db.results.get(job.run) ?? {} }] : []
  })

const byTurn = (a: JobRow, b: JobRow): number => a.dueAt - b.dueAt || a.id - b.id

const due = (db: Database, request: Store.Exchange, demand: Store.Demand, alone: boolean, now: number): JobRow[] => {
  const kinds = demand.kinds.filter(
    (kind) => !request.bars.some((bar) => bar.kind === kind && db.records.has(recordId(bar.record)))
  )
  return [...db.jobs.values()]
    .filter((job) => !job.claim && job.queue === demand.queue && job.alone === alone)
    .filter((job) => job.dueAt <= now && kinds.includes(job.kind))
    .sort(byTurn)
}

export const exchange = (db: Database, request: Store.Exchange, now: number): Store.Reply | undefined => {
  const { changes, demands, sequence, worker: id } = request
  const worker = openWorker(db, id)
  if (worker === undefined) return undefined
  const loners = (): Array<JobRow> => demands.flatMap((demand) => due(db, request, demand, true, now)).sort(byTurn)
  let { applied } = worker
  if (sequence > worker.sequence) {
    applied = apply(db, changes, now)
    const picked = request.alone
      ? loners().slice(0, 1)
      : demands.flatMap((demand) => due(db, request, demand, false, now).slice(0, demand.limit))
    for (const job of picked) {
      db.jobs.set(job.id, { ...job, attempt: job.attempt + 1, claim: { worker: id, sequence, at: now } })
    }
    db.workers.set(id, { ...worker, sequence, applied })
  }
  const conflicts = applied.flatMap((wasApplied, index) => {
    const change = changes[index] ?? { runs: [] }
    const runs = change.runs.flatMap(({ run }) => db.runs.get(run.id)?.run ?? [])
    return wasApplied ? [] : [{ index, runs, fenced: fencedIn(db, change) }]
  })
  const claimed = heldBy(db, (claim) => claim.worker === id && claim.sequence === sequence).sort(byTurn)
  return { changes: applied.length, conflicts, claims: claimsOf(db, claimed), aloneWaiting: loners().length > 0 }
}

export const open = (db: Database, id: string, durationMs: number, now: number): void => {
  if (db.workers.has(id)) return
  db.workers.set(id, { durationMs, expiresAt: now + durationMs, closed: false, sequence: 0, applied: [] })
}

export const renew = (db: Database, id: string, now: number): Store.Renewal | undefined => {
  const worker = openWorker(db, id)
  if (worker === undefined) return undefined
  db.workers.set(id, { ...worker, expiresAt: now + worker.durationMs })
  return {
    stopped: heldBy(db, (claim) => claim.worker === id).flatMap((job) => (job.stopped ? [job.id] : [])),
    rescuable: [...db.workers.values()].some(({ closed, expiresAt }) => closed || expiresAt < now)
  }
}

/** A closed lease's row stays for as long as it holds jobs. */
export const close = (db: Database, id: string): void => {
  const worker = db.workers.get(id)
  if (worker && heldBy(db, (claim) => claim.worker === id).length > 0) db.workers.set(id, { ...worker, closed: true })
  else db.workers.delete(id)
}

export const rescue = (db: Database, page: { afterJob: number; limit: number }, now: number): Array<Store.Claim> => {
  for (const [id, { closed, expiresAt }] of [...db.workers.entries()]) if (closed || expiresAt < now) close(db, id)
  const orphans = heldBy(db, ({ worker }) => openWorker(db, worker) === undefined)
  return claimsOf(db, orphans.filter(({ id }) => id > page.afterJob).slice(0, page.limit))
}
