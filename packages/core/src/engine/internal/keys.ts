/** Unique keys. A record's constraint gives each key one owner, and its revision lets a later run take the key over. */
import * as Effect from "effect/Effect"
import * as Encoding from "effect/Encoding"
import type { Change } from "../Change.js"
import type { RecordRef, Run, StoredRecord } from "../Model.js"
import type * as Reader from "../Reader.js"
import * as Rules from "../Rules.js"
import { MAX_KEY_LENGTH } from "../Start.js"
import type { StoreError } from "../Store.js"

type Keyed = Pick<Run, "id" | "tenant" | "options">

export interface Standing {
  /** The key's record, if it has one. */
  readonly record?: StoredRecord | undefined
  /** Another run that still holds the key. */
  readonly holder?: string | undefined
  /** Whether the run itself is stored. */
  readonly exists: boolean
}

const kindOf = (workflow: string): string => `key:${workflow}`

/** Identifies a run's key within its workflow. */
export const keyOf = ({ options, tenant }: Omit<Keyed, "id">): string | undefined =>
  options?.unique && `${tenant ?? ""}\0${options.unique.key}`

export const isLong = ({ options }: Rules.Seed): boolean => (options?.unique?.key.length ?? 0) > MAX_KEY_LENGTH

/** A key that is too long for an index entry is stored as its digest. */
export const shorten = (seed: Rules.Seed): Effect.Effect<Rules.Seed> => {
  const unique = seed.options?.unique
  if (unique === undefined || !isLong(seed)) return Effect.succeed(seed)
  return Effect.map(
    Effect.promise(() => crypto.subtle.digest("SHA-256", new TextEncoder().encode(unique.key))),
    (digest) => ({
      ...seed,
      options: { ...seed.options, unique: { ...unique, key: `sha256:${Encoding.encodeHex(new Uint8Array(digest))}` } }
    })
  )
}

/** A key's record is named after the first run that had it, so a record made after pruning is never mistaken for it. */
export const refOf = (workflow: string, run: Keyed, record: StoredRecord | undefined): RecordRef => ({
  kind: kindOf(workflow),
  id: record?.id ?? run.id
})

/** The write that gives `run` its key. */
export const take = (
  workflow: string,
  run: Keyed,
  record: StoredRecord | undefined
): NonNullable<Change["record"]> => ({
  ...refOf(workflow, run, record),
  revision: (record?.revision ?? 0) + 1,
  tenant: run.tenant,
  key: run.options?.unique?.key,
  run: run.id,
  body: null
})

/** Reads, for many runs of one workflow at once, whether each is stored and who has its key. */
export const survey = Effect.fnUntraced(function* (
  reader: Reader.Service,
  workflow: string,
  runs: ReadonlyArray<Keyed>
): Effect.fn.Return<(run: Keyed) => Standing, StoreError> {
  const keys = runs.flatMap(({ options, tenant }) => (options?.unique ? [{ key: options.unique.key, tenant }] : []))
  const records = keys.length > 0 ? yield* reader.records({ kind: kindOf(workflow), keys }) : []
  // Read second: a commit of the caller's own that lands in between is then seen, and not taken for a rival's.
  const ids = [...runs.map(({ id }) => id), ...records.flatMap(({ run }) => run ?? [])]
  const views = new Map((yield* reader.runs({ ids })).map((view) => [view.run.id, view]))
  const timed = [...views.values()].some(({ run }) => run.options?.unique?.periodMs !== undefined)
  const now = timed ? yield* reader.now : 0
  const byKey = new Map(records.map((record) => [`${record.tenant ?? ""}\0${record.key}`, record]))
  return (run) => {
    const record = byKey.get(keyOf(run) ?? "")
    const other = record?.run === run.id ? undefined : views.get(record?.run ?? "")
    return { record, holder: other && Rules.holdsKey(other, now) ? other.run.id : undefined, exists: views.has(run.id) }
  }
})
