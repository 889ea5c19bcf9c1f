/** The failed runs of documents, jobs and workflows that nobody has dealt with yet. Times are ISO 8601. */
import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import * as Stream from "effect/Stream"
import type { Event, InvalidInput, NotFound, Store } from "../engine/index.js"
import { groupsOf, Span } from "./internal/causes.js"
import { act, type Report } from "./internal/letters/bulk.js"
import { classOf, Entry, ErrorClass, entriesOf } from "./internal/letters/entry.js"
import { type Filter, pagesOf, resolve, type Selection, toRunFilter } from "./internal/letters/select.js"
import { checkPage, type Paging } from "./internal/paging.js"
import type { Scope } from "./internal/scope.js"

export type { Added, Hook } from "../documents/DeadLetterHook.js"
export { Report } from "./internal/letters/bulk.js"
export { Entry, ErrorClass } from "./internal/letters/entry.js"
export { Criteria, type Filter, type Selection } from "./internal/letters/select.js"

/** What `list` gives. */
export const Page = Schema.Struct({
  /** By when their runs began, newest first. */
  entries: Schema.Array(Entry),
  /** Absent on the last page. */
  next: Schema.optional(Schema.String)
})
export type Page = typeof Page.Type

/** Each list has the largest count first. */
export const Stats = Schema.Struct({
  total: Schema.Number,
  oldest: Schema.optional(Schema.String),
  newest: Schema.optional(Schema.String),
  byError: Schema.Array(Schema.Struct({ class: ErrorClass, reason: Schema.String, ...Span.fields })),
  byStage: Schema.Array(Schema.Struct({ workflow: Schema.String, stage: Schema.String, ...Span.fields }))
})
export type Stats = typeof Stats.Type

/** Needs `ids`, `all`, or a criterion besides `tenant` and `removed`, so that a forgotten argument acts on nothing. */
export interface Order extends Selection, Event.Author {
  readonly all?: boolean | undefined
  /** Only counts. */
  readonly dryRun?: boolean | undefined
}

/** @internal */
export { selectsSome } from "./internal/letters/bulk.js"

type Failure = InvalidInput | Store.StoreError

/** An id is an entry's own, or the id or key of its document. */
export interface Client {
  readonly list: (filter?: Filter & Paging) => Effect.Effect<Page, Failure>
  /** Also finds one that has been removed. */
  readonly show: (id: string) => Effect.Effect<Entry, NotFound | Failure>
  readonly stats: (filter?: Omit<Filter, "where">) => Effect.Effect<Stats, Failure>
  /** Queues the failed stages again. One that cannot be retried is reported, and stops no other. */
  readonly retry: (order: Order) => Effect.Effect<Report, Failure>
  /** The runs stay failed, and can still be retried. One that fails again comes back. */
  readonly remove: (order: Order) => Effect.Effect<Report, Failure>
  /** Every match, read a page at a time. */
  readonly export: (selection?: Selection) => Stream.Stream<Entry, NotFound | Failure>
}

const list = Effect.fnUntraced(function* (scope: Scope, filter: Filter & Paging): Effect.fn.Return<Page, Failure> {
  const limit = yield* checkPage(filter)
  const found = yield* pagesOf(scope, filter, { cursor: filter.cursor, size: limit + 1 }).pipe(
    Stream.flattenIterables,
    Stream.take(limit + 1),
    Stream.runCollect
  )
  const entries = yield* entriesOf(scope.reader, [...found].slice(0, limit))
  return { entries, next: found.length > limit ? entries.at(-1)?.id : undefined }
})

const stats = Effect.fnUntraced(function* (scope: Scope, filter: Filter): Effect.fn.Return<Stats, Failure> {
  const tallies = yield* scope.reader.tally(yield* toRunFilter(scope, filter))
  const [all] = groupsOf(tallies, () => ({}))
  return {
    total: all?.count ?? 0,
    oldest: all?.oldest,
    newest: all?.newest,
    byError: groupsOf(tallies, ({ outcome, reason = "failed" }) => ({ class: classOf(outcome), reason })),
    byStage: groupsOf(tallies, ({ stage = "", workflow }) => ({ workflow, stage }))
  }
})

/** @internal */
export const make = (scope: Scope): Client => {
  const { reader } = scope
  return {
    list: (filter = {}) => list(scope, filter),
    show: (id) =>
      resolve(scope, id).pipe(
        Effect.flatMap((views) => entriesOf(reader, views)),
        Effect.map(([entry]) => entry)
      ),
    stats: (filter = {}) => stats(scope, filter),
    retry: (order) => act(scope, "retry", order),
    remove: (order) => act(scope, "remove", order),
    export: ({ ids, ...filter } = {}) =>
      Stream.unwrap(
        Effect.map(ids ? Effect.forEach(ids, (id) => resolve(scope, id, filter)) : Effect.succeed(undefined), (named) =>
          pagesOf(scope, filter, { ids: named?.flat().map(({ run }) => run.id) })
        )
      ).pipe(
        Stream.mapEffect((views) => entriesOf(reader, views)),
        Stream.flattenIterables
      )
  }
}
