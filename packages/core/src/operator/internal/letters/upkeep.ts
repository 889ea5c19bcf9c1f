/** The scheduled job that drops outdated events from the dead letters, and holds the rest to their cap. */
import * as Arr from "effect/Array"
import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import * as Stream from "effect/Stream"
import type * as Blobs from "../../../documents/Blobs.js"
import { type Chore, chore, type Trouble } from "../../../documents/internal/chore.js"
import { lettersOfDocument, lettersOfJobs } from "../../../documents/internal/exportedLetters.js"
import { Engine, type Reader, type Store } from "../../../engine/index.js"
import * as Audit from "../../Audit.js"
import type { Scope } from "../scope.js"
import { type Entry, entriesOf } from "./entry.js"
import { dropOutdatedEvents, eventOf } from "./events.js"
import { PAGE, pagesOf } from "./select.js"

interface Dependencies extends Scope {
  readonly blobs: Blobs.Service
}

const OPEN: Reader.RunFilter = { states: ["failed"], dismissed: false }
const WRITERS = 16
const ACTOR = "docflow"

const dropOutdated = Effect.fnUntraced(function* (scope: Scope): Effect.fn.Return<number, Store.StoreError> {
  const workflows = new Set((yield* scope.engine.plans).flatMap(({ onStop }) => onStop?.workflow ?? []))
  return yield* Stream.fromIterable(workflows).pipe(
    Stream.flatMap((workflow) => pagesOf(scope, { workflow })),
    Stream.mapEffect((views) => dropOutdatedEvents(scope, views.map(({ run }) => run).filter(eventOf))),
    Stream.runSum,
    Effect.catchTag("InvalidInput", Effect.die)
  )
})

/** Says whether it left. It leaves only as it was exported: a run that has changed since stays. */
const evict = Effect.fnUntraced(function* (
  { blobs, engine, reader }: Dependencies,
  { run }: Reader.RunView,
  entry: Entry
): Effect.fn.Return<boolean, Trouble> {
  const prefix = entry.document ? lettersOfDocument(entry.document) : yield* lettersOfJobs(run.tenant)
  const key = `${prefix}${run.id}-${run.revision}.json`
  yield* blobs.put(key, Stream.make(new TextEncoder().encode(`${JSON.stringify(entry, null, 2)}\n`)))
  const runs = yield* engine.steer(run, { _tag: "Dismiss", actor: ACTOR, message: `Over the cap. Exported to ${key}` })
  const left = yield* Engine.commitOnce(engine, { runs })
  // It may have been erased meanwhile, by one that looked for this blob too early.
  if (!left && (yield* reader.runs({ ids: [run.id] })).length === 0) yield* blobs.remove(key)
  return left
})

const holdTo = Effect.fnUntraced(function* (
  dependencies: Dependencies,
  max: number,
  begin: Audit.Begin
): Effect.fn.Return<number, Trouble> {
  const { reader } = dependencies
  const total = (yield* reader.tally(OPEN)).reduce((sum, { count }) => sum + count, 0)
  let exported = 0
  for (let excess = total - max; excess > 0; excess -= PAGE) {
    yield* begin
    const views = yield* reader.runs({ ...OPEN, oldestFirst: true, limit: Math.min(excess, PAGE) })
    const left = yield* Effect.filter(
      Arr.zip(views, yield* entriesOf(reader, views)),
      ([view, entry]) => evict(dependencies, view, entry),
      { concurrency: WRITERS }
    )
    exported += left.length
    // Someone else is at work on them, so the count no longer holds.
    if (left.length < views.length) break
  }
  return exported
})

const cap = (dependencies: Dependencies, max: number): Effect.Effect<number, Trouble> =>
  Audit.around(
    dependencies.engine,
    { action: "dlq cap", actor: ACTOR, details: { max } },
    (begin) => holdTo(dependencies, max, begin),
    (exported) => ({ exported })
  )

export const tendDeadLetters = (dependencies: Dependencies, max: number | undefined): Chore<null> =>
  chore("dead-letters", {
    args: Schema.Null,
    single: true,
    run: () =>
      Effect.all({
        outdated: dropOutdated(dependencies),
        exported: max === undefined ? Effect.succeed(0) : cap(dependencies, max)
      })
  })
