/** Waits for documents, and says why when none has ended for a while. */
import { Docflow, type Document, type NotFound, Queues, type Store } from "docflow"
import * as Effect from "effect/Effect"
import type * as Scope from "effect/Scope"
import type { EngineServices } from "../installation.js"
import { pausedNote } from "../terminal/engineViews.js"
import * as Output from "../terminal/Output.js"
import * as Views from "../terminal/views.js"

const QUIET = "10 seconds"

export type Wait = (id: string) => Effect.Effect<Document.Document, NotFound | Store.StoreError>

const reasonFor = (document: Document.Document, queues: ReadonlyArray<Queues.Queue>): string => {
  const isUnclaimed = Object.values(document.stages).every(({ state }) => state !== "running" && state !== "retrying")
  const paused = queues.flatMap(({ due, paused, queue }) => (paused && due > 0 ? [pausedNote(queue)] : []))
  const untaken = paused.length > 0 ? paused : ['No worker has taken it yet; "docflow work" runs one.']
  const remedy = isUnclaimed ? untaken : Views.troubles(document)
  return [`Waiting for ${Views.summary(document)}`, ...remedy].join(" ")
}

export const makeWait: Effect.Effect<Wait, never, Docflow.Docflow | EngineServices | Output.Output | Scope.Scope> =
  Effect.gen(function* () {
    const docflow = yield* Docflow.Docflow
    const queues = yield* Queues.make()
    const awaited = new Set<string>()
    let said = ""
    let anyEnded = false
    const explain = Effect.gen(function* () {
      anyEnded = false
      yield* Effect.sleep(QUIET)
      const [oldest] = awaited
      if (anyEnded || oldest === undefined) return
      const reason = reasonFor(yield* docflow.status(oldest), yield* queues.list)
      if (reason !== said) yield* Output.note(reason)
      said = reason
    })
    yield* Effect.forkScoped(Effect.forever(Effect.ignore(explain)))

    return Effect.fnUntraced(function* (id) {
      awaited.add(id)
      const ended = yield* docflow.wait(id)
      awaited.delete(id)
      anyEnded = true
      return ended
    })
  })
