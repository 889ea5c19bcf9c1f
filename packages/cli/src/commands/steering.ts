/** An operator's orders to one document. */
import * as Command from "@effect/cli/Command"
import * as Effect from "effect/Effect"
import * as Installation from "../installation.js"
import * as Output from "../terminal/Output.js"
import * as Views from "../terminal/views.js"
import { type AnyCommand, authorFlag as by, clientFor, documentArgument, stageFlag, tenantFlag } from "./definition.js"

export const cancel: AnyCommand = Command.make(
  "cancel",
  { doc: documentArgument, tenant: tenantFlag, by },
  Effect.fnUntraced(function* ({ doc, tenant, by }) {
    const document = yield* (yield* clientFor(tenant)).cancel(doc, by)
    yield* Output.result(document, Views.summary(document))
  }, Installation.openExisting)
).pipe(Command.withDescription("Stop a document that is queued, running or failed"))

export const retry: AnyCommand = Command.make(
  "retry",
  { doc: documentArgument, tenant: tenantFlag, stage: stageFlag, by },
  Effect.fnUntraced(function* ({ doc, tenant, by, stage }) {
    const document = yield* (yield* clientFor(tenant)).retry(doc, { ...by, stage })
    yield* Output.result(document, Views.summary(document))
  }, Installation.openExisting)
).pipe(Command.withDescription("Queue a document's failed stages again"))
