/** Lists and steers the schedules that workers have installed, without their jobs' code. */
import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import { quoted } from "../documents/internal/names.js"
import { removalOf } from "../documents/internal/records.js"
import { iso } from "../documents/internal/time.js"
import { type Engine, type Event, type Model, NotFound, type Store } from "../engine/index.js"
import { launch } from "../engine/internal/cron/launch.js"
import * as Rule from "../engine/internal/cron/schedule.js"
import * as Audit from "./Audit.js"
import type { Scope } from "./internal/scope.js"

/** An installed schedule. Times are ISO 8601. */
export const View = Schema.Struct({
  name: Schema.String,
  /** `overdue` means that a slot came minutes ago, and no worker that has the schedule has started it. */
  state: Schema.Literal("active", "paused", "overdue"),
  /** The name of its job or workflow. */
  job: Schema.String,
  expression: Schema.String,
  timeZone: Schema.String,
  /** Encoded. */
  args: Schema.Unknown,
  tenant: Schema.optional(Schema.String),
  lastSlot: Schema.optional(Schema.String),
  /** The run that the last slot started, or that held the job's unique key then. */
  lastRun: Schema.optional(Schema.String),
  /** The one that will run next, which may have passed. Absent while it is paused. */
  nextSlot: Schema.optional(Schema.String)
})
export type View = typeof View.Type

type SteerError = NotFound | Store.StoreError

/** The `cron` of `Operations` and `Docflow`. */
export interface Service {
  /** In order of name. */
  readonly list: Effect.Effect<ReadonlyArray<View>, Store.StoreError>
  /** It stays paused through restarts and changes of its definition. */
  readonly pause: (name: string, by?: Event.Author) => Effect.Effect<View, SteerError>
  /** Slots that passed meanwhile are not run. */
  readonly resume: (name: string, by?: Event.Author) => Effect.Effect<View, SteerError>
  /** Its runs stay. A worker that starts with this schedule installs it anew. */
  readonly remove: (name: string, by?: Event.Author) => Effect.Effect<void, SteerError>
  /** Starts its job now, even if it is paused, and leaves its slots as they are. */
  readonly run: (name: string, by?: Event.Author) => Effect.Effect<Engine.Started, SteerError>
}

const viewOf = (name: string, state: Rule.State, now: number): View => {
  const { definition, last, paused } = state
  const waited = Rule.dueSlot(state, now - Rule.UNATTENDED_MS)
  const overdue = waited !== undefined && waited <= now - Rule.UNATTENDED_MS
  return {
    name,
    state: paused ? "paused" : overdue ? "overdue" : "active",
    job: definition.workflow,
    expression: definition.expression,
    timeZone: definition.timeZone,
    args: definition.input,
    tenant: definition.tenant,
    lastSlot: last && iso(last.slot),
    lastRun: last?.run,
    nextSlot: paused ? undefined : iso(Rule.dueSlot(state, now) ?? Rule.nextSlot(state, now))
  }
}

const notFound = (name: string, records: ReadonlyArray<Model.StoredRecord>): NotFound => {
  const known = records.length > 0 ? `Use: ${records.map(({ id }) => id).join(", ")}.` : "No worker has installed any."
  return new NotFound({ message: `There is no schedule ${quoted(name)}. ${known}` })
}

const deed = (verb: string, target: string, by: Event.Author | undefined): Audit.Deed => ({
  ...by,
  action: `cron ${verb}`,
  target
})

/** @internal */
export const make = ({ engine, reader }: Scope): Service => {
  const all = Effect.suspend(() => reader.records({ kind: Rule.SCHEDULE }))
  const find = (name: string): Effect.Effect<Model.StoredRecord, SteerError> =>
    Effect.flatMap(all, (records) => {
      const found = records.find(({ id }) => id === name)
      return found ? Effect.succeed(found) : notFound(name, records)
    })
  const steer = (
    verb: "pause" | "resume",
    name: string,
    by: Event.Author | undefined
  ): Effect.Effect<View, SteerError> =>
    Audit.transact(engine, deed(verb, name, by), () =>
      Effect.zipWith(find(name), reader.now, (stored, now): Engine.Proposal<View> => {
        const before = Rule.stateOf(stored)
        const state = (verb === "pause" ? Rule.pause : Rule.resume)(before, now)
        const value = viewOf(name, state, now)
        return state === before ? { value } : { change: { record: Rule.rewrite(name, stored, state), runs: [] }, value }
      })
    )

  return {
    list: Effect.zipWith(all, reader.now, (records, now) =>
      records.map((record) => viewOf(record.id, Rule.stateOf(record), now))
    ),
    pause: (name, by) => steer("pause", name, by),
    resume: (name, by) => steer("resume", name, by),
    remove: (name, by) =>
      Audit.transact(engine, deed("remove", name, by), (again) =>
        find(name).pipe(
          Effect.map((stored): Engine.Proposal<void> => ({ change: removalOf(stored), value: undefined })),
          Effect.catchTag("NotFound", (error) => (again ? Effect.succeed({ value: undefined }) : error))
        )
      ),
    run: Effect.fnUntraced(function* (name, by) {
      const { definition } = Rule.stateOf(yield* find(name))
      const id = `${Rule.runIdOf(name, yield* reader.now)}-${engine.newId().slice(-8)}`
      return yield* Audit.transact(engine, { ...deed("run", name, by), details: { run: id } }, () =>
        Effect.map(launch({ engine, reader }, definition, id), ({ run, ...rest }) => ({
          ...rest,
          value: { run, created: run === id }
        }))
      )
    })
  }
}
