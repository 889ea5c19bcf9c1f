/** An installation's plans, and the current one for each workflow, kept as records. */
import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import type { Change } from "../Change.js"
import * as Plan from "../Plan.js"
import type * as Reader from "../Reader.js"
import type * as Store from "../Store.js"
import type { StoreError } from "../Store.js"
import type { Commits } from "./commits.js"

const PLAN = "plan"
/** The kind of record that points to a workflow's current plan. */
export const CURRENT = "workflow"

const Pointer = Schema.Struct({ plan: Schema.String })
const decodePlan = Schema.decodeUnknownSync(Plan.Plan)

export interface Current {
  readonly plan: Plan.Plan
  /** Fails a change once another plan has become current. */
  readonly guard: NonNullable<Change["guard"]>
}

export interface Plans {
  readonly byId: (id: string) => Effect.Effect<Plan.Plan, StoreError>
  /** The current plan of `own`'s workflow, perhaps from memory. The first call offers `own` as that plan. */
  readonly current: (own: Plan.Plan) => Effect.Effect<Current, StoreError>
  /** Every plan that has ever been current. */
  readonly all: Effect.Effect<ReadonlyArray<Plan.Plan>, StoreError>
  /** Each workflow's current plan, read afresh. */
  readonly allCurrent: Effect.Effect<ReadonlyArray<Plan.Plan>, StoreError>
  /** Makes the next `current` read the store. */
  readonly forget: (workflow: string) => void
}

export const makePlans = (store: Store.Service, reader: Reader.Service, { apart }: Commits): Plans => {
  const known = new Map<string, Plan.Plan>()
  const currents = new Map<string, Current>()
  // Offered only once, or two processes with different retry policies would take turns for ever.
  const offered = new Set<string>()
  // Written in a caller's transaction, which may yet roll back. What is read of them in one is not remembered.
  const unsettled = new Set<string>()

  // A write apart from the caller's transaction could wait for it, and would be missing from its snapshot.
  const commit = (change: Change): Effect.Effect<boolean, StoreError> =>
    Effect.flatMap(store.inTransaction, (joins) =>
      joins ? Effect.map(store.commit([change]), ([applied]) => applied === true) : apart(change)
    )

  const load = Effect.fnUntraced(function* (id: string): Effect.fn.Return<Plan.Plan, StoreError> {
    const [record] = yield* reader.records({ kind: PLAN, id })
    if (record === undefined) return yield* Effect.dieMessage(`The store has no plan ${id}`)
    const plan = decodePlan(record.body)
    known.set(id, plan)
    return plan
  })

  const byId: Plans["byId"] = (id) =>
    Effect.suspend(() => {
      const plan = known.get(id)
      return plan ? Effect.succeed(plan) : load(id)
    })

  const save = (plan: Plan.Plan): Effect.Effect<boolean, StoreError> =>
    commit({ record: { kind: PLAN, id: plan.id, revision: 1, body: plan }, runs: [] })

  const refresh = Effect.fnUntraced(function* (own: Plan.Plan): Effect.fn.Return<Current, StoreError> {
    const ref = { kind: CURRENT, id: own.workflow }
    const joins = yield* store.inTransaction
    const [record] = yield* reader.records(ref)
    let revision = record?.revision ?? 0
    let plan = record && (yield* byId(Schema.decodeUnknownSync(Pointer)(record.body).plan))
    if (plan === undefined || (!offered.has(own.id) && Plan.supersedes(own, plan))) {
      if (joins) unsettled.add(own.workflow)
      yield* Effect.forEach([...Plan.hooksOf(own), own], save)
      revision++
      if (!(yield* commit({ record: { ...ref, revision, body: { plan: own.id } }, runs: [] }))) {
        return yield* refresh(own)
      }
      plan = own
    } else if (!offered.has(own.id) && plan.version === own.version && plan.id !== own.id) {
      yield* Effect.logWarning(
        `New runs of ${own.workflow} keep the installation's plan, which has a stage, an edge or a hook that this code lacks. To drop it, raise the version.`
      )
    }
    const current = { plan, guard: { ...ref, revision } }
    if (joins && unsettled.has(own.workflow)) return current
    offered.add(own.id)
    currents.set(own.workflow, current)
    return current
  })

  return {
    byId,
    all: Effect.map(
      Effect.suspend(() => reader.records({ kind: PLAN })),
      (records) => records.map(({ body }) => decodePlan(body))
    ),
    allCurrent: Effect.flatMap(
      Effect.suspend(() => reader.records({ kind: CURRENT })),
      Effect.forEach(({ body }) => byId(Schema.decodeUnknownSync(Pointer)(body).plan))
    ),
    current: (own) =>
      Effect.suspend(() => {
        const current = currents.get(own.workflow)
        return current && offered.has(own.id) ? Effect.succeed(current) : refresh(own)
      }),
    forget: (workflow) => void currents.delete(workflow)
  }
}
