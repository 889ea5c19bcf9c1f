/** A schedule's record, and its rules as pure functions. Times are epoch ms, by the store's clock. */
import * as Schema from "effect/Schema"
import type { Change } from "../../Change.js"
import * as Ids from "../../Ids.js"
import { RunOptions, type StoredRecord } from "../../Model.js"
import * as Calendar from "./calendar.js"

export const SCHEDULE = "schedule"

/** A worker reads its schedules at least this often. */
export const REREAD_MS = 60_000
/** Time enough for any worker that is alive to have read a schedule, and acted on it. */
export const UNATTENDED_MS = 3 * REREAD_MS

/** All that it takes to start a slot's run, without the job's code. */
export const Definition = Schema.Struct({
  expression: Schema.String,
  timeZone: Schema.String,
  workflow: Schema.String,
  /** Encoded. */
  input: Schema.Unknown,
  tenant: Schema.optional(Schema.String),
  options: Schema.optional(RunOptions)
})
export type Definition = typeof Definition.Type

export const State = Schema.Struct({
  definition: Definition,
  /** Slots up to this time are over with. It never goes back. */
  after: Schema.Number,
  /** A slot of an earlier expression that had come, and had not been run. */
  owed: Schema.optional(Schema.Number),
  paused: Schema.optional(Schema.Boolean),
  /** `run` is another's if that held the job's unique key. */
  last: Schema.optional(Schema.Struct({ slot: Schema.Number, run: Schema.String })),
  /** Since when a worker with another definition has seen no sign of one that has this. */
  doubtedAt: Schema.optional(Schema.Number)
})
export type State = typeof State.Type

const decode = Schema.decodeUnknownSync(State)

export const stateOf = ({ body }: StoredRecord): State => decode(body)

export const rewrite = (
  name: string,
  stored: StoredRecord | undefined,
  body: State
): NonNullable<Change["record"]> => ({
  kind: SCHEDULE,
  id: name,
  revision: (stored?.revision ?? 0) + 1,
  body
})

const normal = Schema.decodeUnknownSync(Definition)
const same = (a: Definition, b: Definition): boolean => JSON.stringify(normal(a)) === JSON.stringify(normal(b))

/** Of the slots that have come and were not run, only the latest is. */
export const dueSlot = ({ after, definition, owed, paused }: State, now: number): number | undefined =>
  paused ? undefined : (Calendar.make(definition).latest(after, now) ?? owed)

export const nextSlot = ({ after, definition }: State, now: number): number =>
  Calendar.make(definition).next(Math.max(after, now))

export const passed = (state: State, slot: number, run: string): State => ({
  ...state,
  after: Math.max(state.after, slot),
  owed: undefined,
  last: { slot, run }
})

/** Each of the functions below returns `state` itself if it changes nothing. */
export const pause = (state: State): State => (state.paused ? state : { ...state, paused: true })

export const resume = (state: State, now: number): State =>
  state.paused ? { ...state, paused: undefined, owed: undefined, after: Math.max(state.after, now) } : state

/** A definition governs the time from now on. */
export const define = (state: State | undefined, definition: Definition, now: number): State => {
  if (state === undefined) return { definition, after: now }
  if (same(state.definition, definition)) return state
  return { ...state, definition, after: Math.max(state.after, now), owed: dueSlot(state, now), doubtedAt: undefined }
}

/**
 * A worker whose own definition has been replaced follows the stored one, but records a doubt, which any worker that
 * has that one clears. So a definition stands for as long as its code runs, and does not outlive it for long.
 */
export const attend = (state: State, own: Definition, now: number): State => {
  const { definition, doubtedAt } = state
  if (same(definition, own)) return doubtedAt === undefined ? state : { ...state, doubtedAt: undefined }
  if (doubtedAt === undefined) return { ...state, doubtedAt: now }
  return now - doubtedAt < UNATTENDED_MS ? state : define(state, own, now)
}

/** Begins with the slot, and so sorts among other ids by that time. */
export const runIdOf = (name: string, slot: number): string => `${Ids.prefixAt(slot)}-cron-${name}`

export const slotIn = (run: string): number | undefined =>
  /^[0-9a-z]{9}-cron-/.test(run) ? Ids.timeOf(run) : undefined
