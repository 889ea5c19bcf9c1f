/** The memory store's tables, with an undo log that makes a group of writes atomic. */
import type { Model, Reader, Store } from "docflow"

export interface RunRow {
  readonly run: Model.Run
  readonly createdAt: number
  readonly updatedAt: number
  readonly pruneAt: number | undefined
}

export interface JobRow extends Model.Spent {
  readonly id: number
  readonly run: string
  readonly stage: string
  readonly kind: string
  readonly queue: string
  readonly attempt: number
  readonly item?: Model.Job["item"]
  readonly priority: number
  /** Empty for none. */
  readonly tenant: string
  readonly parked: boolean
  readonly alone: boolean
  readonly stopped: boolean
  readonly createdAt: number
  readonly dueAt: number
  readonly claim?: { readonly worker: string; readonly sequence: number; readonly at: number } | undefined
}

export interface WorkerRow {
  readonly offer: Store.Offer
  readonly startedAt: number
  readonly durationMs: number
  readonly expiresAt: number
  readonly closed: boolean
  /** Each lane's last call, and which of its changes were applied. */
  readonly lanes: Readonly<Record<number, { readonly sequence: number; readonly applied: ReadonlyArray<boolean> }>>
  readonly progress: Readonly<Record<number, Model.Progress>>
}

export interface HoldRow {
  readonly queue: string
  readonly tenant: string | undefined
  readonly until: number
}

export interface Table<K, V> extends Pick<ReadonlyMap<K, V>, "get" | "has" | "values" | "entries"> {
  readonly set: (key: K, value: V) => void
  readonly delete: (key: K) => void
}

export interface Tables {
  readonly records: Table<string, Model.StoredRecord>
  /** The id of the record that has each key. */
  readonly keys: Table<string, string>
  readonly runs: Table<string, RunRow>
  readonly jobs: Table<number, JobRow>
  readonly results: Table<string, Model.Results>
  /** By run, stage and item number. */
  readonly items: Table<
    string,
    { readonly run: string; readonly stage: string; readonly item: number; readonly output: unknown }
  >
  readonly holds: Table<string, HoldRow>
  /** The times of recent claims, for each queue or tenant that has a rate. */
  readonly starts: Table<string, ReadonlyArray<number>>
  /** The tenant that each fair queue served last. */
  readonly turns: Table<string, string>
  readonly ledger: Table<number, Reader.LedgerRow>
  /** The position of each ledger entry that is in the outbox, or 0 until it has one. */
  readonly outbox: Table<number, number>
  /** By time, queue and worker. */
  readonly activity: Table<string, Store.Activity>
  readonly workers: Table<string, WorkerRow>
}

export type TableName = keyof Tables

export interface Database extends Tables {
  /** Like a Postgres sequence, these do not roll back. */
  readonly next: { job: number; ledger: number; number: number; position: number }
  /** Undoes every write of `body` if it throws. */
  readonly transaction: <A>(body: () => A) => A
}

/** Values cross the store's boundary as JSON, as they do on a real one. */
export const copy = <A>(value: A): A => JSON.parse(JSON.stringify(value))

export const recordId = ({ id, kind }: Model.RecordRef): string => JSON.stringify([kind, id])
export const recordKey = (kind: string, tenant: string | undefined, key: string): string =>
  JSON.stringify([kind, tenant ?? "", key])

/** A whole queue, or one tenant in it. */
export const scopeId = (queue: string, tenant: string | undefined): string => JSON.stringify([queue, tenant ?? null])

export const compare = (a: string, b: string): number => (a < b ? -1 : a > b ? 1 : 0)

export const jobsOf = (db: Database, run: string): Array<JobRow> =>
  [...db.jobs.values()].filter((job) => job.run === run).sort((a, b) => a.id - b.id)

export const jobOf = ({ attempt, claim, dueAt, failures, id, item, losses, snoozedMs, stage }: JobRow): Model.Job => ({
  id,
  stage,
  item,
  attempt,
  failures,
  losses,
  snoozedMs,
  at: claim?.at ?? dueAt,
  dueAt,
  worker: claim?.worker
})

export const makeDatabase = (beforeWrite: (table: TableName) => void): Database => {
  let undo: Array<() => void> = []
  const table = <K, V>(name: TableName): Table<K, V> => {
    const rows = new Map<K, V>()
    const put = (key: K, value: V | undefined): unknown =>
      value === undefined ? rows.delete(key) : rows.set(key, value)
    const write = (key: K, value?: V): void => {
      beforeWrite(name)
      const before = rows.get(key)
      undo.push(() => put(key, before))
      put(key, value)
    }
    return {
      get: (key) => rows.get(key),
      has: (key) => rows.has(key),
      values: () => rows.values(),
      entries: () => rows.entries(),
      set: write,
      delete: write
    }
  }
  return {
    records: table("records"),
    keys: table("keys"),
    runs: table("runs"),
    jobs: table("jobs"),
    results: table("results"),
    items: table("items"),
    holds: table("holds"),
    starts: table("starts"),
    turns: table("turns"),
    ledger: table("ledger"),
    outbox: table("outbox"),
    activity: table("activity"),
    workers: table("workers"),
    next: { job: 1001, ledger: 1, number: 1, position: 1 },
    transaction: (body) => {
      try {
        return body()
      } catch (error) {
        for (const step of undo.reverse()) step()
        throw error
      } finally {
        undo = []
      }
    }
  }
}
