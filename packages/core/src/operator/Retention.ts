/** The installation's retention policy. It is stored, so that every worker and command follows the same one. */
import type * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import { checkDuration } from "../documents/internal/time.js"
import type { Engine, Event, InvalidInput, Reader, Store } from "../engine/index.js"
import * as Audit from "./Audit.js"

const REF = { kind: "installation", id: "retention" }

/** What is absent is kept for ever. */
export const Policy = Schema.Struct({
  /** How long a version's input and artifacts are kept after it was replaced. */
  replacedMs: Schema.optional(Schema.Number),
  /** How long a completed, rejected or cancelled document is kept after its last change. Then it is erased. */
  documentsMs: Schema.optional(Schema.Number)
})
export type Policy = typeof Policy.Type

/** How long to keep something. */
export type Period = Duration.DurationInput | "forever"

/** What is absent stays as it is. */
export interface Changes {
  readonly replaced?: Period | undefined
  readonly documents?: Period | undefined
}

/** The `retention` of `Docflow`. */
export interface Service {
  readonly get: Effect.Effect<Policy, Store.StoreError>
  /** It covers existing documents too, from the next daily pass on. */
  readonly set: (changes: Changes, by?: Event.Author) => Effect.Effect<Policy, InvalidInput | Store.StoreError>
}

/** @internal */
export const amend = (policy: Policy, changes: Changes): Effect.Effect<Policy, InvalidInput> => {
  const next = (name: keyof Changes, before: number | undefined): Effect.Effect<number | undefined, InvalidInput> => {
    const period = changes[name]
    if (period === undefined) return Effect.succeed(before)
    return period === "forever" ? Effect.succeed(undefined) : checkDuration(name, period)
  }
  return Effect.all({
    replacedMs: next("replaced", policy.replacedMs),
    documentsMs: next("documents", policy.documentsMs)
  })
}

const decode = Schema.decodeUnknownSync(Policy)

/** @internal */
export const make = (engine: Engine.Service, reader: Reader.Service): Service => {
  const stored = Effect.suspend(() =>
    Effect.map(reader.records(REF), ([record]) => ({
      revision: record?.revision ?? 0,
      policy: decode(record?.body ?? {})
    }))
  )
  const propose = Effect.fnUntraced(function* (changes: Changes) {
    const before = yield* stored
    const body = yield* amend(before.policy, changes)
    return { change: { record: { ...REF, revision: before.revision + 1, body }, runs: [] }, value: body }
  })
  return {
    get: Effect.map(stored, ({ policy }) => policy),
    set: (changes, by) =>
      Effect.flatMap(propose(changes), ({ value: details }) =>
        Audit.transact(engine, { ...by, action: "retention set", details }, () => propose(changes))
      )
  }
}
