/** Decodes the JSON that the database returns. Runs and jobs come as arrays, which are cheaper to build and parse. */
import { type Change, Model, Reader, Store } from "docflow"
import * as Schema from "effect/Schema"
import { checker } from "./shapes.js"

const Text = Schema.String
const OptionalText = Schema.NullOr(Text)
const Count = Schema.Number

const RunRow = Schema.Tuple(
  Text,
  Count,
  Text,
  Text,
  OptionalText,
  OptionalText,
  OptionalText,
  Schema.Unknown,
  Model.RunState,
  OptionalText,
  Model.Run.fields.stages,
  Schema.NullOr(Model.RunOptions),
  Schema.NullOr(Schema.Boolean)
)
const JobRow = Schema.Tuple(Count, Text, Count, Count, Count, Count, Count, OptionalText, Count, Schema.Unknown, Count)
const ResultsRow = Schema.NullOr(Model.Results)
const ClaimRows = Schema.NullOr(Schema.Array(Schema.Tuple(JobRow, Text, RunRow, ResultsRow)))
const SuccessorRows = Schema.Array(Schema.Tuple(Count, Text, Count, Count, Schema.Unknown, Text, Text, ResultsRow))
const ConflictRows = Schema.NullOr(Schema.Array(Schema.Tuple(Count, Schema.Array(RunRow), Schema.Array(Count))))
const RecordRow = Schema.Struct({
  ...Model.StoredRecord.fields,
  tenant: OptionalText,
  key: OptionalText,
  run: OptionalText,
  label: OptionalText
})

const runOf = (row: typeof RunRow.Type): Model.Run => {
  const [id, revision, workflow, plan, tenant, kind, subject, input, state, reason, stages, options, dismissed] = row
  return {
    id,
    revision,
    workflow,
    plan,
    tenant: tenant ?? undefined,
    subject: kind === null || subject === null ? undefined : { kind, id: subject },
    input,
    options: options ?? undefined,
    state,
    reason: reason ?? undefined,
    dismissed: dismissed ?? undefined,
    stages
  }
}

const itemOf = (number: number, value: unknown): Model.Job["item"] => (number === 0 ? undefined : { number, value })

const jobOf = (row: typeof JobRow.Type): Model.Job => {
  const [id, stage, attempt, failures, losses, snoozedMs, at, worker, item, value, dueAt] = row
  return {
    id,
    stage,
    item: itemOf(item, value),
    attempt,
    failures,
    losses,
    snoozedMs,
    at,
    dueAt,
    worker: worker ?? undefined
  }
}

const claimsOf = (rows: typeof ClaimRows.Type): Array<Store.Claim> =>
  (rows ?? []).map(([job, queue, run, results]) => ({
    job: jobOf(job),
    queue,
    run: runOf(run),
    results: results ?? {}
  }))

const recordOf = (row: typeof RecordRow.Type): Model.StoredRecord => ({
  ...row,
  tenant: row.tenant ?? undefined,
  key: row.key ?? undefined,
  run: row.run ?? undefined,
  label: row.label ?? undefined
})

const decoder = <Row, A>(schema: Schema.Schema<Row>, build: (row: Row) => A): ((json: unknown) => A) => {
  const decode = checker(schema)
  return (json) => build(decode(json))
}

const decodeReply = checker(
  Schema.Tuple(Count, ConflictRows, ClaimRows, Count, SuccessorRows, Schema.Boolean, Schema.NullOr(Count))
)

/** A successor that was claimed as it was inserted comes without its run, which the request itself has just written. */
export const reply = (
  json: unknown,
  sent: ReadonlyArray<Change.Change>,
  worker: string
): { readonly reply: Store.Reply; readonly successors: number } => {
  const [changes, conflicts, older, at, successors, aloneWaiting, reopensInMs] = decodeReply(json)
  const claims = claimsOf(older)
  const written = new Map<string, Model.Run>()
  if (successors.length > 0) for (const { runs } of sent) for (const { run } of runs) written.set(run.id, run)
  for (const [id, stage, attempt, item, value, queue, runId, results] of successors) {
    const run = written.get(runId)
    if (run === undefined) throw new Error(`The database gave a successor of ${runId}, which was not in the request`)
    const job = {
      id,
      stage,
      item: itemOf(item, value),
      attempt,
      failures: 0,
      losses: 0,
      snoozedMs: 0,
      at,
      dueAt: at,
      worker
    }
    claims.push({ job, queue, run, results: results ?? {} })
  }
  const reply = {
    changes,
    conflicts: (conflicts ?? []).map(([index, runs, fenced]) => ({ index, runs: runs.map(runOf), fenced })),
    claims,
    aloneWaiting,
    reopensInMs: reopensInMs ?? undefined
  }
  return { reply, successors: successors.length }
}

export const runView: (json: unknown) => Reader.RunView = decoder(
  Schema.Tuple(
    RunRow,
    Count,
    Count,
    Schema.NullOr(RecordRow),
    Schema.Array(Schema.Tuple(JobRow, Schema.NullOr(Model.Progress))),
    ResultsRow
  ),
  ([run, createdAt, updatedAt, subject, jobs, results]) => ({
    run: runOf(run),
    createdAt,
    updatedAt,
    subject: subject === null ? undefined : recordOf(subject),
    jobs: jobs.map(([job, progress]) => ({ ...jobOf(job), progress: progress ?? undefined })),
    results: results ?? {}
  })
)

export const claims: (json: unknown) => Array<Store.Claim> = decoder(ClaimRows, claimsOf)
export const record: (json: unknown) => Model.StoredRecord = decoder(RecordRow, recordOf)
export const ledgerRows: (json: unknown) => Array<Reader.LedgerRow> = decoder(
  Schema.Tuple(Text, Count, Schema.Array(Model.LedgerEntry)),
  ([run, at, entries]) => entries.map((entry) => ({ run, at, entry }))
)
export const renewal: (json: unknown) => Store.Renewal = Schema.decodeUnknownSync(Store.Renewal)
export const number: (json: unknown) => number = Schema.decodeUnknownSync(Count)
export const numbers: (json: unknown) => ReadonlyArray<number> = Schema.decodeUnknownSync(Schema.Array(Count))
export const queueLoad: (json: unknown) => Reader.QueueLoad = Schema.decodeUnknownSync(Reader.QueueLoad)
export const published: (json: unknown) => Store.Published = Schema.decodeUnknownSync(Store.Published)
export const tally: (json: unknown) => Reader.Tally = Schema.decodeUnknownSync(Reader.Tally)
export const worker: (json: unknown) => Reader.LiveWorker = Schema.decodeUnknownSync(Reader.LiveWorker)
export const activity: (json: unknown) => Store.Activity = Schema.decodeUnknownSync(Store.Activity)
export const health: (json: unknown) => Reader.Health = Schema.decodeUnknownSync(Reader.Health)
export const outboxEvent: (json: unknown) => Reader.OutboxEvent = decoder(
  Schema.Tuple(Count, Count, Reader.OutboxEvent.fields.entry, RunRow),
  ([position, at, entry, row]) => {
    const { id, input, subject, tenant, workflow } = runOf(row)
    return { position, at, entry, run: id, workflow, tenant, subject, input }
  }
)

const Floors = Schema.Struct({ floors: Schema.Record({ key: Text, value: Text }), tookMs: Count })
export type Floors = typeof Floors.Type
export const floors: (json: unknown) => Floors = Schema.decodeUnknownSync(Floors)
