/** The Reader's filters, over the memory store's tables. */
import type { Model, Reader } from "docflow"
import { compare, type Database, jobOf, jobsOf, recordId } from "./tables.js"

/** True if the filter leaves this field out, or `test` accepts it. */
const given = <A>(field: A | undefined, test: (field: A) => boolean): boolean => field === undefined || test(field)

const subjectOf = (db: Database, run: Model.Run): Model.StoredRecord | undefined =>
  run.subject && db.records.get(recordId(run.subject))

const matches = (db: Database, run: Model.Run, filter: Reader.RunFilter, now: number): boolean =>
  given(filter.ids, (ids) => ids.includes(run.id)) &&
  given(filter.workflows, (workflows) => workflows.includes(run.workflow)) &&
  given(filter.tenant, (tenant) => tenant === run.tenant) &&
  given(filter.tag, (tag) => run.options?.tags?.includes(tag) === true) &&
  given(filter.states, (states) => states.includes(run.state)) &&
  given(filter.before, (before) => run.id < before) &&
  given(filter.reason, (reason) => run.reason === reason || run.stages.some((stage) => stage.reason === reason)) &&
  given(filter.stage, ({ name, states }) =>
    run.stages.some((stage) => stage.name === name && states.includes(stage.state))
  ) &&
  given(
    filter.subject,
    ({ current, ids, kind }) =>
      run.subject?.kind === kind &&
      (ids?.includes(run.subject.id) ?? true) &&
      (!current || subjectOf(db, run)?.run === run.id)
  ) &&
  given(filter.started, (started) => started === (run.revision > 1 || jobsOf(db, run.id).some((job) => job.claim))) &&
  given(filter.jobAgeMs, (ageMs) =>
    jobsOf(db, run.id).some(
      (job) => job.createdAt <= now - ageMs && given(filter.stage, ({ name }) => name === job.stage)
    )
  )

export const runs = (db: Database, filter: Reader.RunFilter, now: number): Array<Reader.RunView> =>
  [...db.runs.values()]
    .filter(({ run }) => matches(db, run, filter, now))
    .sort((a, b) => compare(b.run.id, a.run.id))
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
        given(filter.key, ({ key, tenant }) => key === record.key && tenant === record.tenant) &&
        given(filter.keys, (keys) => keys.some(({ key, tenant }) => key === record.key && tenant === record.tenant)) &&
        given(filter.after, (after) => record.id > after)
    )
    .sort((a, b) => compare(a.id, b.id))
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
      holds: holds
        .filter((hold) => hold.queue === queue)
        .map(({ tenant, until }) => ({ tenant, until }))
        .sort((a, b) => compare(a.tenant ?? "", b.tenant ?? ""))
    }
  })
}
