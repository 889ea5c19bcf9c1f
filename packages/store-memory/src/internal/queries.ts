/** The Reader's filters, over the memory store's tables. */
import { type Model, Reader, type Store } from "docflow"
import * as Arr from "effect/Array"
import * as Schema from "effect/Schema"
import { compare, type Database, jobOf, jobsOf, type RunRow, recordId } from "./tables.js"

/** True if the filter leaves this field out, or `test` accepts it. */
const given = <A>(field: A | undefined, test: (field: A) => boolean): boolean => field === undefined || test(field)

const subjectOf = (db: Database, run: Model.Run): Model.StoredRecord | undefined =>
  run.subject && db.records.get(recordId(run.subject))

const matches = (db: Database, { run, updatedAt }: RunRow, filter: Reader.RunFilter, now: number): boolean =>
  given(filter.ids, (ids) => ids.includes(run.id)) &&
  given(filter.workflows, (workflows) => workflows.includes(run.workflow)) &&
  given(filter.tenant, (tenant) => tenant === run.tenant) &&
  given(filter.tag, (tag) => run.options?.tags?.includes(tag) === true) &&
  given(filter.states, (states) => states.includes(run.state)) &&
  given(filter.before, (before) => run.id < before) &&
  given(filter.dismissed, (dismissed) => dismissed === (run.dismissed ?? false)) &&
  given(filter.changedFrom, (from) => updatedAt >= from) &&
  given(filter.changedBefore, (before) => updatedAt < before) &&
  given(filter.job, (job) => db.jobs.get(job)?.run === run.id) &&
  given(filter.hasJob, (standing) =>
    jobsOf(db, run.id).some(
      ({ attempt, dueAt, item, queue }) =>
        (filter.queues?.includes(queue) ?? true) &&
        { due: dueAt <= now, scheduled: dueAt > now, begun: attempt > 0 || item }[standing]
    )
  ) &&
  (!filter.jobless || jobsOf(db, run.id).length === 0) &&
  given(filter.reason, (reason) => run.reason === reason || run.stages.some((stage) => stage.reason === reason)) &&
  given(filter.stage, ({ name, outcome, states }) =>
    run.stages.some(
      (stage) =>
        stage.name === (name ?? stage.name) &&
        stage.outcome === (outcome ?? stage.outcome) &&
        states.includes(stage.state)
    )
  ) &&
  given(
    filter.subject,
    ({ contains, current, ids, kind }) =>
      run.subject?.kind === kind &&
      (ids?.includes(run.subject.id) ?? true) &&
      given(contains, (text) => subjectOf(db, run)?.label?.includes(text) === true) &&
      (!current || subjectOf(db, run)?.run === run.id)
  ) &&
  given(filter.started, (started) => started === (run.revision > 1 || jobsOf(db, run.id).some((job) => job.claim))) &&
  given(filter.jobAgeMs, (ageMs) =>
    jobsOf(db, run.id).some(
      (job) => job.createdAt <= now - ageMs && given(filter.stage?.name, (name) => name === job.stage)
    )
  )

export const runs = (db: Database, filter: Reader.RunFilter, now: number): Array<Reader.RunView> =>
  [...db.runs.values()]
    .filter((row) => matches(db, row, filter, now))
    .sort((a, b) =>
      filter.oldestFirst ? a.updatedAt - b.updatedAt || compare(a.run.id, b.run.id) : compare(b.run.id, a.run.id)
    )
    .slice(0, filter.limit)
    .map(({ pruneAt: _pruneAt, ...row }) => ({
      ...row,
      subject: subjectOf(db, row.run),
      jobs: jobsOf(db, row.run.id)
        .filter(({ item }) => !item)
        .map((job) => ({ ...jobOf(job), progress: db.workers.get(job.claim?.worker ?? "")?.progress[job.id] })),
      results: db.results.get(row.run.id) ?? {}
    }))

export const records = (db: Database, filter: Reader.RecordFilter): Array<Model.StoredRecord> =>
  [...db.records.values()]
    .filter(
      (record) =>
        record.kind === filter.kind &&
        given(filter.id, (id) => id === record.id) &&
        given(filter.ids, (ids) => ids.includes(record.id)) &&
        given(filter.tenant, (tenant) => tenant === record.tenant) &&
        given(filter.before, (before) => record.id < before) &&
        given(filter.key, ({ key, tenant }) => key === record.key && tenant === record.tenant) &&
        given(filter.keys, (keys) => keys.some(({ key, tenant }) => key === record.key && tenant === record.tenant)) &&
        given(filter.after, (after) => record.id > after)
    )
    .sort((a, b) => compare(a.id, b.id) * (filter.newestFirst ? -1 : 1))
    .slice(0, filter.limit)

