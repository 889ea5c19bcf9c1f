/** Cancels and retries documents, and waits for their ends. */
import * as Effect from "effect/Effect"
import * as Rebuilds from "../../documents/internal/rebuilds.js"
import { DOCUMENT } from "../../documents/internal/stored.js"
import {
  type Engine,
  type Event,
  type Model,
  NotAllowed,
  type NotFound,
  type Reader,
  type Store
} from "../../engine/index.js"
import type { Client } from "../Docflow.js"
import { dropOutdatedEvents, eventOf } from "./letters/events.js"
import type { Queries } from "./queries.js"
import { afterRetry } from "./retrying.js"
import type { Scope } from "./scope.js"

const REMEDIES: Readonly<Record<string, string>> = {
  rejected: " Its bytes will not heal: replace it with a good file.",
  cancelled: " Replace it to start again."
}

/** Resends an undelivered event about how the run stands now, if there is one. An older one would mislead. */
const announceAgain = Effect.fnUntraced(function* (
  engine: Engine.Service,
  reader: Reader.Service,
  { id, state, subject }: Model.Run,
  author: Event.Author
): Effect.fn.Return<boolean, NotFound | Store.StoreError> {
  const failed = yield* reader.runs({
    subject: { kind: DOCUMENT, ids: subject ? [subject.id] : [] },
    states: ["failed"]
  })
  const undelivered = failed.find(({ run }) => eventOf(run)?.run === id && eventOf(run)?.state === state)
  if (undelivered) yield* Effect.catchTag(engine.retry(undelivered.run.id, author), "NotAllowed", () => Effect.void)
  return undelivered !== undefined
})

export const makeSteering = (
  { engine, reader, tenant }: Scope,
  { current, status, statusFrom }: Queries
): Pick<Client, "cancel" | "retry" | "wait"> => ({
  cancel: Effect.fnUntraced(function* (document, options) {
    while (true) {
      const view = yield* current(document)
      const { run, subject } = view
      const refusal = yield* engine
        .cancel((Rebuilds.openOf(view) ?? run).id, options)
        .pipe(Effect.as(undefined), Effect.catchTag("NotAllowed", Effect.succeed))
      const after = yield* status(subject.id)
      // A replace got in first, so the run to cancel is now another.
      if (after.run !== run.id) continue
      if (run.state === "failed") yield* dropOutdatedEvents({ engine, reader }, [run])
      if (refusal === undefined) return after
      return yield* new NotAllowed({ message: `Cannot cancel ${subject.id}: ${refusal.message}.` })
    }
  }),

  retry: Effect.fnUntraced(function* (document, options = {}) {
    const view = yield* current(document)
    const { run, subject } = view
    const refusal = yield* engine
      .retry((Rebuilds.openOf(view) ?? run).id, options)
      .pipe(Effect.as(undefined), Effect.catchTag("NotAllowed", Effect.succeed))
    if (refusal === undefined) yield* afterRetry({ engine, reader, tenant }, [run])
    else if (options.stage !== undefined || !(yield* announceAgain(engine, reader, run, options))) {
      return yield* new NotAllowed({
        message: `Cannot retry ${subject.id}: ${refusal.message}.${REMEDIES[run.state] ?? ""}`
      })
    }
    return yield* status(subject.id)
  }),

  wait: Effect.fnUntraced(function* (document) {
    let now = yield* status(document)
    while (now.state === "queued" || now.state === "running") {
      now = yield* engine.wait(now.run).pipe(
        Effect.flatMap((view) => statusFrom(document, view)),
        // It has been erased, and the error should name the document rather than its run.
        Effect.catchTag("NotFound", () => status(document))
      )
    }
    return now
  })
})
