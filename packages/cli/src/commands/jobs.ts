/** Lists, starts and steers an application's jobs and workflows. */
import * as Args from "@effect/cli/Args"
import * as Command from "@effect/cli/Command"
import { Engine, Jobs, type Workflow } from "docflow"
import * as Effect from "effect/Effect"
import * as ParseResult from "effect/ParseResult"
import * as Schema from "effect/Schema"
import * as Application from "../Application.js"
import { UsageError } from "../errors.js"
import * as Installation from "../installation.js"
import * as Views from "../terminal/engineViews.js"
import * as Output from "../terminal/Output.js"
import { A_TIME, milliseconds } from "../terminal/values.js"
import { historyEntry } from "../terminal/views.js"
import {
  type AnyCommand,
  authorFlag as by,
  type Failure,
  nameArgument,
  optional,
  parsed,
  stageFlag,
  switchFlag,
  tenantFilter,
  textFlag
} from "./definition.js"
import { emptyListing, limitFlag, printPages, stateFlag } from "./listing.js"

const id = Args.text({ name: "id" })

const list: AnyCommand = Command.make(
  "jobs",
  {
    name: textFlag("name", "NAME", "Only this job's or workflow's"),
    state: stateFlag(Jobs.State.literals),
    tag: textFlag("tag", "T", "Only those with this tag"),
    reason: textFlag("reason", "R", "Why it stopped or is retrying"),
    tenant: tenantFilter,
    limit: limitFlag
  },
  (filter) =>
    Effect.flatMap(Installation.operations, ({ jobs }) =>
      printPages(
        filter.limit,
        (page) => Effect.map(jobs.list({ ...filter, ...page }), ({ jobs, next }) => [jobs, next] as const),
        Views.jobSummary
      )
    ).pipe(Installation.openExistingEngine, Effect.catchTag("NoInstallation", emptyListing))
).pipe(Command.withDescription("Search an application's own jobs"))

const show: AnyCommand = Command.make(
  "jobs show",
  { id, history: switchFlag("history", "Add every attempt and action") },
  Effect.fnUntraced(function* ({ history: withHistory, id }) {
    const { jobs } = yield* Installation.operations
    const job = yield* jobs.show(id)
    const history = withHistory ? yield* jobs.history(id) : undefined
    yield* Output.result({ ...job, history }, ...Views.job(job), ...(history ? ["", ...history.map(historyEntry)] : []))
  }, Installation.openExistingEngine)
).pipe(Command.withDescription("Show a job's stages, progress, input and output"))

const cancel: AnyCommand = Command.make(
  "jobs cancel",
  { id, by },
  Effect.fnUntraced(function* ({ id, by }) {
    const job = yield* (yield* Installation.operations).jobs.cancel(id, by)
    yield* Output.result(job, Views.jobSummary(job))
  }, Installation.openExistingEngine)
).pipe(Command.withDescription("Stop a job that is under way or has failed"))

const retry: AnyCommand = Command.make(
  "jobs retry",
  { id, stage: stageFlag, by },
  Effect.fnUntraced(function* ({ id, by, stage }) {
    const job = yield* (yield* Installation.operations).jobs.retry(id, { ...by, stage })
    yield* Output.result(job, Views.jobSummary(job))
  }, Installation.openExistingEngine)
).pipe(Command.withDescription("Queue a failed job again, or end its wait for a retry"))

const definitionOf = (name: string): Effect.Effect<Workflow.Startable<unknown>, UsageError> =>
  Effect.flatMap(Application.Current, ({ workflows = [] }) => {
    const found = workflows.find(({ plan }) => plan.workflow === name)
    if (found) return Effect.succeed(found)
    const known = workflows.map(({ plan }) => plan.workflow).join(", ")
    const remedy = known ? `Use: ${known}.` : 'It has none: an application adds its own through "docflow/cli".'
    return new UsageError({ message: `This program has no job ${JSON.stringify(name)}. ${remedy}` })
  })

const inputOf = ({ input, plan }: Workflow.Startable<unknown>, json: string): Effect.Effect<unknown, UsageError> =>
  Effect.mapError(Schema.decode(Schema.parseJson(input))(json), (error) => {
    const [{ message = "", path = [] } = {}] = ParseResult.ArrayFormatter.formatErrorSync(error)
    const place = path.length > 0 ? ` at ${path.join(".")}` : ""
    return new UsageError({ message: `The input of ${plan.workflow} is not valid${place}: ${message}` })
  })

export const printStarted = Effect.fnUntraced(function* ({
  created,
  run
}: Engine.Started): Effect.fn.Return<void, Failure, Installation.EngineServices | Output.Output> {
  const job = yield* (yield* Installation.operations).jobs.show(run)
  yield* Output.result({ ...job, created }, `${Views.jobSummary(job)} created=${created}`)
})

const start: AnyCommand = Command.make(
  "jobs start",
  {
    name: nameArgument,
    json: Args.text({ name: "json" }),
    key: textFlag("key", "K", "The same key gives the same job"),
    tenant: textFlag("tenant", "T", "The tenant that it belongs to"),
    priority: optional(
      parsed("priority", "a whole number", (text) => (/^-?\d+$/.test(text) ? Number(text) : undefined)),
      "N",
      "From -10 to 10; higher goes first"
    ),
    delay: optional(parsed("delay", A_TIME, milliseconds), "20m", "Not before this long from now")
  },
  Effect.fnUntraced(function* ({ json, name, ...options }) {
    const definition = yield* definitionOf(name)
    const input = yield* inputOf(definition, json)
    const starting = Effect.flatMap(Engine.Engine, (engine) => engine.start(definition, input, options))
    yield* Installation.openEngine(Effect.flatMap(starting, printStarted))
  })
).pipe(Command.withDescription("Start one of this program's jobs, with its input as JSON"))

export const jobs: ReadonlyArray<AnyCommand> = [list, show, start, cancel, retry]
