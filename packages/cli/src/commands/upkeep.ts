/** Commands for the installation as a whole. */
import * as Command from "@effect/cli/Command"
import { Docflow } from "docflow"
import { NodeDocflow } from "docflow/node"
import * as Effect from "effect/Effect"
import * as Installation from "../installation.js"
import * as Output from "../terminal/Output.js"
import { pairs } from "../terminal/text.js"
import { type AnyCommand, authorFlag } from "./definition.js"

export const migrate: AnyCommand = Command.make("migrate", {}, () =>
  Effect.gen(function* () {
    const { from, to } = yield* Effect.flatMap(Installation.options, NodeDocflow.migrate)
    yield* Output.result({ version: to, applied: to - from }, pairs({ version: to, applied: to - from }))
  })
).pipe(Command.withDescription("Create or update the schema on a Postgres server"))

export const forgetWebhook: AnyCommand = Command.make("webhook forget", { by: authorFlag }, ({ by }) =>
  Effect.gen(function* () {
    yield* (yield* Docflow.Docflow).forgetWebhook(by)
    yield* Output.result({ webhook: "forgotten" }, pairs({ webhook: "forgotten" }))
    yield* Output.note("Notifications go to the event log, until a command runs with DOCFLOW_WEBHOOK_URL set.")
  }).pipe(Installation.openExisting, Installation.withoutWebhook)
).pipe(Command.withDescription("Let workers that have no webhook deliver notifications again"))
