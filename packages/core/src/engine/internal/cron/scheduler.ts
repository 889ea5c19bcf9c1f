/** Starts the runs of a worker's schedules. Every worker that has a schedule tries, and the record lets one through. */
import * as Clock from "effect/Clock"
import * as Effect from "effect/Effect"
import type { Change } from "../../Change.js"
import type { Schedule } from "../../Cron.js"
import { commitOnce, Engine, type Proposal } from "../../Engine.js"
import { InvalidInput } from "../../Errors.js"
import type { StoredRecord } from "../../Model.js"
import { Reader } from "../../Reader.js"
import type { StoreError } from "../../Store.js"
import { type Dependencies, launch } from "./launch.js"
import * as Rule from "./schedule.js"

const RETRY_MS = 5000

interface Snapshot {
  readonly records: ReadonlyMap<string, StoredRecord>
  readonly now: number
  /** This machine's monotonic clock, when it asked the store for `now`. */
  readonly askedAtNanos: bigint
}

const snapshot = Effect.fnUntraced(function* ({ reader }: Dependencies): Effect.fn.Return<Snapshot, StoreError> {
  const records = new Map((yield* reader.records({ kind: Rule.SCHEDULE })).map((record) => [record.id, record]))
  const askedAtNanos = yield* Clock.currentTimeNanos
  return { records, askedAtNanos, now: yield* reader.now }
})

const offer = (dependencies: Dependencies, { definition, name }: Schedule): Effect.Effect<void, StoreError> =>
  dependencies.engine.transact(() =>
    Effect.map(snapshot(dependencies), ({ now, records }): Proposal<void> => {
      const stored = records.get(name)
      const before = stored && Rule.stateOf(stored)
      const state = Rule.define(before, definition, now)
      if (state === before) return { value: undefined }
      return { change: { record: Rule.rewrite(name, stored, state), runs: [] }, value: undefined }
    })
  )

/** The next write that a schedule needs, if any. */
const propose = Effect.fnUntraced(function* (
  dependencies: Dependencies,
  { definition, name }: Schedule,
  stored: StoredRecord,
  now: number
): Effect.fn.Return<Change | undefined, StoreError> {
  const before = Rule.stateOf(stored)
  const state = Rule.attend(before, definition, now)
  const slot = Rule.dueSlot(state, now)
  if (slot === undefined) return state === before ? undefined : { record: Rule.rewrite(name, stored, state), runs: [] }
  const { change, run } = yield* launch(dependencies, state.definition, Rule.runIdOf(name, slot))
  // A change has room for one record. So a unique job starts first, and the slot passes once its run is seen to exist.
  if (change?.record) return { ...change, guard: { kind: stored.kind, id: name, revision: stored.revision } }
  return { record: Rule.rewrite(name, stored, Rule.passed(state, slot, run)), runs: change?.runs ?? [] }
})

/** Does what one schedule needs, and returns the time of its next slot. One that has been removed has none. */
const tend = Effect.fnUntraced(function* (
  dependencies: Dependencies,
  schedule: Schedule,
  shared: Snapshot
): Effect.fn.Return<number, StoreError> {
  for (let read = shared; ; read = yield* snapshot(dependencies)) {
    const stored = read.records.get(schedule.name)
    if (stored === undefined) return Number.POSITIVE_INFINITY
    const change = yield* propose(dependencies, schedule, stored, read.now)
    if (change === undefined) return Rule.nextSlot(Rule.stateOf(stored), read.now)
    // Won or lost, the next reading tells what is left to do.
    yield* commitOnce(dependencies.engine, change)
  }
})

/** Returns how long to sleep. This machine's clock only measures how long the pass took. */
const pass = Effect.fnUntraced(function* (
  dependencies: Dependencies,
  schedules: ReadonlyArray<Schedule>
): Effect.fn.Return<number, StoreError> {
  const read = yield* snapshot(dependencies)
  const slots = yield* Effect.forEach(schedules, (schedule) =>
    Effect.catchAllCause(tend(dependencies, schedule, read), (cause) =>
      Effect.as(Effect.logWarning(`The schedule ${schedule.name} will be tried again.`, cause), read.now + RETRY_MS)
    )
  )
  const tookMs = Number((yield* Clock.currentTimeNanos) - read.askedAtNanos) / 1e6
  return Math.ceil(Math.min(Math.min(...slots) - read.now, Rule.REREAD_MS) - tookMs)
})

const catchUp = Effect.fnUntraced(function* (
  dependencies: Dependencies,
  schedules: ReadonlyArray<Schedule>
): Effect.fn.Return<void, StoreError> {
  const read = yield* snapshot(dependencies)
  const results = yield* Effect.forEach(schedules, (schedule) => Effect.either(tend(dependencies, schedule, read)))
  yield* Effect.all(results)
})

export interface Scheduler {
  /** Starts the runs of the slots that have come. It tries every schedule before it fails for any. */
  readonly catchUp: Effect.Effect<void, StoreError>
  readonly loop: Effect.Effect<never>
}

/** Makes these the installation's definitions. */
export const install = Effect.fnUntraced(function* (
  schedules: ReadonlyArray<Schedule>
): Effect.fn.Return<Scheduler, InvalidInput | StoreError, Engine | Reader> {
  const dependencies = yield* Effect.all({ engine: Engine, reader: Reader })
  const twice = schedules.find(({ name }, index) => schedules.findIndex((other) => other.name === name) < index)
  if (twice) return yield* new InvalidInput({ message: `Two schedules are named ${twice.name}. Give each a name.` })
  for (const schedule of schedules) {
    yield* dependencies.engine.register(schedule)
    yield* offer(dependencies, schedule)
  }
  // An outage is for the worker's other loops to report.
  const wait = Effect.orElseSucceed(pass(dependencies, schedules), () => RETRY_MS)
  return { catchUp: catchUp(dependencies, schedules), loop: Effect.forever(Effect.flatMap(wait, Effect.sleep)) }
})