export const ledger = (db: Database, ids: ReadonlyArray<string>): Array<Reader.LedgerRow> =>
  [...db.ledger.values()].filter(({ run }) => ids.includes(run))

export const items = (db: Database, run: string, stage: string): Array<unknown> =>
  [...db.items.values()]
    .filter((row) => row.run === run && row.stage === stage)
    .sort((a, b) => a.item - b.item)
    .map(({ output }) => output)

export const queues = (db: Database, now: number): Array<Reader.QueueLoad> => {
  const jobs = [...db.jobs.values()].filter(({ parked }) => !parked)
  const holds = [...db.holds.values()].filter(({ until }) => until > now)
  return [...new Set([...jobs, ...holds].map(({ queue }) => queue))].sort(compare).map((queue) => {
    const own = jobs.filter((job) => job.queue === queue)
    return {
      queue,
      due: own.filter(({ claim, dueAt }) => !claim && dueAt <= now).length,
      scheduled: own.filter(({ claim, dueAt }) => !claim && dueAt > now).length,
      running: own.filter(({ claim }) => claim).length,
      delayMs: own.reduce((longest, { claim, dueAt }) => (claim ? longest : Math.max(longest, now - dueAt)), 0),
      holds: holds
        .filter((hold) => hold.queue === queue)
        .map(({ tenant, until }) => ({ tenant, until }))
        .sort((a, b) => compare(a.tenant ?? "", b.tenant ?? ""))
    }
  })
}

const groups = <A>(rows: ReadonlyArray<A>, by: (row: A) => unknown): Array<Arr.NonEmptyArray<A>> =>
  Object.values(Arr.groupBy(rows, (row) => JSON.stringify(by(row))))

const causeOf = (run: Model.Run): Omit<Reader.Tally, "count" | "oldest" | "newest"> => ({
  workflow: run.workflow,
  state: run.state,
  ...Reader.causeOf(run)
})

export const tally = (db: Database, filter: Reader.RunFilter, now: number): Array<Reader.Tally> => {
  const rows = [...db.runs.values()].filter((row) => matches(db, row, filter, now))
  return groups(
    rows.sort((a, b) => a.updatedAt - b.updatedAt),
    ({ run }) => causeOf(run)
  ).map((group) => ({
    ...causeOf(group[0].run),
    count: group.length,
    oldest: group[0].updatedAt,
    newest: Arr.lastNonEmpty(group).updatedAt
  }))
}

const isEnd = Schema.is(Reader.OutboxEvent.fields.entry)

export const outbox = (
  db: Database,
  { after, upTo, ...filter }: Reader.OutboxFilter,
  now: number
): Array<Reader.OutboxEvent> =>
  [...db.outbox.entries()]
    .filter(([, position]) => position > after && position <= upTo)
    .sort(([, a], [, b]) => a - b)
    .flatMap(([id, position]) => {
      const { at = 0, entry, run = "" } = db.ledger.get(id) ?? {}
      const row = db.runs.get(run)
      if (!row || !isEnd(entry) || !matches(db, row, filter, now)) return []
      const { input, subject, tenant, workflow } = row.run
      return [{ position, at, entry, run, workflow, tenant, subject, input }]
    })

export const workers = (db: Database, now: number): Array<Reader.LiveWorker> =>
  [...db.workers.entries()]
    .filter(([, { closed, expiresAt }]) => !closed && expiresAt >= now)
    .sort(([a], [b]) => compare(a, b))
    .map(([id, { durationMs, expiresAt, offer, startedAt }]) => {
      const running = [...db.jobs.values()].filter(({ claim }) => claim?.worker === id).length
      return { id, startedAt, seenAt: expiresAt - durationMs, running, ...offer }
    })

export const activity = (db: Database, from: number, stepMs: number): Array<Store.Activity> => {
  const rows = [...db.activity.values()]
    .filter(({ at }) => at >= from)
    .map((row) => ({ ...row, at: row.at - (row.at % stepMs) }))
    .sort((a, b) => a.at - b.at || compare(a.queue, b.queue))
  return groups(rows, ({ at, queue }) => [at, queue]).map((group) =>
    group.reduce((sum, row) => ({
      at: sum.at,
      queue: sum.queue,
      attempts: sum.attempts + row.attempts,
      succeeded: sum.succeeded + row.succeeded,
      failed: sum.failed + row.failed,
      delayMs: sum.delayMs + row.delayMs
    }))
  )
}
