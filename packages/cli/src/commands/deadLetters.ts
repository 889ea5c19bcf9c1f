/** Shows, redrives, removes and exports dead letters. */
import { mkdir, writeFile } from "node:fs/promises"
import { join } from "node:path"
import * as Args from "@effect/cli/Args"
import * as Command from "@effect/cli/Command"
import * as Options from "@effect/cli/Options"
import { DeadLetters } from "docflow"
import * as Effect from "effect/Effect"
import * as Option from "effect/Option"
import * as Stream from "effect/Stream"
import { CommandError, EXIT, exitWith, misuse, type UsageError } from "../errors.js"
import * as Installation from "../installation.js"
import * as Output from "../terminal/Output.js"
import { pairs } from "../terminal/text.js"
import * as Views from "../terminal/troubleViews.js"
import {
  type AnyCommand,
  authorFlag,
  type Failure,
  optional,
  parsed,
  switchFlag,
  tenantFilter,
  tenantFlag,
  textFlag
} from "./definition.js"
import { emptyListing, limitFlag, momentFlag, printPages } from "./listing.js"

const CLASSES = DeadLetters.ErrorClass.literals

const criteria = {
  class: optional(
    parsed("class", CLASSES.join(" or "), (text) => CLASSES.find((each) => each === text)),
    "C",
    "exhausted, for those out of attempts, or discarded"
  ),
  reason: textFlag("reason", "R", "Why it failed, such as converter_unavailable"),
  stage: textFlag("stage", "S", "The stage that failed"),
  workflow: textFlag("workflow", "W", "document, or the name of a job or workflow"),
  tenant: tenantFilter,
  since: momentFlag("since", "Failed at or after this time, or this long ago"),
  until: momentFlag("until", "Failed before this time, or this long ago"),
  // Absent must not mean false, which would pass over a removed entry that is named.
  removed: Options.map(switchFlag("removed", "Those that have been removed"), (given) => given || undefined)
}

const id = Args.text({ name: "id or doc" })
const ids = Args.map(Args.optional(Args.atLeast(id, 1)), Option.getOrUndefined)
const dryRun = switchFlag("dry-run", "Only count them")

const service = (tenant?: string): Effect.Effect<DeadLetters.Client, never, Installation.EngineServices> =>
  Effect.map(Installation.operationsFor(tenant), ({ deadLetters }) => deadLetters)

/** A misspelt filter would otherwise look like good news. */
const NONE_MATCH = 'No dead letter matches. "docflow dlq stats" shows the reasons and stages of any there are.'

const list: AnyCommand = Command.make("dlq", { ...criteria, limit: limitFlag }, (filter) =>
  Effect.gen(function* () {
    const { list } = yield* service()
    if ((yield* list({ ...filter, limit: 1 })).entries.length === 0) return yield* Output.note(NONE_MATCH)
    yield* printPages(
      filter.limit,
      (page) => Effect.map(list({ ...filter, ...page }), ({ entries, next }) => [entries, next] as const),
      Views.letterSummary
    )
  }).pipe(Installation.openExistingEngine, Effect.catchTag("NoInstallation", emptyListing))
).pipe(Command.withDescription("List dead letters: failed documents and jobs"))

const show: AnyCommand = Command.make(
  "dlq show",
  { id, tenant: tenantFlag },
  Effect.fnUntraced(function* ({ id, tenant }) {
    const entry = yield* (yield* service(tenant)).show(id)
    yield* Output.result(entry, ...Views.letter(entry))
  }, Installation.openExistingEngine)
).pipe(Command.withDescription("Show a dead letter, with every attempt's error"))

const stats: AnyCommand = Command.make(
  "dlq stats",
  criteria,
  Effect.fnUntraced(function* (filter) {
    const stats = yield* (yield* service()).stats(filter)
    yield* Output.result(stats, ...Views.letterStats(stats))
  }, Installation.openExistingEngine)
).pipe(Command.withDescription("Count dead letters, by error and by stage"))

/** No command line that names entries may still be valid, and wider, when the names are left out, as by an empty `$ID`. */
const checkOrder = (order: DeadLetters.Order): Effect.Effect<void, UsageError> => {
  const isBulk = DeadLetters.selectsSome({ ...order, ids: undefined })
  if (order.ids && isBulk)
    return misuse("Ids cannot go with --all, nor with a filter other than --tenant and --removed.")
  if (order.ids || isBulk) return Effect.void
  return misuse("Say which dead letters: give ids, --all, or a filter other than --tenant and --removed.")
}

const act = Effect.fnUntraced(function* (
  verb: "retry" | "remove",
  past: string,
  order: DeadLetters.Order
): Effect.fn.Return<void, Failure, Installation.EngineServices | Output.Output> {
  const report = yield* (yield* service())[verb](order)
  const { done, failed, failures, matched, outdated } = report
  for (const { message } of failures) yield* Output.note(message)
  if (failed > failures.length) yield* Output.note(`And ${failed - failures.length} more.`)
  if (matched + failed === 0) yield* Output.note(NONE_MATCH)
  const counts = report.dryRun
    ? { matched, dry_run: true }
    : { matched, [past]: done, outdated: outdated || undefined, failed }
  yield* Output.result(report, pairs(counts))
  if (failed > 0) yield* exitWith(EXIT.failed)
})

const acting = (verb: "retry" | "remove", past: string, description: string): AnyCommand =>
  Command.make(
    `dlq ${verb}`,
    { ids, ...criteria, all: switchFlag("all", "Every dead letter that matches"), dryRun, by: authorFlag },
    ({ by, ...order }) =>
      Effect.zipRight(checkOrder(order), Installation.openExistingEngine(act(verb, past, { ...order, ...by })))
  ).pipe(Command.withDescription(description))

const save = (folder: string, entry: DeadLetters.Entry): Effect.Effect<void, CommandError> =>
  Effect.tryPromise({
    try: async () => {
      await mkdir(folder, { recursive: true })
      await writeFile(join(folder, `${encodeURIComponent(entry.id)}.json`), `${JSON.stringify(entry, null, 2)}\n`)
    },
    catch: (error) => new CommandError({ message: `Cannot write to ${folder}. ${error}` })
  })

const EXPORTS = "dead-letters"

const exporting: AnyCommand = Command.make(
  "dlq export",
  {
    ids,
    out: textFlag("out", "DIR", `The folder for them; by default ${EXPORTS}`),
    ...criteria,
    dryRun
  },
  Effect.fnUntraced(function* ({ dryRun, out = EXPORTS, ...selection }) {
    const matched = yield* (yield* service()).export(selection).pipe(
      Stream.tap((entry) => (dryRun ? Effect.void : save(out, entry))),
      Stream.runCount
    )
    const counts = dryRun ? { matched, dry_run: true } : { exported: matched, out }
    yield* Output.result({ dryRun, matched, exported: dryRun ? 0 : matched, out }, pairs(counts))
  }, Installation.openExistingEngine)
).pipe(Command.withDescription("Write each dead letter to a JSON file, and leave it in place"))

export const deadLetters: ReadonlyArray<AnyCommand> = [
  list,
  show,
  stats,
  acting("retry", "retried", "Queue dead letters' failed stages again"),
  acting("remove", "removed", "Take dead letters off the list; they stay failed, and can be retried"),
  exporting
]
