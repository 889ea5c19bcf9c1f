/** The commands that say what is wrong. */
import * as Args from "@effect/cli/Args"
import * as Command from "@effect/cli/Command"
import * as Effect from "effect/Effect"
import * as Installation from "../installation.js"
import * as Output from "../terminal/Output.js"
import * as Views from "../terminal/troubleViews.js"
import { type AnyCommand, tenantFilter, tenantFlag } from "./definition.js"
import { emptyListing, momentFlag } from "./listing.js"

const why: AnyCommand = Command.make(
  "why",
  { id: Args.text({ name: "doc or job" }), tenant: tenantFlag },
  Effect.fnUntraced(function* ({ id, tenant }) {
    const explanation = yield* (yield* Installation.operationsFor(tenant)).why(id)
    yield* Output.advice(explanation, ...Views.explanation(explanation))
  }, Installation.openExistingEngine)
).pipe(Command.withDescription("Say what a document or job is waiting for, and how to mend it"))

const summary: AnyCommand = Command.make(
  "summary",
  {
    since: momentFlag("since", "Only documents that changed since this time, or this long ago"),
    tenant: tenantFilter
  },
  Effect.fnUntraced(function* (filter) {
    const summary = yield* (yield* Installation.operations).summary(filter)
    yield* Output.result(summary, ...Views.summary(summary))
  }, Installation.openExistingEngine)
).pipe(Command.withDescription("Count documents by why they failed, were rejected or are retrying"))

const workers: AnyCommand = Command.make("workers", {}, () =>
  Effect.gen(function* () {
    const live = yield* (yield* Installation.operations).workers
    for (const worker of live) yield* Output.result(worker, Views.worker(worker))
    if (live.length === 0) yield* Output.note('No worker is running; "docflow work" runs one.')
  }).pipe(Installation.openExistingEngine, Effect.catchTag("NoInstallation", emptyListing))
).pipe(Command.withDescription("List live workers"))

export const diagnosis: ReadonlyArray<AnyCommand> = [why, summary, workers]
