/** An application that ships the commands with its own definitions. It writes what its services see to files. */
import { appendFileSync, existsSync } from "node:fs"
import { Cron, Discard, Docflow, Job, Notifier, Stages, Workflow } from "docflow"
import { Cli } from "docflow/cli"
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import * as Schedule from "effect/Schedule"
import * as Schema from "effect/Schema"
import { validPdf } from "../../fixtures/pdfs.mjs"

const Mailer = Context.GenericTag("Mailer")

const mailer = Layer.effect(
  Mailer,
  Effect.suspend(() =>
    process.env.MAIL_DOWN
      ? Effect.fail(new Error("no mail server"))
      : Effect.succeed((to) => appendFileSync("mail.txt", `${to}\n`))
  )
)

const mail = Job.make("mail", {
  args: Schema.Struct({ to: Schema.String }),
  output: Schema.String,
  queue: "mail",
  run: ({ to }) =>
    to === "nobody"
      ? new Discard({ fault: "environment", reason: "no_address" })
      : Effect.as(
          Effect.map(Mailer, (send) => send(to)),
          "sent"
        )
})

const block = Job.make("block", {
  args: Schema.Null,
  queue: "slow",
  concurrency: 1,
  run: () =>
    Effect.repeat(
      Effect.sync(() => existsSync("release")),
      { until: (released) => released, schedule: Schedule.spaced(20) }
    )
})

const scan = Workflow.make("scan", { input: Schema.String }).stage("submit", {
  run: ({ input }) =>
    Effect.flatMap(Docflow.Docflow, (docflow) => Effect.orDie(docflow.submit({ filename: input, content: validPdf() })))
})

const stages = Stages.make().stage("audit", {
  run: ({ document }) => Effect.map(Mailer, (send) => send(`auditor of ${document}`))
})

const notifier = Layer.succeed(Notifier.Notifier, {
  external: true,
  send: ({ key }) =>
    Effect.sync(() => {
      appendFileSync("notified.txt", `${key}\n`)
      return "own"
    })
})

Cli.main(process.argv.slice(2), {
  name: "shop",
  workflows: [mail, block, scan],
  cron: [Cron.make(mail, { name: "digest", expression: process.env.DIGEST ?? "@yearly", args: { to: "all" } })],
  layer: mailer,
  ports: notifier,
  options: { maxInputBytes: 100_000, stages }
})
