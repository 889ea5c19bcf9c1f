/** The Reader's filters, over the memory store's tables. */
import type { Model, Reader } from "docflow"
import { type Database, jobOf, jobsOf, recordId } from "./tables.js"

const compare = (a: string, b: string): number => (a < b ? -1 : a > b ? 1 : 0)

/** True if the filter leaves this field out, or `test` accepts it. */
const given = <A>(field: A | undefined, test: (field: A) => boolean): boolean => field === undefined || test(field)

const subjectOf = (db: Database, run: Model.Run): Model.StoredRecord | undefined =>
  run.subject && db.records.get(recordId(run.subject))

const matches = (db: Database, run: Model.Run, filter: Reader.RunFilter, now: number): boolean =>
  given(filter.ids, (ids) => ids.includes(run.id)) &&
  given(filter.workflows, (workflows) => workflows.includes(run.workflow)) &&
  given(filter.tenant, (tenant) => tenant === run.tenant) &&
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
    .map((row) => ({
      ...row,
      subject: subjectOf(db, row.run),
      jobs: jobsOf(db, row.run.id).map(jobOf),
      results: db.results.get(row.run.id) ?? {}
    }))

export const records = (db: Database, filter: Reader.RecordFilter): Array<Model.StoredRecord> =>
  [...db.records.values()]
    .filter(
      (record) =>
        record.kind === filter.kind &&
        given(filter.id, (id) => id === record.id) &&
        given(filter.key, ({ key, tenant }) => key === record.key && tenant === record.tenant) &&
        given(filter.after, (after) => record.id > after)
    )
    .sort((a, b) => compare(a.id, b.id))
    .slice(0, filter.limit)

export const ledger = (db: Database, ids: ReadonlyArray<string>): Array<Reader.LedgerRow> =>
  [...db.ledger.values()].filter(({ run }) => ids.includes(run))
