/** Leases and claims. Undefined stands for a lease that is closed. */
import type { Store } from "docflow"
import { apply, fencedIn } from "./apply.js"
import { byTurn, claim, loners } from "./claims.js"
import { type Database, type JobRow, jobOf, type WorkerRow } from "./tables.js"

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

export const exchange = (db: Database, request: Store.Exchange, now: number): Store.Reply | undefined => {
  const { changes, lane = 0, sequence, worker: id } = request
  const worker = openWorker(db, id)
  if (worker === undefined) return undefined
  let { applied = [], sequence: last = 0 } = worker.lanes[lane] ?? {}
  let reopensAt: number | undefined
  if (sequence > last) {
    applied = apply(db, changes, now)
    reopensAt = claim(db, request, now)
    db.workers.set(id, { ...worker, lanes: { ...worker.lanes, [lane]: { sequence, applied } } })
  }
  const conflicts = applied.flatMap((wasApplied, index) => {
    const change = changes[index] ?? { runs: [] }
    const runs = change.runs.flatMap(({ run }) => db.runs.get(run.id)?.run ?? [])
    return wasApplied ? [] : [{ index, runs, fenced: fencedIn(db, change) }]
  })
  const claimed = heldBy(db, (held) => held.worker === id && held.sequence === sequence).sort(byTurn)
  return {
    changes: applied.length,
    conflicts,
    claims: claimsOf(db, claimed),
    aloneWaiting: loners(db, request, now).length > 0,
    reopensInMs: reopensAt === undefined ? undefined : reopensAt - now
  }
}

export const open = (db: Database, id: string, durationMs: number, offer: Store.Offer, now: number): void => {
  if (db.workers.has(id)) return
  const lease = { offer, startedAt: now, durationMs, expiresAt: now + durationMs }
  db.workers.set(id, { ...lease, closed: false, lanes: {}, progress: {} })
}

export const renew = (
  db: Database,
  id: string,
  progress: WorkerRow["progress"],
  activity: ReadonlyArray<Store.Activity>,
  now: number
): Store.Renewal | undefined => {
  const worker = openWorker(db, id)
  if (worker === undefined) return undefined
  db.workers.set(id, { ...worker, progress, expiresAt: now + worker.durationMs })
  for (const row of activity) db.activity.set(JSON.stringify([row.at, row.queue, id]), row)
  return {
    stopped: heldBy(db, (claim) => claim.worker === id).flatMap((job) => (job.stopped ? [job.id] : [])),
    rescuable: [...db.workers.values()].some(({ closed, expiresAt }) => closed || expiresAt < now)
  }
}

/** A closed lease's row stays for as long as it holds jobs. */
export const close = (db: Database, id: string): void => {
  const worker = db.workers.get(id)
  if (worker && heldBy(db, (claim) => claim.worker === id).length > 0)
    db.workers.set(id, { ...worker, closed: true, progress: {} })
  else db.workers.delete(id)
}

export const rescue = (db: Database, page: { afterJob: number; limit: number }, now: number): Array<Store.Claim> => {
  for (const [id, { closed, expiresAt }] of [...db.workers.entries()]) if (closed || expiresAt < now) close(db, id)
  const orphans = heldBy(db, ({ worker }) => openWorker(db, worker) === undefined)
  return claimsOf(db, orphans.filter(({ id }) => id > page.afterJob).slice(0, page.limit))
}
