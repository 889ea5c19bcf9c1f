/** Lists and steers queues. A setting is durable, and holds for every worker from its next claim. */
import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import { quoted } from "../documents/internal/names.js"
import { iso } from "../documents/internal/time.js"
import {
  type Engine,
  type Event,
  type InvalidInput,
  type Model,
  NotFound,
  Plan,
  QueueSettings,
  type Reader,
  type Store
} from "../engine/index.js"
import * as Audit from "./Audit.js"
import * as Limiting from "./internal/limits.js"
import type { Scope } from "./internal/scope.js"

export type { Limits, Rate } from "./internal/limits.js"

/** A queue with its settings, counts and holds. */
export const Queue = Schema.Struct({
  queue: Schema.String,
  ...QueueSettings.QueueSettings.fields,
  paused: Schema.Boolean,
  /** Jobs whose time has come, and that no worker has yet. */
  due: Schema.Number,
  /** Jobs whose time has not come, retries included. */
  scheduled: Schema.Number,
  running: Schema.Number,
  /** How long the job that fell due first has waited. */
  delayMs: Schema.Number,
  /** Set by handlers. One without a tenant holds the whole queue. */
  holds: Schema.Array(Schema.Struct({ tenant: Schema.optional(Schema.String), until: Schema.String }))
})
export type Queue = typeof Queue.Type

type Steered = Effect.Effect<Queue, NotFound | InvalidInput | Store.StoreError>

/** Only a queue that `list` has can be steered. A call that would change nothing writes nothing; any other is audited. */
export interface Service {
  /** Every queue that a current plan uses, or that has jobs, holds or settings, in order of name. */
  readonly list: Effect.Effect<ReadonlyArray<Queue>, Store.StoreError>
  /** Fails, with the names that `list` has, for any other. */
  readonly show: (queue: string) => Effect.Effect<Queue, NotFound | Store.StoreError>
  /** Running jobs finish, and no more are claimed. */
  readonly pause: (queue: string, by?: Event.Author) => Steered
  /** Also lifts the queue's holds. */
  readonly resume: (queue: string, by?: Event.Author) => Steered
  /** Jobs at a time on each worker that serves the queue. `null` goes back to each worker's own setting. */
  readonly scale: (queue: string, concurrency: number | null, by?: Event.Author) => Steered
  /** Sets the limits that are given, clears those that are `null`, and leaves the rest. */
  readonly limit: (queue: string, limits: Limiting.Limits, by?: Event.Author) => Steered
}

const kind = QueueSettings.QUEUE
const decodeSettings = Schema.decodeUnknownSync(QueueSettings.QueueSettings)

const settingsOf = (record: Model.StoredRecord | undefined): QueueSettings.QueueSettings =>
  decodeSettings(record?.body ?? {})

const viewOf = (
  queue: string,
  settings: QueueSettings.QueueSettings,
  loads: ReadonlyArray<Reader.QueueLoad>
): Queue => {
  const {
    delayMs = 0,
    due = 0,
    holds = [],
    running = 0,
    scheduled = 0
  } = loads.find((load) => load.queue === queue) ?? {}
  const until = holds.map((hold) => ({ ...hold, until: iso(hold.until) }))
  const { paused = false, ...limits } = settings
  return { queue, paused, due, scheduled, running, delayMs, ...limits, holds: until }
}

const detailsOf = ({ paused: _paused, ...settings }: Limiting.Patch): Audit.Deed["details"] =>
  Object.fromEntries(
    Object.entries(settings).map(([name, value]) => [
      name,
      value === null ? "none" : typeof value === "object" ? `${value.count}/${value.perMs / 1000}s` : value
    ])
  )

/** @internal The queues that these plans and their hooks use. */
export const usedBy = (plans: ReadonlyArray<Plan.Plan>): Array<string> =>
  plans.flatMap((plan) => [plan, ...Plan.hooksOf(plan)]).flatMap(({ stages }) => stages.map(({ queue }) => queue))

/** @internal */
export const make = ({ engine, reader }: Scope, known: ReadonlyArray<string> = []): Service => {
  const list: Service["list"] = Effect.gen(function* () {
    const [plans, records, loads] = yield* Effect.all([engine.currentPlans, reader.records({ kind }), reader.queues])
    const stored = new Map(records.map((record) => [record.id, record]))
    const names = [...known, ...usedBy(plans), ...stored.keys(), ...loads.map(({ queue }) => queue)]
    return [...new Set(names)].sort().map((queue) => viewOf(queue, settingsOf(stored.get(queue)), loads))
  })

  const show: Service["show"] = Effect.fnUntraced(function* (name) {
    const all = yield* list
    const found = all.find(({ queue }) => queue === name)
    if (found) return found
    const others = all.length > 0 ? `Use: ${all.map(({ queue }) => queue).join(", ")}.` : "There are none yet."
    return yield* new NotFound({ message: `There is no queue ${quoted(name)}. ${others}` })
  })

  const propose = Effect.fnUntraced(function* (
    queue: string,
    patch: Limiting.Patch
  ): Effect.fn.Return<Engine.Proposal<Queue>, Store.StoreError> {
    const [[stored], loads] = yield* Effect.all([reader.records({ kind, id: queue }), reader.queues])
    const before = settingsOf(stored)
    const body = Limiting.patched(before, patch)
    const view = viewOf(queue, body, loads)
    const lift = patch.paused === false && view.holds.length > 0 ? queue : undefined
    const value = lift ? { ...view, holds: [] } : view
    if (Limiting.same(before, body)) return lift ? { change: { lift, runs: [] }, value } : { value }
    // A queue without a record costs a claim nothing.
    const remove = Object.keys(body).length === 0
    const record = { kind, id: queue, revision: (stored?.revision ?? 0) + 1, body, remove }
    return { change: { record, lift, runs: [] }, value }
  })

  const steer = Effect.fnUntraced(function* (
    verb: string,
    queue: string,
    patch: Effect.Effect<Limiting.Patch, InvalidInput>,
    by: Event.Author | undefined
  ): Effect.fn.Return<Queue, NotFound | InvalidInput | Store.StoreError> {
    const checked = yield* patch
    // A misspelt name would otherwise pause nothing, and say that it had.
    yield* show(queue)
    const deed = { ...by, action: `queues ${verb}`, target: queue, details: detailsOf(checked) }
    return yield* Audit.transact(engine, deed, () => propose(queue, checked))
  })

  return {
    list,
    show,
    pause: (queue, by) => steer("pause", queue, Effect.succeed({ paused: true }), by),
    resume: (queue, by) => steer("resume", queue, Effect.succeed({ paused: false }), by),
    scale: (queue, concurrency, by) => steer("scale", queue, Limiting.checkScale(concurrency), by),
    limit: (queue, limits, by) => steer("limit", queue, Limiting.checkLimits(limits), by)
  }
}
