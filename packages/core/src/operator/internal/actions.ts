/** The operator's commands, and waiting for their effects. */
import * as Effect from "effect/Effect"
import { DOCUMENT } from "../../documents/internal/stored.js"
import { type Engine, NotAllowed, type Reader } from "../../engine/index.js"
import type { Client } from "../Docflow.js"
import type { Queries } from "./queries.js"

const REMEDIES: Readonly<Record<string, string>> = {
  rejected: " Its bytes will not heal: replace it with a good file.",
  cancelled: " Replace it to start again."
}

export const makeActions = (
  engine: Engine.Service,
  reader: Reader.Service,
  { current, status }: Queries
): Pick<Client, "cancel" | "retry" | "wait"> => ({
  cancel: Effect.fnUntraced(function* (document, options) {
    while (true) {
      const { run, subject } = yield* current(document)
      const refusal = yield* engine
        .cancel(run.id, options)
        .pipe(Effect.as(undefined), Effect.catchTag("NotAllowed", Effect.succeed))
      const after = yield* status(subject.id)
      // A replace got in first, so the run to cancel is now another.
      if (after.run !== run.id) continue
      if (refusal === undefined) return after
      return yield* new NotAllowed({ message: `Cannot cancel ${subject.id}: ${refusal.message}.` })
    }
  }),

  retry: Effect.fnUntraced(function* (document, options = {}) {
    const { run, subject } = yield* current(document)
    const failed = yield* reader.runs({ subject: { kind: DOCUMENT, ids: [subject.id] }, states: ["failed"] })
    // Events about the document that could not be delivered are sent again too.
    const undelivered = options.stage === undefined ? failed.filter((view) => view.run.id !== run.id) : []
    for (const view of undelivered) {
      yield* Effect.catchTag(engine.retry(view.run.id, options), "NotAllowed", () => Effect.void)
    }
    yield* Effect.catchTag(engine.retry(run.id, options), "NotAllowed", ({ message }) =>
      undelivered.length > 0
        ? Effect.void
        : new NotAllowed({ message: `Cannot retry ${subject.id}: ${message}.${REMEDIES[run.state] ?? ""}` })
    )
    return yield* status(subject.id)
  }),

  wait: Effect.fnUntraced(function* (document) {
    while (true) {
      const now = yield* status(document)
      if (now.state !== "queued" && now.state !== "running") return now
      yield* engine.wait(now.run)
    }
  })
})
