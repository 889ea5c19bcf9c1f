/** Retries or removes many dead letters, a page at a time. */
import * as Arr from "effect/Array"
import * as Effect from "effect/Effect"
import * as Either from "effect/Either"
import * as Schema from "effect/Schema"
import * as Stream from "effect/Stream"
import * as Struct from "effect/Struct"
import { type Engine, InvalidInput, type Model, type Store } from "../../../engine/index.js"
import * as Audit from "../../Audit.js"
import type { Order } from "../../DeadLetters.js"
import { afterRetry } from "../retrying.js"
import { documentOf, isTime, type Scope } from "../scope.js"
import { dropOutdatedEvents, eventOf, outdatedEvents } from "./events.js"
import { PAGE, pagesOf, resolve } from "./select.js"

const MAX_LISTED = 100
/** Enough at once that they share commits. */
const CONCURRENCY = 250

/** What `retry` and `remove` give. */
export const Report = Schema.Struct({
  dryRun: Schema.Boolean,
  matched: Schema.Number,
  done: Schema.Number,
  /** Events that were not resent, since their documents have moved on. */
  outdated: Schema.Number,
  /** Those that could not be done, and ids that name no dead letter. */
  failed: Schema.Number,
  /** The first 100 of them. */
  failures: Schema.Array(Schema.Struct({ id: Schema.String, message: Schema.String }))
})
export type Report = typeof Report.Type

type Verb = "retry" | "remove"
type Failure = InvalidInput | Store.StoreError

interface Progress {
  matched: number
  done: number
  outdated: number
  failed: number
  readonly failures: Array<Report["failures"][number]>
}

const fail = (progress: Progress, id: string, message: string): void => {
  if (progress.failed++ < MAX_LISTED) progress.failures.push({ id, message })
}

/** One that is not a date is refused later, before anything is on record. */
const isoOf = (time: Date | undefined): string | undefined => (isTime(time) ? time?.toISOString() : undefined)

const criteriaOf = (order: Order): Audit.Deed["details"] => ({
  ...Struct.pick(order, "class", "reason", "stage", "workflow"),
  since: isoOf(order.since),
  until: isoOf(order.until),
  removed: order.removed || undefined
})

/** A tenant and `removed` also say where to look for ids, so with the ids forgotten they must select nothing. */
const SELECTING = ["all", "ids", "where", "class", "reason", "stage", "workflow", "since", "until"] as const

export const selectsSome = (order: Order): boolean => SELECTING.some((name) => Boolean(order[name]))

/** The runs that the order's ids name, if it has any. */
const namedBy = Effect.fnUntraced(function* (
  scope: Scope,
  order: Order,
  progress: Progress
): Effect.fn.Return<Array<string> | undefined, Failure> {
  if (order.ids === undefined) return undefined
  const found = yield* Effect.forEach(
    order.ids,
    (id) =>
      Effect.catchTag(resolve(scope, id, order), "NotFound", ({ message }) => {
        fail(progress, id, message)
        return Effect.succeed([])
      }),
    { concurrency: CONCURRENCY }
  )
  return found.flat().map(({ run }) => run.id)
})

const carryOut = Effect.fnUntraced(function* (
  scope: Scope,
  verb: Verb,
  { actor, message }: Order,
  runs: ReadonlyArray<Model.Run>,
  progress: Progress
): Effect.fn.Return<void, Store.StoreError> {
  const { engine } = scope
  const one = ({ dismissed, id }: Model.Run): Effect.Effect<void, Engine.SteerError> => {
    if (verb === "remove") return dismissed ? Effect.void : engine.command(id, { _tag: "Dismiss", actor, message })
    return engine.retry(id, { actor, message })
  }
  yield* Effect.forEach(
    runs,
    (run) =>
      Effect.map(Effect.either(one(run)), (result) => {
        if (Either.isRight(result)) progress.done++
        else {
          const cause = result.left.message.replace(/\.?$/, ".")
          fail(progress, run.id, `Cannot ${verb} ${documentOf(run) ?? run.id}: ${cause}`)
        }
      }),
    { concurrency: CONCURRENCY, discard: true }
  )
  if (verb === "retry") yield* afterRetry(scope, runs)
})

const actOnAll = Effect.fnUntraced(function* (
  scope: Scope,
  verb: Verb,
  order: Order,
  begin: Audit.Begin
): Effect.fn.Return<Report, Failure> {
  const { dryRun = false } = order
  const progress: Progress = { matched: 0, done: 0, outdated: 0, failed: 0, failures: [] }
  const ids = yield* namedBy(scope, order, progress)
  // Events go last, since a document's retry outdates the event of its failure.
  const events: Array<Model.Run> = []
  yield* Stream.runForEach(pagesOf(scope, order, { ids }), (views) => {
    const [now, later] = Arr.partition(
      views.map(({ run }) => run),
      (run) => verb === "retry" && eventOf(run) !== undefined
    )
    progress.matched += views.length
    if (dryRun || views.length === 0) return Effect.void
    events.push(...later)
    return Effect.zipRight(begin, carryOut(scope, verb, order, now, progress))
  })
  for (const page of Arr.chunksOf(events, PAGE)) {
    const outdated = new Set((yield* outdatedEvents(scope.reader, page)).map(({ id }) => id))
    const [current, stale] = Arr.partition(page, ({ id }) => outdated.has(id))
    progress.outdated += stale.length
    yield* dropOutdatedEvents(scope, stale)
    yield* carryOut(scope, verb, order, current, progress)
  }
  return { dryRun, ...progress }
})

export const act = (scope: Scope, verb: Verb, order: Order): Effect.Effect<Report, Failure> =>
  Effect.suspend(() => {
    if (!selectsSome(order)) {
      return new InvalidInput({ message: `Say which dead letters to ${verb}: give ids, a filter, or all.` })
    }
    const { actor, message, tenant } = order
    return Audit.around(
      scope.engine,
      { action: `dlq ${verb}`, tenant: scope.tenant ?? tenant, details: criteriaOf(order), actor, message },
      (begin) => actOnAll(scope, verb, order, begin),
      (report) => Struct.pick(report, "matched", "done", "failed")
    )
  })
