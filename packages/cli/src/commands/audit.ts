/** Shows the audit log. */
import * as Command from "@effect/cli/Command"
import type { Audit } from "docflow"
import * as Effect from "effect/Effect"
import * as Installation from "../installation.js"
import { pairs } from "../terminal/text.js"
import { snakeCased } from "../terminal/views.js"
import type { AnyCommand } from "./definition.js"
import { emptyListing, limitFlag, printPages } from "./listing.js"

const line = ({ action, actor, at, details, message, target, tenant, unfinished }: Audit.Action): string =>
  pairs({ at, action, target, tenant, ...snakeCased({ ...details }), unfinished, actor, message })

export const actions: AnyCommand = Command.make("actions", { limit: limitFlag }, ({ limit }) =>
  Effect.flatMap(Installation.operations, (operations) =>
    printPages(
      limit,
      (page) => Effect.map(operations.actions(page), ({ actions, next }) => [actions, next] as const),
      line
    )
  ).pipe(Installation.openExistingEngine, Effect.catchTag("NoInstallation", emptyListing))
).pipe(Command.withDescription("Show who steered queues and schedules or acted in bulk, and why"))
