/** The commands that only read. */
import * as Command from "@effect/cli/Command"
import { Docflow, Document, Engine, type Plan, type Store } from "docflow"
import * as Effect from "effect/Effect"
import { UsageError } from "../errors.js"
import * as Installation from "../installation.js"
import { obstaclesOf } from "../obstacles.js"
import * as Output from "../terminal/Output.js"
import { A_TIME, milliseconds } from "../terminal/values.js"
import * as Views from "../terminal/views.js"
import {
  type AnyCommand,
  clientFor,
  documentArgument,
  optional,
  parsed,
  stageFlag,
  switchFlag,
  tenantFilter,
  tenantFlag,
  textFlag
} from "./definition.js"
import { emptyListing, limitFlag, printPages, stateFlag } from "./listing.js"

export const status: AnyCommand = Command.make(
  "status",
  {
    doc: documentArgument,
    tenant: tenantFlag,
    history: switchFlag("history", "Add every attempt and action, of every input version")
  },
  Effect.fnUntraced(function* ({ doc, tenant, history: withHistory }) {
    const docflow = yield* clientFor(tenant)
    const document = yield* docflow.status(doc)
    const history = withHistory ? yield* docflow.history(document.document) : undefined
    const timeline = history ? ["", ...history.map(Views.historyEntry)] : []
    const obstacles = (yield* obstaclesOf([yield* (yield* Engine.Engine).get(document.run)])).flat()
    const waitingFor = obstacles.length > 0 ? obstacles : undefined
    const remarks = obstacles.map((yield* Output.Output).reword)
    yield* Output.result({ ...document, waitingFor, history }, ...Views.status(document), ...remarks, ...timeline)
  }, Installation.read)
).pipe(Command.withDescription("Show a document, by its id or key"))

export const attempts: AnyCommand = Command.make(
  "attempts",
  { doc: documentArgument, tenant: tenantFlag, stage: stageFlag },
  Effect.fnUntraced(function* ({ doc, tenant, stage }) {
    const docflow = yield* clientFor(tenant)
    for (const attempt of yield* docflow.attempts(doc, { stage })) {
      yield* Output.result(attempt, Views.attempt(attempt, stage === undefined))
    }
  }, Installation.read)
).pipe(Command.withDescription("Show the attempts of a document's current input version"))

const checkStage = Effect.fnUntraced(function* (
  stage: string | undefined
): Effect.fn.Return<void, UsageError | Store.StoreError, Engine.Engine> {
  if (stage === undefined) return
  const engine = yield* Engine.Engine
  const stagesOf = (plans: ReadonlyArray<Plan.Plan>): Array<string> =>
    plans.flatMap(({ stages, workflow }) =>
      workflow === Docflow.DEFAULT_WORKFLOW ? stages.map((each) => each.name) : []
    )
  // A document may be at a stage that has been dropped since.
  if (stagesOf(yield* engine.plans).includes(stage)) return
  const known = stagesOf(yield* engine.currentPlans).join(", ")
  return yield* new UsageError({ message: `There is no stage ${JSON.stringify(stage)}. Use: ${known}.` })
})

export const list: AnyCommand = Command.make(
  "list",
  {
    state: stateFlag(Document.State.literals),
    reason: textFlag("reason", "R", "Why it stopped or is retrying, such as corrupt"),
    stuckFor: optional(
      parsed("stuck-for", A_TIME, milliseconds),
      "20m",
      "A stage has been due, running or retrying for this long"
    ),
    tenant: tenantFilter,
    name: textFlag("name", "TEXT", "Part of its filename, in any letter case"),
    stage: textFlag("stage", "S", "The stage that it is at, or at which it stopped"),
    limit: limitFlag
  },
  (filter) =>
    Effect.flatMap(Effect.zipRight(checkStage(filter.stage), Docflow.Docflow), (docflow) =>
      printPages(
        filter.limit,
        (page) => Effect.map(docflow.list({ ...filter, ...page }), ({ documents, next }) => [documents, next] as const),
        Views.summary
      )
    ).pipe(Installation.read, Effect.catchTag("NoInstallation", emptyListing))
).pipe(Command.withDescription("Search documents, newest first"))
