/** An operator's orders to one document. */
import * as Command from "@effect/cli/Command"
import { Docflow } from "docflow"
import * as Effect from "effect/Effect"
import * as Installation from "../installation.js"
import * as Output from "../terminal/Output.js"
import * as Views from "../terminal/views.js"
import { type AnyCommand, actor, documentArgument, textFlag } from "./definition.js"

const note = textFlag("note", "TEXT", "Why, for the document's history")

export const cancel: AnyCommand = Command.make(
  "cancel",
  { doc: documentArgument, note },
  Effect.fnUntraced(function* ({ doc, note }) {
    const document = yield* (yield* Docflow.Docflow).cancel(doc, { actor: actor(), message: note })
    yield* Output.result(document, Views.summary(document))
  }, Installation.openExisting)
).pipe(Command.withDescription("Stop a document that is queued, running or failed"))

export const retry: AnyCommand = Command.make(
  "retry",
  { doc: documentArgument, stage: textFlag("stage", "S", "Only this stage"), note },
  Effect.fnUntraced(function* ({ doc, note, stage }) {
    const document = yield* (yield* Docflow.Docflow).retry(doc, { actor: actor(), message: note, stage })
    yield* Output.result(document, Views.summary(document))
  }, Installation.openExisting)
).pipe(Command.withDescription("Queue a document's failed stages again"))
