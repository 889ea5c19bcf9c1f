/** The commands that find damage, and mend it. */
import * as Args from "@effect/cli/Args"
import * as Command from "@effect/cli/Command"
import { Docflow, Doctor, type Reprocess, type Verification } from "docflow"
import * as Effect from "effect/Effect"
import * as Option from "effect/Option"
import * as Stream from "effect/Stream"
import { type CommandError, EXIT, exitWith, misuse } from "../errors.js"
import * as Installation from "../installation.js"
import * as Output from "../terminal/Output.js"
import * as Views from "../terminal/repairViews.js"
import { count } from "../terminal/text.js"
import { A_COUNT, A_TIME, milliseconds, positive } from "../terminal/values.js"
import {
  type AnyCommand,
  authorFlag,
  clientFor,
  documentArgument,
  type Failure,
  optional,
  parsed,
  switchFlag,
  tenantFilter,
  tenantFlag,
  textFlag
} from "./definition.js"

import { pages } from "./submitting.js"

const anyDocument: Args.Args<string | undefined> = Args.map(Args.optional(documentArgument), Option.getOrUndefined)

export const verify: AnyCommand = Command.make(
  "verify",
  { doc: anyDocument, tenant: tenantFlag },
  Effect.fnUntraced(function* ({ doc, tenant }) {
    const docflow = yield* clientFor(tenant)
    let [seen, unsound] = [0, 0]
    const show = Effect.fnUntraced(function* (
      report: Verification.Report
    ): Effect.fn.Return<void, CommandError, Output.Output> {
      seen++
      if (!report.sound) unsound++
      yield* Output.advice(report, ...Views.lineage(report))
    })
    yield* doc === undefined ? Stream.runForEach(docflow.verifyAll, show) : Effect.flatMap(docflow.verify(doc), show)
    yield* Output.note(`Verified ${count(seen, "document")}: ${unsound || "none"} with damage.`)
    if (unsound > 0) yield* exitWith(EXIT.failed)
  }, Installation.read)
).pipe(Command.withDescription("Show a document's lineage and hash its bytes again, or those of all"))

const rebuild = Effect.fnUntraced(function* (
  request: Reprocess.Request,
  tenant: string | undefined
): Effect.fn.Return<void, Failure, Docflow.Docflow | Output.Output> {
  const [docflow, output] = yield* Effect.all([clientFor(tenant), Output.Output])
  const show = (outcome: Reprocess.Outcome): Effect.Effect<void, CommandError> =>
    outcome.skipped === "up_to_date" && request.document === undefined
      ? Effect.void
      : output.result(outcome, Views.outcome(outcome))
  const summary = yield* docflow.reprocess(request, show)
  yield* Effect.forEach(Views.summary(summary, request.dryRun === true), output.note)
  const { skipped, started } = summary
  if (request.document !== undefined && !(started || skipped.underway || skipped.up_to_date))
    yield* exitWith(EXIT.failed)
})

export const reprocess: AnyCommand = Command.make(
  "reprocess",
  {
    document: anyDocument,
    stage: textFlag("stage", "S", "The stage to rebuild or backfill; by default each that needs it"),
    warning: textFlag("warning", "W", "Only documents with this warning, such as preview_unavailable"),
    pages,
    tenant: tenantFilter,
    all: switchFlag("all", "With --stage or --pages: every document that matches"),
    limit: optional(parsed("limit", A_COUNT, positive), "N", "Start at most this many rebuilds"),
    dryRun: switchFlag("dry-run", "Show what would be rebuilt, and start nothing"),
    by: authorFlag
  },
  ({ all, by, tenant, ...request }) => {
    const { document, dryRun, pages, stage } = request
    if (all && document !== undefined) return misuse("Name a document or give --all, not both.")
    // Without these it only brings stages up to date. With them, a forgotten document would give new work to all.
    if ((stage ?? pages) !== undefined && document === undefined && !all && !dryRun)
      return misuse("Name a document, or give --all.")
    return Installation.read(rebuild({ ...request, ...by }, tenant))
  }
).pipe(Command.withDescription("Rebuild or backfill stages of completed documents, with no new notification"))

const unopened =
  (check: keyof typeof Doctor.REMEDIES) =>
  ({ message }: { readonly message: string }): Effect.Effect<Doctor.Report> =>
    Effect.succeed(Doctor.reportOf([check], [{ check, level: "error", message, remedy: Doctor.REMEDIES[check] }]))

export const doctor: AnyCommand = Command.make(
  "doctor",
  {
    fix: switchFlag("fix", "Queue missing jobs and rebuild missing artifacts; it deletes nothing"),
    transactionAge: optional(
      parsed("transaction-age", A_TIME, milliseconds),
      "10m",
      "A transaction that is older is a fault"
    ),
    by: authorFlag
  },
  Effect.fnUntraced(function* ({ by, ...options }) {
    const report = yield* Effect.flatMap(Docflow.Docflow, (docflow) => docflow.doctor({ ...options, ...by })).pipe(
      Installation.read,
      Effect.catchTags({
        StoreError: unopened("database"),
        EmbeddedError: unopened("database"),
        SchemaError: (error) => unopened(error.reason === "moved" ? "database" : "schema")(error),
        BlobsMismatch: unopened("blobs"),
        BlobError: unopened("blobs")
      })
    )
    yield* Output.advice(report, ...Views.diagnosis(report))
    if (!report.ok) yield* exitWith(EXIT.failed)
  })
).pipe(Command.withDescription("Check the installation, and say how to mend what is wrong"))
