/** An undelivered event is a dead letter only while it is true: sent after that, it would mislead. */
import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import { DOCUMENT } from "../../../documents/internal/stored.js"
import { Model, type Reader, type Store } from "../../../engine/index.js"
import { documentOf, type Scope } from "../scope.js"

const OUTDATED = "Not sent: the document has moved on since this event."

const isStopped = Schema.is(Model.Stopped)

/** What a run tells of a document, if it is one that announces a stop. */
export const eventOf = (run: Model.Run): Model.Stopped | undefined =>
  documentOf(run) !== undefined && isStopped(run.input) ? run.input : undefined

/** Of the documents of these runs, the failed events whose run has since left that state, or has stopped again. */
export const outdatedEvents = Effect.fnUntraced(function* (
  reader: Reader.Service,
  runs: ReadonlyArray<Model.Run>
): Effect.fn.Return<Array<Model.Run>, Store.StoreError> {
  const ids = [...new Set(runs.flatMap((run) => documentOf(run) ?? []))]
  if (ids.length === 0) return []
  const views = yield* reader.runs({ subject: { kind: DOCUMENT, ids } })
  const states = new Map(views.map(({ run }) => [run.id, run.state]))
  const events = views
    .toSorted((a, b) => a.createdAt - b.createdAt)
    .flatMap(({ run }) => {
      const event = eventOf(run)
      return event ? [{ run, event }] : []
    })
  const latest = new Map(events.map(({ event, run }) => [event.run, run.id]))
  return events
    .filter(({ event, run }) => states.get(event.run) !== event.state || latest.get(event.run) !== run.id)
    .flatMap(({ run }) => (run.state === "failed" ? [run] : []))
})

/** Takes those out of the dead letters, and says how many. */
export const dropOutdatedEvents = Effect.fnUntraced(function* (
  { engine, reader }: Scope,
  runs: ReadonlyArray<Model.Run>
): Effect.fn.Return<number, Store.StoreError> {
  const outdated = (yield* outdatedEvents(reader, runs)).filter(({ dismissed }) => !dismissed)
  yield* Effect.forEach(
    outdated,
    ({ id }) =>
      Effect.catchTags(engine.command(id, { _tag: "Dismiss", actor: "docflow", message: OUTDATED }), {
        NotFound: () => Effect.void,
        NotAllowed: () => Effect.void
      }),
    { concurrency: "unbounded", discard: true }
  )
  return outdated.length
})
