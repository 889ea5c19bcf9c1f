/** Finds dead letters. */
import * as Arr from "effect/Array"
import * as Effect from "effect/Effect"
import * as Option from "effect/Option"
import * as Predicate from "effect/Predicate"
import * as Schema from "effect/Schema"
import * as Stream from "effect/Stream"
import { Engine, InvalidInput, NotFound, type Reader, type Store } from "../../../engine/index.js"
import { documentOf, lookUp, millisOf, type Scope, tenantOf } from "../scope.js"
import { type Entry, ErrorClass, entriesOf } from "./entry.js"

/** An entry must match every field that is given. Where several of its stages have failed, any one may match. */
export const Criteria = Schema.Struct({
  class: Schema.optional(ErrorClass),
  reason: Schema.optional(Schema.String),
  stage: Schema.optional(Schema.String),
  workflow: Schema.optional(Schema.String),
  tenant: Schema.optional(Schema.String),
  /** Its `at` is this time or later. */
  since: Schema.optional(Schema.Date),
  /** Its `at` is before this time. */
  until: Schema.optional(Schema.Date),
  /** Those that have been removed, in place of those that have not. */
  removed: Schema.optional(Schema.Boolean)
})
export type Criteria = typeof Criteria.Type

/** Criteria, and a test of the caller's own. */
export interface Filter extends Criteria {
  /** Runs in this process, on each entry that matches the rest. */
  readonly where?: ((entry: Entry) => boolean) | undefined
}

/** A filter, narrowed to the entries that `ids` name. */
export interface Selection extends Filter {
  readonly ids?: ReadonlyArray<string> | undefined
}

export const PAGE = 500

const isClass = Schema.is(ErrorClass)

export const toRunFilter = Effect.fnUntraced(function* (
  scope: Scope,
  filter: Criteria
): Effect.fn.Return<Reader.RunFilter, InvalidInput> {
  const { class: outcome, reason, removed = false, since, stage: name, until, workflow } = filter
  for (const field of ["reason", "stage", "workflow"] as const) yield* Engine.checkText(field, filter[field], 200)
  if (outcome !== undefined && !isClass(outcome)) {
    return yield* new InvalidInput({ message: `An error's class is ${ErrorClass.literals.join(" or ")}.` })
  }
  return {
    states: ["failed"],
    dismissed: removed,
    tenant: yield* tenantOf(scope, filter.tenant),
    workflows: workflow === undefined ? undefined : [workflow],
    stage: name === undefined && outcome === undefined ? undefined : { name, outcome, states: ["failed"] },
    reason,
    changedFrom: yield* millisOf("since", since),
    changedBefore: yield* millisOf("until", until)
  }
})

/** The failed runs that an id names. A document's own comes first, and its others only while they are dead letters. */
export const resolve = Effect.fnUntraced(function* (
  scope: Scope,
  id: string,
  filter: Criteria = {}
): Effect.fn.Return<Arr.NonEmptyReadonlyArray<Reader.RunView>, NotFound | InvalidInput | Store.StoreError> {
  const { others, view } = yield* lookUp(scope.reader, yield* tenantOf(scope, filter.tenant), id)
  const failed = [view, ...others.filter(({ run }) => !run.dismissed)].filter(({ run }) => run.state === "failed")
  if (Arr.isNonEmptyArray(failed)) return failed
  const { run } = view
  const state = run.state === "active" ? "under way" : run.state
  return yield* new NotFound({ message: `${documentOf(run) ?? run.id} is not a dead letter: it is ${state}.` })
})

interface Range {
  /** Only these runs, whether or not they have been removed. */
  readonly ids?: ReadonlyArray<string> | undefined
  readonly cursor?: string | undefined
  /** Of the first read. */
  readonly size?: number | undefined
}

/** By id, descending, so that no run is met twice, whatever is done to it meanwhile. */
export const pagesOf = (
  scope: Scope,
  filter: Filter,
  { cursor, ids, size = PAGE }: Range = {}
): Stream.Stream<ReadonlyArray<Reader.RunView>, InvalidInput | Store.StoreError> => {
  const { reader } = scope
  const { removed, where } = filter
  const pages = Stream.flatMap(toRunFilter(scope, filter), (matching) =>
    Stream.paginateEffect({ before: cursor, limit: size }, (page) =>
      Effect.map(reader.runs({ ...matching, ...(ids && { ids, dismissed: removed }), ...page }), (views) => [
        views,
        Option.map(Arr.get(views, page.limit - 1), ({ run }) => ({ before: run.id, limit: PAGE }))
      ])
    )
  )
  if (where === undefined) return pages
  return Stream.mapEffect(pages, (views) =>
    Effect.flatMap(entriesOf(reader, views), (entries) => {
      const verdicts = entries.map((entry) => where(entry))
      // Each would count as a match.
      return verdicts.some(Predicate.isPromise)
        ? new InvalidInput({ message: "The option where must give true or false, and cannot be async." })
        : Effect.succeed(views.filter((_, index) => verdicts[index]))
    })
  )
}
