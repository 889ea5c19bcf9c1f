/** Says why work is not getting done, and how to mend that. Times are ISO 8601. */
import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import * as Struct from "effect/Struct"
import { DOCUMENT } from "../documents/internal/stored.js"
import { iso } from "../documents/internal/time.js"
import { Model, type Plan, Reader, Rules, type Store } from "../engine/index.js"
import { Blocker, blockersOf, type Surroundings } from "./internal/blockers.js"
import { groupsOf, Span } from "./internal/causes.js"
import { documentOf, lookUp, millisOf, type Scope, tenantOf } from "./internal/scope.js"
import type { Client } from "./Operations.js"
import * as Queues from "./Queues.js"

export { Blocker, Kind } from "./internal/blockers.js"

/** What `why` gives. */
export const Explanation = Schema.Struct({
  run: Schema.String,
  workflow: Schema.String,
  document: Schema.optional(Schema.String),
  state: Model.Phase,
  /** Causes come first, and then the stages that only wait for them. */
  blockers: Schema.Array(Blocker),
  /** The run's stages, each with those that it waits for. */
  graph: Schema.Array(Schema.Struct({ stage: Schema.String, after: Schema.Array(Schema.String) })),
  /** What an operator could do to the run as it stands. */
  actions: Schema.Array(Schema.Literal("cancel", "retry"))
})
export type Explanation = typeof Explanation.Type

const Causes = Schema.Array(
  Schema.Struct({ stage: Schema.optional(Schema.String), reason: Schema.optional(Schema.String), ...Span.fields })
)

/** Each list has the commonest cause first. */
export const Summary = Schema.Struct({ failed: Causes, rejected: Causes, retrying: Causes })
export type Summary = typeof Summary.Type

/** For `summary`. */
export const SummaryFilter = Schema.Struct({
  tenant: Schema.optional(Schema.String),
  /** Only documents that last changed at this time or later. */
  since: Schema.optional(Schema.Date)
})
export type SummaryFilter = typeof SummaryFilter.Type

/** A live worker. */
export const Worker = Schema.Struct({
  id: Schema.String,
  startedAt: Schema.String,
  /** Its last heartbeat. */
  seenAt: Schema.String,
  /** How many jobs it holds. */
  running: Schema.Number,
  /** How many jobs of each it was started to run at a time, and which `<workflow>/<stage>` it has the code for. */
  queues: Reader.LiveWorker.fields.queues
})
export type Worker = typeof Worker.Type

/** @internal Those whose leases have not run out. */
export const workers = (reader: Reader.Service): Effect.Effect<ReadonlyArray<Worker>, Store.StoreError> =>
  Effect.map(reader.workers, (all) =>
    all.map(({ id, queues, running, seenAt, startedAt }) => ({
      id,
      startedAt: iso(startedAt),
      seenAt: iso(seenAt),
      running,
      queues
    }))
  )

const survey = Effect.fnUntraced(function* (scope: Scope): Effect.fn.Return<Surroundings, Store.StoreError> {
  const { reader } = scope
  const [queues, live, now] = yield* Effect.all([Queues.make(scope).list, reader.workers, reader.now])
  const nameOf = ({ id, kind }: Model.RecordRef): string => `${kind}/${id}`
  const barring = new Map(live.flatMap(({ bars }) => bars.map(({ record }) => [nameOf(record), record])))
  const stored = yield* Effect.forEach(barring.values(), (record) => reader.records(record))
  const inForce = new Set(stored.flat().map(nameOf))
  const workers = live.map((each) => ({ ...each, bars: each.bars.filter(({ record }) => inForce.has(nameOf(record))) }))
  return { now, queues, workers }
})

/** @internal The blockers of each of these runs, in order. */
export const explain = (
  scope: Scope,
  views: ReadonlyArray<Reader.RunView>
): Effect.Effect<Array<Array<Blocker>>, Store.StoreError> =>
  Effect.flatMap(survey(scope), (surroundings) =>
    Effect.forEach(views, (view) =>
      Effect.map(scope.engine.plan(view.run.plan), (plan) => blockersOf({ ...surroundings, view, plan }))
    )
  )

const graphOf = (plan: Plan.Plan, run: Model.Run): Explanation["graph"] => {
  const isInRun = (stage: string): boolean => run.stages.some(({ name }) => name === stage)
  return plan.stages.flatMap(({ after, name }) =>
    isInRun(name) ? [{ stage: name, after: after.filter(isInRun) }] : []
  )
}

const COMMANDS = { cancel: { _tag: "Cancel", reason: "cancelled" }, retry: { _tag: "Retry" } } as const

const actionsOn = (run: Model.Run): Explanation["actions"] =>
  Struct.keys(COMMANDS).filter((action) => Rules.objection(run, COMMANDS[action]) === undefined)

/** @internal */
export const make = (scope: Scope): Pick<Client, "why" | "summary"> => ({
  why: Effect.fnUntraced(function* (id) {
    const { others, view } = yield* lookUp(scope.reader, yield* tenantOf(scope), id)
    const open = others.filter(({ run }) => Rules.isOpen(run) && !run.dismissed)
    const [own = [], ...rest] = yield* explain(scope, [view, ...open])
    const aside = rest.flatMap((blockers, index) =>
      blockers.flatMap((each) => (each.kind === "dependency" ? [] : [{ ...each, run: open[index]?.run.id }]))
    )
    const { run } = view
    return {
      run: run.id,
      workflow: run.workflow,
      document: documentOf(run),
      state: Rules.phaseOf(view),
      blockers: [...own, ...aside],
      graph: graphOf(yield* scope.engine.plan(run.plan), run),
      actions: actionsOn(run)
    }
  }),
  summary: Effect.fnUntraced(function* ({ since, tenant } = {}) {
    const tallies = yield* scope.reader.tally({
      subject: { kind: DOCUMENT, current: true },
      states: ["failed", "rejected", "active"],
      tenant: yield* tenantOf(scope, tenant),
      changedFrom: yield* millisOf("since", since)
    })
    const causes = (wanted: Model.RunState): Summary["failed"] =>
      groupsOf(
        tallies.filter(({ reason, state }) => state === wanted && reason !== undefined),
        ({ reason, stage }) => ({ stage, reason })
      )
    return { failed: causes("failed"), rejected: causes("rejected"), retrying: causes("active") }
  })
})

/** @internal */
export { blockersOf, closures, isObstacle } from "./internal/blockers.js"
