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

export const move: AnyCommand = Command.make("move", {}, () =>
  Effect.gen(function* () {
    const options = yield* Installation.options
    const { blobs } = yield* NodeDocflow.folders({ ...options, databaseUrl: undefined })
    const { rows } = yield* NodeDocflow.move(options)
    yield* Output.result({ rows, blobs }, pairs({ rows, blobs }))
    yield* Output.note(
      `The data is on the server. Give every process this DOCFLOW_DATABASE_URL, and DOCFLOW_BLOBS=${blobs}`
    )
  })
).pipe(Command.withDescription("Move the embedded database to the empty Postgres server at --database-url"))

export const forgetWebhook: AnyCommand = Command.make("webhook forget", { by: authorFlag }, ({ by }) =>
  Effect.gen(function* () {
    yield* (yield* Docflow.Docflow).forgetWebhook(by)
    yield* Output.result({ webhook: "forgotten" }, pairs({ webhook: "forgotten" }))
    yield* Output.note("Notifications go to the event log, until a command runs with DOCFLOW_WEBHOOK_URL set.")
  }).pipe(Installation.openExisting, Installation.withoutWebhook)
).pipe(Command.withDescription("Let workers that have no webhook deliver notifications again"))
