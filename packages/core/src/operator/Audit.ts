/** Who did what, and why, where an action belongs to no single run. One that does is in that run's ledger. */
import * as Clock from "effect/Clock"
import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import { iso } from "../documents/internal/time.js"
import { Engine, type Event, type InvalidInput, Model, type Reader, type Store, Text } from "../engine/index.js"
import { checkPage, type Paging } from "./internal/paging.js"

/** @internal The kind of an action's record. Its id sorts by time. */
export const ACTION = "action"

const Body = Schema.Struct({
  at: Schema.String,
  /** The command's words, such as `queues pause`. */
  action: Schema.String,
  /** The id or name of what it acted on. */
  target: Schema.optional(Schema.String),
  /** Its settings and counts. */
  details: Schema.optional(Model.Notes),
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

/** @internal */
export const record = (engine: Engine.Service, deed: Deed): Effect.Effect<void, Store.StoreError> =>
  Effect.flatMap(Clock.currentTimeMillis, (now) => {
    const stored = { kind: ACTION, id: engine.newId(), revision: 1, tenant: deed.tenant, body: bodyOf(deed, now) }
    // Nobody else has this id, so a second try means that the first one's reply was lost.
    return engine.transact((again) =>
      Effect.succeed(again ? { value: undefined } : { change: { record: stored, runs: [] }, value: undefined })
    )
  })

/** @internal `engine.transact`, and then `record` unless there was nothing to change. */
export const transact = Effect.fnUntraced(function* <A, E>(
  engine: Engine.Service,
  deed: Deed,
  propose: (again: boolean) => Effect.Effect<Engine.Proposal<A>, E>
): Effect.fn.Return<A, E | Store.StoreError> {
  let changed = false
  const value = yield* engine.transact((again) =>
    Effect.tap(propose(again), ({ change }) => {
      changed ||= change !== undefined
    })
  )
  if (changed) yield* record(engine, deed)
  return value
})

const decodeBody = Schema.decodeUnknownSync(Body)

/** @internal */
export const list = Effect.fnUntraced(function* (
  reader: Reader.Service,
  filter: Filter = {}
): Effect.fn.Return<Page, InvalidInput | Store.StoreError> {
  const limit = yield* checkPage(filter)
  yield* Engine.checkText("tenant", filter.tenant, 128)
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
