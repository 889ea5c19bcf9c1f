/** Who did what, and why, where an action belongs to no single run. One that does is in that run's ledger. */
import * as Clock from "effect/Clock"
import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import { checkTenant } from "../documents/internal/names.js"
import { iso } from "../documents/internal/time.js"
import { Engine, type Event, type InvalidInput, Model, type Reader, type Store, Text } from "../engine/index.js"
import { checkPage, type Paging } from "./internal/paging.js"

/** The kind of an action's record. Its id sorts by time. */
const ACTION = "action"

const Body = Schema.Struct({
  at: Schema.String,
  /** The command's words, such as `queues pause`. */
  action: Schema.String,
  /** The id or name of what it acted on. */
  target: Schema.optional(Schema.String),
  /** Its settings and counts. */
  details: Schema.optional(Model.Notes),
  /** It is under way, or it failed or was killed. Any part of it may have taken effect. */
  unfinished: Schema.optional(Schema.Boolean),
  actor: Schema.optional(Schema.String),
  message: Schema.optional(Schema.String)
})

/** One entry of the audit log. */
export const Action = Schema.Struct({ id: Schema.String, ...Body.fields, tenant: Schema.optional(Schema.String) })
export type Action = typeof Action.Type

/** @internal Ids and counts only, and never a filename or key: an action outlives the documents that it names. */
export interface Deed extends Event.Author {
  readonly action: string
  readonly target?: string | undefined
  readonly tenant?: string | undefined
  readonly details?: Readonly<Record<string, string | number | boolean | undefined>> | undefined
}

/** For `actions`. */
export interface Filter extends Paging {
  readonly tenant?: string | undefined
}

/** What `actions` gives. */
export const Page = Schema.Struct({
  /** Newest first. */
  actions: Schema.Array(Action),
  /** Absent on the last page. */
  next: Schema.optional(Schema.String)
})
export type Page = typeof Page.Type

const fit = (text: string | undefined, max: number): string | undefined => (text ? Text.clean(text, max) : undefined)

const bodyOf = ({ action, actor, details, message, target }: Deed, now: number): typeof Body.Type => ({
  at: iso(now),
  action,
  target: fit(target, 200),
  details:
    details &&
    Object.fromEntries(
      Object.entries(details).flatMap(([name, value]) =>
        value === undefined ? [] : [[name, typeof value === "string" ? Text.clean(value, 200) : value]]
      )
    ),
  actor: fit(actor, 100),
  message: fit(message, 2000)
})

/** @internal Writes an action's entry, once however often it is run. */
export type Begin = Effect.Effect<void, Store.StoreError>

/**
 * @internal
 * `act` runs `begin` before its first change, so that no kill can leave a change that is not on record. One that
 * changes nothing need not, and then has no entry.
 */
export const around = Effect.fnUntraced(function* <A, E>(
  engine: Engine.Service,
  deed: Deed,
  act: (begin: Begin) => Effect.Effect<A, E>,
  countsOf?: (result: A) => Deed["details"]
): Effect.fn.Return<A, E> {
  const [id, now] = [engine.newId(), yield* Clock.currentTimeMillis]
  let revision = 0
  // Nobody else has this id, so a conflict means that a reply was lost.
  const write = (body: typeof Body.Type): Effect.Effect<unknown, Store.StoreError> =>
    Effect.suspend(() =>
      Engine.commitOnce(engine, {
        record: { kind: ACTION, id, revision: ++revision, tenant: deed.tenant, body },
        runs: []
      })
    )
  const result = yield* act(yield* Effect.cached(Effect.asVoid(write({ ...bodyOf(deed, now), unfinished: true }))))
  const details = countsOf ? { ...deed.details, ...countsOf(result) } : deed.details
  // The action has been carried out, so its caller must not be told otherwise.
  if (revision > 0) yield* Effect.ignore(write(bodyOf({ ...deed, details }, now)))
  return result
})

/** @internal `engine.transact`, on record unless there is nothing to change. */
export const transact = <A, E>(
  engine: Engine.Service,
  deed: Deed,
  propose: (again: boolean) => Effect.Effect<Engine.Proposal<A>, E>
): Effect.Effect<A, E | Store.StoreError> =>
  around(engine, deed, (begin) =>
    engine.transact((again) => Effect.tap(propose(again), ({ change }) => (change ? begin : Effect.void)))
  )

const decodeBody = Schema.decodeUnknownSync(Body)

/** @internal */
export const list = Effect.fnUntraced(function* (
  reader: Reader.Service,
  filter: Filter = {}
): Effect.fn.Return<Page, InvalidInput | Store.StoreError> {
  const limit = yield* checkPage(filter)
  yield* checkTenant(filter.tenant)
  const records = yield* reader.records({
    kind: ACTION,
    newestFirst: true,
    before: filter.cursor,
    tenant: filter.tenant,
    limit: limit + 1
  })
  const actions = records.slice(0, limit).map(({ body, id, tenant }) => ({ id, ...decodeBody(body), tenant }))
  return { actions, next: records.length > limit ? actions.at(-1)?.id : undefined }
})
