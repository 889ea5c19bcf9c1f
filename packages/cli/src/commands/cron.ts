/** Lists and steers schedules. */
import * as Command from "@effect/cli/Command"
import * as Effect from "effect/Effect"
import * as Installation from "../installation.js"
import * as Views from "../terminal/engineViews.js"
import * as Output from "../terminal/Output.js"
import { pairs } from "../terminal/text.js"
import { type AnyCommand, authorFlag as by, nameArgument as name } from "./definition.js"
import { printStarted } from "./jobs.js"
import { emptyListing } from "./listing.js"

const list: AnyCommand = Command.make("cron", {}, () =>
  Effect.gen(function* () {
    for (const view of yield* (yield* Installation.operations).cron.list)
      yield* Output.result(view, Views.schedule(view))
  }).pipe(Installation.openExistingEngine, Effect.catchTag("NoInstallation", emptyListing))
).pipe(Command.withDescription("List schedules"))

const steering = (verb: "pause" | "resume", description: string): AnyCommand =>
  Command.make(
    `cron ${verb}`,
    { name, by },
    Effect.fnUntraced(function* ({ name, by }) {
      const view = yield* (yield* Installation.operations).cron[verb](name, by)
      yield* Output.result(view, Views.schedule(view))
    }, Installation.openExistingEngine)
  ).pipe(Command.withDescription(description))

const remove: AnyCommand = Command.make(
  "cron remove",
  { name, by },
  Effect.fnUntraced(function* ({ name, by }) {
    yield* (yield* Installation.operations).cron.remove(name, by)
    yield* Output.result({ name, state: "removed" }, pairs({ schedule: name, state: "removed" }))
  }, Installation.openExistingEngine)
).pipe(Command.withDescription("Forget a schedule, until a worker starts that has it"))

const run: AnyCommand = Command.make(
  "cron run",
  { name, by },
  Effect.fnUntraced(function* ({ name, by }) {
    yield* printStarted(yield* (yield* Installation.operations).cron.run(name, by))
  }, Installation.openExistingEngine)
).pipe(Command.withDescription("Start a schedule's job now"))

export const cron: ReadonlyArray<AnyCommand> = [
  list,
  steering("pause", "Start no runs for its slots"),
  steering("resume", "End a pause, from the next slot on"),
  run,
  remove
]
