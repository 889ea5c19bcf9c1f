/** Waits for documents, and says why when none has ended for a while. */
import { Docflow, type Document, Engine, type NotFound, type Store } from "docflow"
import * as Effect from "effect/Effect"
import type * as Scope from "effect/Scope"
import type { EngineServices } from "../installation.js"
import { obstaclesOf } from "../obstacles.js"
import { QUIET_MS } from "../settling.js"
import * as Output from "../terminal/Output.js"
import * as Views from "../terminal/views.js"

export type Wait = (id: string) => Effect.Effect<Document.Document, NotFound | Store.StoreError>

const reasonFor = (document: Document.Document, obstacles: ReadonlyArray<string>): string => {
  const isUnclaimed = Object.values(document.stages).every(({ state }) => state !== "running" && state !== "retrying")
  const causes = [...(isUnclaimed ? [] : Views.troubles(document)), ...obstacles]
  return [`Waiting for ${Views.summary(document)}`, ...causes].join(" ")
}

export const makeWait: Effect.Effect<Wait, never, Docflow.Docflow | EngineServices | Output.Output | Scope.Scope> =
  Effect.gen(function* () {
    const [docflow, engine] = yield* Effect.all([Docflow.Docflow, Engine.Engine])
    const awaited = new Set<string>()
    let said = ""
    let anyEnded = false
    const explain = Effect.gen(function* () {
      anyEnded = false
      yield* Effect.sleep(QUIET_MS)
      const [oldest] = awaited
      if (anyEnded || oldest === undefined) return
      const document = yield* docflow.status(oldest)
      const reason = reasonFor(document, (yield* obstaclesOf([yield* engine.get(document.run)])).flat())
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
