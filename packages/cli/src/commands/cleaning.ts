/** Commands that delete. */

import * as Command from "@effect/cli/Command"
import type * as Options from "@effect/cli/Options"
import { type Cleanup, Docflow, Engine, type Erasure, Maintenance, type Retention } from "docflow"
import * as Effect from "effect/Effect"
import * as Option from "effect/Option"
import { CommandError } from "../errors.js"
import * as Installation from "../installation.js"
import * as Output from "../terminal/Output.js"
import { count, pairs, size } from "../terminal/text.js"
import { A_TIME, milliseconds, timeText } from "../terminal/values.js"
import { beside } from "../working.js"
import {
  type AnyCommand,
  authorFlag,
  clientFor,
  documentArgument,
  type Failure,
  nameArgument,
  optional,
  parsed,
  switchFlag,
  tenantFlag
} from "./definition.js"

/** Long enough for a dead worker's lease to run out. */
const PATIENCE = "30 seconds"

const A_PERIOD = "a time such as 0s, 12h or 180d, or forever. It takes no m, which could be meant as months"

const period = (text: string): Retention.Period | undefined => {
  if (text === "forever") return text
  return text.endsWith("m") ? undefined : milliseconds(text)
}

const periodFlag = (name: string, description: string): Options.Options<Retention.Period | undefined> =>
  optional(parsed(name, A_PERIOD, period), "30d", `${description}: a time, or forever`)

const keepFlags = {
  replaced: periodFlag("keep-replaced", "How long the files of a replaced version are kept"),
  documents: periodFlag("keep-documents", "How long a completed, rejected or cancelled document is kept")
}

const closing = ({ applied, items, spared, totals }: Cleanup.Report): string => {
  const all = totals.reduce((sum, total) => ({ count: sum.count + total.count, bytes: sum.bytes + total.bytes }), {
    count: 0,
    bytes: 0
  })
  const amount = `${count(all.count, "item")}, ${size(all.bytes)}`
  const listed = all.count > items.length && items.length > 0 ? ` The list shows ${items.length}.` : ""
  if (applied) return `Removed ${amount}.${listed}${spared > 0 ? ` Left ${spared} that had come into use.` : ""}`
  if (all.count > 0) return `Would remove ${amount}.${listed} Nothing was changed: add --apply.`
  return "Nothing to remove. Documents are kept unless --keep-documents or the retention policy says otherwise."
}

const cleanup: AnyCommand = Command.make(
  "cleanup",
  {
    apply: switchFlag("apply", "Remove what is found"),
    olderThan: optional(
      parsed("older-than", A_TIME, milliseconds),
      "1h",
      "Leave younger unused inputs and set-aside files"
    ),
    keep: keepFlags,
    by: authorFlag
  },
  Effect.fnUntraced(function* ({ by, ...options }) {
    const report = yield* (yield* Docflow.Docflow).cleanup({ ...options, ...by })
    const lines = [...report.items.map(pairs), ...report.totals.map((total) => `total ${pairs(total)}`)]
    yield* Output.result(report, ...lines, closing(report))
    if (report.errors === 0) return
    yield* new CommandError({
      message: `${count(report.errors, "item")} could not be removed. Run it again once that is mended.`
    })
  }, Installation.read)
).pipe(Command.withDescription("List unused files and what is past its retention, and with --apply remove them"))

const retention: AnyCommand = Command.make(
  "retention",
  { keep: keepFlags, by: authorFlag },
  Effect.fnUntraced(function* ({ by, keep }) {
    const service = (yield* Docflow.Docflow).retention
    const changes = keep.replaced !== undefined || keep.documents !== undefined
    const policy = yield* changes ? service.set(keep, by) : service.get
    const [replaced, documents] = [policy.replacedMs, policy.documentsMs].map((ms) =>
      ms === undefined ? "forever" : timeText(ms)
    )
    yield* Output.result(policy, pairs({ keep_replaced: replaced, keep_documents: documents }))
    if (changes)
      yield* Output.note('Workers apply it daily, to existing documents too. "docflow cleanup" shows what will go.')
  }, Installation.read)
).pipe(Command.withDescription("Show or set how long documents and replaced versions are kept"))

/** Serves the maintenance queue until the job that is left has ended, since there may be no other worker. */
const seeThrough = Effect.fnUntraced(function* <A extends Pick<Erasure.Erased, "state" | "job">>(
  result: A
): Effect.fn.Return<A, Failure, Docflow.Docflow | Engine.Engine> {
  if (result.job === undefined) return result
  const [docflow, engine] = yield* Effect.all([Docflow.Docflow, Engine.Engine])
  const worker = docflow.work({ queues: { [Maintenance.QUEUE]: Maintenance.CONCURRENCY }, maintenance: false })
  const ended = yield* beside(worker, Effect.timeoutOption(engine.wait(result.job), PATIENCE))
  return Option.exists(ended, ({ run }) => run.state === "completed")
    ? { ...result, state: "erased", job: undefined }
    : result
})

const finish = Effect.fnUntraced(function* (
  begun: Erasure.Erased | Erasure.TenantErased
): Effect.fn.Return<void, Failure, Docflow.Docflow | Engine.Engine | Output.Output> {
  const result = yield* seeThrough(begun)
  yield* Output.result(result, pairs(result))
  if (result.state === "erased") return
  return yield* new CommandError({
    message: `Not all is removed yet. A worker that serves the ${Maintenance.QUEUE} queue will finish it.`
  })
})

const erase: AnyCommand = Command.make(
  "delete",
  { doc: documentArgument, tenant: tenantFlag, by: authorFlag },
  Effect.fnUntraced(function* ({ by, doc, tenant }) {
    yield* finish(yield* (yield* clientFor(tenant)).delete(doc, by))
  }, Installation.read)
).pipe(Command.withDescription("Erase a document for good"))

const foundNothing = ({ documents, jobs, state, tokens, uploads }: Erasure.TenantErased): boolean =>
  state === "erased" && documents + uploads + jobs + tokens === 0

/** A command of its own, so that no argument that is left out of another can come to mean this. */
const eraseTenant: AnyCommand = Command.make(
  "tenants delete",
  { name: nameArgument, by: authorFlag },
  Effect.fnUntraced(function* ({ by, name }) {
    const begun = yield* (yield* Docflow.Docflow).deleteTenant(name, by)
    if (!foundNothing(begun)) return yield* finish(begun)
    // A misspelt name would otherwise look like a finished erasure.
    return yield* new CommandError({
      message: `The tenant ${JSON.stringify(name)} has no documents, uploads, jobs or tokens. Check its spelling and letter case.`
    })
  }, Installation.read)
).pipe(Command.withDescription("Erase all that a tenant has, for good"))

export const cleaning: ReadonlyArray<AnyCommand> = [cleanup, retention, erase, eraseTenant]
