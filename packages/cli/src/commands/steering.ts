/** An operator's orders to one document. */
import * as Command from "@effect/cli/Command"
import * as Effect from "effect/Effect"
import * as Installation from "../installation.js"
import * as Output from "../terminal/Output.js"
import * as Views from "../terminal/views.js"
import { type AnyCommand, actor, clientFor, documentArgument, tenantFlag, textFlag } from "./definition.js"

const note = textFlag("note", "TEXT", "Why, for the document's history")

export const cancel: AnyCommand = Command.make(
  "cancel",
  { doc: documentArgument, tenant: tenantFlag, note },
  Effect.fnUntraced(function* ({ doc, tenant, note }) {
    const document = yield* (yield* clientFor(tenant)).cancel(doc, { actor: actor(), message: note })
    yield* Output.result(document, Views.summary(document))
  }, Installation.openExisting)
).pipe(Command.withDescription("Stop a document that is queued, running or failed"))

export const retry: AnyCommand = Command.make(
  "retry",
  { doc: documentArgument, tenant: tenantFlag, stage: textFlag("stage", "S", "Only this stage"), note },
  Effect.fnUntraced(function* ({ doc, tenant, note, stage }) {
    const document = yield* (yield* clientFor(tenant)).retry(doc, { actor: actor(), message: note, stage })
    yield* Output.result(document, Views.summary(document))
  }, Installation.openExisting)
).pipe(Command.withDescription("Queue a document's failed stages again"))
