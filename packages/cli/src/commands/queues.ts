/** Lists and steers queues. */
import * as Args from "@effect/cli/Args"
import * as Command from "@effect/cli/Command"
import type * as Options from "@effect/cli/Options"
import type { Queues } from "docflow"
import * as Effect from "effect/Effect"
import * as Option from "effect/Option"
import { misuse, UsageError } from "../errors.js"
import * as Installation from "../installation.js"
import * as Views from "../terminal/engineViews.js"
import * as Output from "../terminal/Output.js"
import { A_COUNT, milliseconds, positive } from "../terminal/values.js"
import {
  type AnyCommand,
  authorFlag as by,
  type Failure,
  nameArgument as name,
  optional,
  parsed
} from "./definition.js"
import { emptyListing } from "./listing.js"

const steer = (
  change: (queues: Queues.Service) => Effect.Effect<Queues.Queue, Failure>
): Effect.Effect<void, Failure, Output.Output> =>
  Effect.gen(function* () {
    const view = yield* change((yield* Installation.operations).queues)
    yield* Output.result(view, ...Views.queue(view))
  }).pipe(Installation.openEngine)

const list: AnyCommand = Command.make("queues", {}, () =>
  Effect.gen(function* () {
    for (const view of yield* (yield* Installation.operations).queues.list)
      yield* Output.result(view, ...Views.queue(view))
  }).pipe(Installation.openExistingEngine, Effect.catchTag("NoInstallation", emptyListing))
).pipe(Command.withDescription("List queues, with their jobs and limits"))

const pause: AnyCommand = Command.make("queues pause", { name, by }, ({ name, by }) =>
  steer((queues) => queues.pause(name, by))
).pipe(Command.withDescription("Let running jobs finish, and start no more"))

const resume: AnyCommand = Command.make("queues resume", { name, by }, ({ name, by }) =>
  steer((queues) => queues.resume(name, by))
).pipe(Command.withDescription("End a pause, and any holds"))

const orNone =
  <A>(parse: (text: string) => A | undefined) =>
  (text: string): { readonly value: A | null } | undefined => {
    const value = text === "none" ? null : parse(text)
    return value === undefined ? undefined : { value }
  }

const scale: AnyCommand = Command.make("queues scale", { name, count: Args.text({ name: "count" }), by }, (given) =>
  Option.match(Option.fromNullable(orNone(positive)(given.count)), {
    onNone: () => new UsageError({ message: `The count must be ${A_COUNT}, or none. To stop a queue, pause it.` }),
    onSome: ({ value }) => steer((queues) => queues.scale(given.name, value, given.by))
  })
).pipe(Command.withDescription('Set how many jobs each worker runs at a time; "none" leaves it to them'))

const rate = (text: string): Queues.Rate | undefined => {
  const [, amount = "", time = ""] = /^(\d+)\/(.+)$/.exec(text) ?? []
  const [count, per] = [positive(amount), milliseconds(time) ?? milliseconds(`1${time}`)]
  return count && per ? { count, per } : undefined
}

const countFlag = (flag: string, description: string): Options.Options<{ readonly value: number | null } | undefined> =>
  optional(parsed(flag, `${A_COUNT}, or none`, orNone(positive)), "N", description)

const rateFlag = (
  flag: string,
  description: string
): Options.Options<{ readonly value: Queues.Rate | null } | undefined> =>
  optional(parsed(flag, "a count per a time, such as 10/s or 100/5m, or none", orNone(rate)), "100/5m", description)

const limit: AnyCommand = Command.make(
  "queues limit",
  {
    name,
    concurrency: countFlag("concurrency", "Jobs at a time"),
    rate: rateFlag("rate", "Attempts begun in any such time"),
    tenantConcurrency: countFlag("tenant-concurrency", "Jobs at a time, for each tenant"),
    tenantRate: rateFlag("tenant-rate", "Attempts begun in any such time, for each tenant"),
    fair: optional(
      parsed(
        "fair",
        "on or off",
        orNone((text) => (text === "on" ? true : text === "off" ? false : undefined))
      ),
      "on|off",
      "Tenants take turns"
    ),
    by
  },
  ({ name, by, ...flags }) => {
    const limits = Object.entries(flags).flatMap(([key, given]) => (given ? [[key, given.value] as const] : []))
    return limits.length === 0
      ? misuse("Give at least one limit.")
      : steer((queues) => queues.limit(name, Object.fromEntries(limits), by))
  }
).pipe(Command.withDescription('Set limits for all workers together; "none" clears one'))

export const queues: ReadonlyArray<AnyCommand> = [list, pause, resume, scale, limit]
