/** Lets callers who each look up one run or record share a statement, which costs more to plan than a row does to read. */
import type { Model, Reader, Store } from "docflow"
import * as Cause from "effect/Cause"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import { transactionOf } from "./connections.js"

type Rows<A> = Effect.Effect<ReadonlyArray<A>, Store.StoreError>

interface Lookup<A> {
  /** Lookups of one shape differ only in their key. */
  readonly shape: string
  readonly key: string
  readonly keyOf: (row: A) => string | undefined
  readonly read: (keys: ReadonlyArray<string>) => Rows<A>
}

interface Caller<A> {
  readonly key: string
  readonly resume: (rows: Rows<A>) => void
}

const isOutage = (cause: Cause.Cause<Store.StoreError>): boolean =>
  Cause.isFailType(cause) && cause.error.reason === "unavailable"

const answer = <A>({ keyOf, read }: Lookup<A>, callers: ReadonlyArray<Caller<A>>): void =>
  Effect.runFork(read([...new Set(callers.map(({ key }) => key))])).addObserver((exit) => {
    const rows = new Map<string | undefined, Array<A>>(callers.map(({ key }) => [key, []]))
    if (Exit.isSuccess(exit)) for (const row of exit.value) rows.get(keyOf(row))?.push(row)
    for (const { key, resume } of callers) {
      if (Exit.isSuccess(exit)) resume(Effect.succeed(rows.get(key) ?? []))
      // One bad key or row must not fail the others.
      else resume(callers.length === 1 || isOutage(exit.cause) ? exit : read([key]))
    }
  })

/** Gathers for one turn of the event loop, so every read begins after its callers asked. A transaction reads alone. */
const makeShare = <A>(): ((lookup: Lookup<A>) => Rows<A>) => {
  const gathering = new Map<string, Array<Caller<A>>>()
  const join = (lookup: Lookup<A>, caller: Caller<A>): void => {
    const callers = gathering.getOrInsert(lookup.shape, [])
    if (callers.push(caller) > 1) return
    setImmediate(() => {
      gathering.delete(lookup.shape)
      answer(lookup, callers)
    })
  }
  return (lookup) =>
    Effect.withFiberRuntime((fiber) =>
      transactionOf(fiber)
        ? lookup.read([lookup.key])
        : Effect.async((resume) => join(lookup, { key: lookup.key, resume }))
    )
}

const hasOnly = (filter: object, ...fields: ReadonlyArray<string>): boolean =>
  Object.entries(filter).every(([field, value]) => value === undefined || fields.includes(field))

const only = (keys: ReadonlyArray<string> | undefined): string | undefined => (keys?.length === 1 ? keys[0] : undefined)

export const sharingLookups = (reader: Reader.Service): Reader.Service => {
  const [runs, records] = [makeShare<Reader.RunView>(), makeShare<Model.StoredRecord>()]
  return {
    ...reader,
    runs: (filter) => {
      const { subject, tenant } = filter
      const [run, subjectId] = [only(filter.ids), only(subject?.ids)]
      if (run !== undefined && hasOnly(filter, "ids")) {
        return runs({ shape: "", key: run, keyOf: (view) => view.run.id, read: (ids) => reader.runs({ ids }) })
      }
      if (subject === undefined || subjectId === undefined || !hasOnly(filter, "subject", "tenant")) {
        return reader.runs(filter)
      }
      return runs({
        shape: JSON.stringify([{ ...subject, ids: undefined }, tenant]),
        key: subjectId,
        keyOf: (view) => view.run.subject?.id,
        read: (ids) => reader.runs({ subject: { ...subject, ids }, tenant })
      })
    },
    records: (filter) => {
      if (filter.key === undefined || !hasOnly(filter, "kind", "key")) return reader.records(filter)
      const { key, tenant } = filter.key
      return records({
        shape: JSON.stringify([filter.kind, tenant]),
        key,
        keyOf: (record) => record.key,
        read: (keys) => reader.records({ kind: filter.kind, keys: keys.map((each) => ({ key: each, tenant })) })
      })
    }
  }
}
