/** Which jobs a worker gets: the claim order, and what holds, limits and fairness leave of it. */
import { QueueSettings, type Store } from "docflow"
import * as Schema from "effect/Schema"
import { compare, type Database, type JobRow, recordId, scopeId } from "./tables.js"

type Settings = QueueSettings.QueueSettings

interface Room {
  readonly slots: number
  /** Set when it is a hold or a rate that leaves no slots. */
  readonly reopensAt?: number | undefined
}

const decodeSettings = Schema.decodeUnknownSync(QueueSettings.QueueSettings)

const settingsOf = (db: Database, queue: string): Settings => {
  const record = db.records.get(recordId({ kind: QueueSettings.QUEUE, id: queue }))
  return record ? decodeSettings(record.body) : {}
}

const rateOf = (settings: Settings, tenant: string | undefined): Settings["rate"] =>
  tenant === undefined ? settings.rate : settings.tenantRate

const recentStarts = (db: Database, queue: string, tenant: string | undefined, since: number): Array<number> =>
  (db.starts.get(scopeId(queue, tenant)) ?? []).filter((at) => at > since)

/** Of the whole queue, or of one tenant in it; the empty tenant stands for jobs that have none. */
const roomOf = (db: Database, queue: string, tenant: string | undefined, now: number): Room => {
  const settings = settingsOf(db, queue)
  if (settings.paused) return { slots: 0 }
  const heldUntil = db.holds.get(scopeId(queue, tenant))?.until ?? now
  if (heldUntil > now) return { slots: 0, reopensAt: heldUntil }
  const concurrency = tenant === undefined ? settings.concurrency : settings.tenantConcurrency
  const isRunning = (job: JobRow): boolean =>
    !!job.claim && job.queue === queue && job.tenant === (tenant ?? job.tenant)
  const slots = concurrency ? concurrency - [...db.jobs.values()].filter(isRunning).length : Number.POSITIVE_INFINITY
  const rate = rateOf(settings, tenant)
  if (rate === undefined) return { slots }
  const recent = recentStarts(db, queue, tenant, now - rate.perMs)
  const left = rate.count - recent.length
  return left > 0 ? { slots: Math.min(slots, left) } : { slots: 0, reopensAt: Math.min(...recent) + rate.perMs }
}

export const byTurn = (a: JobRow, b: JobRow): number => b.priority - a.priority || a.dueAt - b.dueAt || a.id - b.id

const waiting = (db: Database, queue: string, alone: boolean): Array<JobRow> =>
  [...db.jobs.values()].filter((job) => !job.claim && !job.parked && job.queue === queue && job.alone === alone)

const due = (db: Database, request: Store.Exchange, demand: Store.Demand, alone: boolean, now: number): JobRow[] => {
  const kinds = demand.kinds.filter(
    (kind) => !request.bars.some((bar) => bar.kind === kind && db.records.has(recordId(bar.record)))
  )
  return waiting(db, demand.queue, alone)
    .filter((job) => job.dueAt <= now && kinds.includes(job.kind))
    .sort(byTurn)
}

/** The jobs that must run alone and could start now, oldest first. */
export const loners = (db: Database, request: Store.Exchange, now: number): Array<JobRow> =>
  request.demands
    .flatMap((demand) => due(db, request, demand, true, now))
    .filter(({ queue, tenant }) => [undefined, tenant].every((scope) => roomOf(db, queue, scope, now).slots > 0))
    .sort((a, b) => a.dueAt - b.dueAt || a.id - b.id)

const take = (db: Database, { sequence, worker }: Store.Exchange, job: JobRow, now: number): void => {
  db.jobs.set(job.id, { ...job, attempt: job.attempt + 1, claim: { worker, sequence, at: now } })
  for (const tenant of [undefined, job.tenant]) {
    const rate = rateOf(settingsOf(db, job.queue), tenant)
    if (rate === undefined) continue
    const recent = recentStarts(db, job.queue, tenant, now - rate.perMs)
    db.starts.set(scopeId(job.queue, tenant), [...recent, Math.max(now, recent.at(-1) ?? now)])
  }
}

/** Returns the tenants whose turn came. */
const takeInTurns = (
  db: Database,
  request: Store.Exchange,
  demand: Store.Demand,
  slots: number,
  now: number
): string[] => {
  const { queue } = demand
  const last = db.turns.get(queue) ?? ""
  const ready = due(db, request, demand, false, now)
  const names = [...new Set(["", ...ready.map(({ tenant }) => tenant)])].sort(compare)
  const ring = [...names.filter((name) => name > last), ...names.filter((name) => name <= last)]
  const jobs = Map.groupBy(ready, ({ tenant }) => tenant)
  const visited = new Set<string>()
  for (let left = slots, tenant = ring.shift(); left > 0 && tenant !== undefined; tenant = ring.shift()) {
    visited.add(tenant)
    const job = roomOf(db, queue, tenant, now).slots > 0 ? jobs.get(tenant)?.shift() : undefined
    if (job === undefined) continue
    take(db, request, job, now)
    db.turns.set(queue, tenant)
    ring.push(tenant)
    left--
  }
  return [...visited]
}

const serve = (db: Database, request: Store.Exchange, demand: Store.Demand, now: number): Array<Room> => {
  const { limit, queue, running } = demand
  const isHeld = [...db.holds.values()].some((hold) => hold.queue === queue && hold.until > now)
  if (request.lane === 1 && (isHeld || db.records.has(recordId({ kind: QueueSettings.QUEUE, id: queue })))) return []
  const { fair, scale, tenantConcurrency, tenantRate } = settingsOf(db, queue)
  const wanted = scale === undefined || running === undefined ? limit : scale - running
  const isSteered = Object.keys(settingsOf(db, queue)).length > 0
  if (wanted <= 0 || (isSteered && loners(db, { ...request, demands: [demand] }, now).length > 0)) return []
  const slots = Math.min(wanted, roomOf(db, queue, undefined, now).slots)
  let tenants: ReadonlyArray<string> = []
  if (slots > 0 && (fair || tenantConcurrency || tenantRate)) {
    tenants = takeInTurns(db, request, demand, slots, now)
  } else if (slots > 0) {
    tenants = [...db.holds.values()].flatMap((hold) =>
      hold.queue === queue && hold.until > now ? (hold.tenant ?? []) : []
    )
    const jobs = due(db, request, demand, false, now).filter(({ tenant }) => !tenants.includes(tenant))
    for (const job of jobs.slice(0, slots)) take(db, request, job, now)
  }
  return [undefined, ...tenants].map((tenant) => roomOf(db, queue, tenant, now))
}

/** Claims what the request asks for. Returns when a hold or a rate that it met will next let a job through. */
export const claim = (db: Database, request: Store.Exchange, now: number): number | undefined => {
  if (request.alone) {
    for (const job of loners(db, request, now).slice(0, 1)) take(db, request, job, now)
    return undefined
  }
  const times = request.demands
    .flatMap((demand) => serve(db, request, demand, now))
    .flatMap((room) => room.reopensAt ?? [])
  return times.length > 0 ? Math.min(...times) : undefined
}
