/** Starts, steers and awaits runs. Workers do the work: see `Worker`. */
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Either from "effect/Either"
import * as Layer from "effect/Layer"
import * as Schedule from "effect/Schedule"
import type * as Scope from "effect/Scope"
import { type Change, onlyInserts, type RunChange } from "./Change.js"
import { InvalidInput, NotAllowed, NotFound } from "./Errors.js"
import type { Author, Command } from "./Event.js"
import * as Ids from "./Ids.js"
import { makeBatcher } from "./internal/batcher.js"
import * as Json from "./internal/json.js"
import { makePlans } from "./internal/plans.js"
import { makeWatcher } from "./internal/watcher.js"
import type { Run } from "./Model.js"
import type { Plan } from "./Plan.js"
import { Reader, type RunFilter, type RunView } from "./Reader.js"
import * as Rules from "./Rules.js"
import { Store, type StoreError } from "./Store.js"
import * as Text from "./Text.js"
import type { Startable } from "./Workflow.js"

export interface StartOptions {
  /** A second start with the same key and tenant returns the first one's run. At most 512 characters. */
  readonly key?: string | undefined
  /** At most 128 characters. */
  readonly tenant?: string | undefined
}

export interface Started {
  readonly run: string
  /** False if the key already had a run. */
  readonly created: boolean
}

/** What `transact` is to commit, if anything, and to return once it has. */
export interface Proposal<A> {
  readonly change?: Change
  readonly value: A
}

type SteerError = NotFound | NotAllowed | StoreError

export interface Service {
  /** Starts a run on the installation's current plan for the workflow. Joins the caller's SQL transaction, if any. */
  readonly start: <Input>(
    workflow: Startable<Input>,
    input: Input,
    options?: StartOptions
  ) => Effect.Effect<Started, InvalidInput | StoreError>
  /** Cancelling a cancelled run succeeds. */
  readonly cancel: (run: string, options?: Author) => Effect.Effect<void, SteerError>
  readonly retry: (
    run: string,
    options?: Author & { readonly stage?: string | undefined }
  ) => Effect.Effect<void, SteerError>
  readonly get: (run: string) => Effect.Effect<RunView, NotFound | StoreError>
  /** Waits until the run is no longer active. */
  readonly wait: (run: string) => Effect.Effect<RunView, NotFound | StoreError>
  /** Waits until no active run matches. */
  readonly idle: (filter: RunFilter) => Effect.Effect<void, StoreError>
  /** Offers the workflow's plan as the installation's current one, and returns the plan that is. `start` does too. */
  readonly register: (workflow: { readonly plan: Plan }) => Effect.Effect<Plan, StoreError>
  readonly plan: (id: string) => Effect.Effect<Plan, StoreError>

  /**
   * Commits what `propose` returns, and asks again whenever a precondition has failed. A commit whose reply was lost
   * also looks like that, so when `again` is true, `propose` must first look for its own earlier change.
   * A change that only inserts joins the caller's SQL transaction.
   */
  readonly transact: <A, E, R>(
    propose: (again: boolean) => Effect.Effect<Proposal<A>, E, R>
  ) => Effect.Effect<A, E | StoreError, R>
  /** The parts of a change that start a run, for `transact`. */
  readonly begin: <Input>(
    workflow: Startable<Input>,
    input: Input,
    seed: Omit<Rules.Seed, "input">
  ) => Effect.Effect<
    { readonly guard: NonNullable<Change["guard"]>; readonly run: RunChange },
    InvalidInput | StoreError
  >
  /** The parts of a change that carry out a command, for `transact`. None if the command does not apply. */
  readonly steer: (run: Run, command: Command) => Effect.Effect<ReadonlyArray<RunChange>, StoreError>
  readonly newId: () => string
}

export class Engine extends Context.Tag("docflow/Engine")<Engine, Service>() {}

/** Fails unless `text` is absent, or can be stored exactly as it is. */
export const checkText = (name: string, text: string | undefined, max: number): Effect.Effect<void, InvalidInput> =>
  text === undefined || Text.isClean(text, max)
    ? Effect.void
    : new InvalidInput({ message: `The ${name} must be 1 to ${max} characters of well-formed text, with no NUL.` })

/** The limits keep a key and its tenant within what an index entry can hold. */
export const checkStartOptions = ({ key, tenant }: StartOptions): Effect.Effect<void, InvalidInput> =>
  Effect.zipRight(checkText("key", key, 512), checkText("tenant", tenant, 128))

/** About three seconds: enough for a dropped connection, and short enough to tell a caller of a real outage. */
const RESEND = Schedule.intersect(Schedule.exponential(50), Schedule.recurs(6))

/** Waits out another transaction for as long as it lasts, as a plain statement would. */
const persist = <A>(commit: Effect.Effect<A, StoreError>): Effect.Effect<A, StoreError> =>
  // The first try stands outside the schedules, which cost more than the rest of a submit.
  Effect.catchIf(
    commit,
    ({ reason }) => reason !== "refused",
    () =>
      commit.pipe(
        Effect.retry({ schedule: Schedule.spaced(100), while: ({ reason }) => reason === "busy" }),
        Effect.retry({ schedule: RESEND, while: ({ reason }) => reason === "unavailable" })
      )
  )

type Core = Pick<Service, "transact" | "begin" | "steer" | "get" | "newId">

const makeStart = ({ begin, newId, transact }: Core, reader: Reader["Type"]): Service["start"] =>
  Effect.fnUntraced(function* (workflow, input, options = {}) {
    yield* checkStartOptions(options)
    const { key, tenant } = options
    const id = newId()
    const kind = `key:${workflow.plan.workflow}`
    const earlier: Effect.Effect<string | undefined, StoreError> = Effect.suspend(() =>
      key === undefined
        ? Effect.map(reader.runs({ ids: [id] }), ([view]) => view?.run.id)
        : Effect.map(reader.records({ kind, key: { key, tenant } }), ([record]) => record?.run)
    )
    const insert = Effect.map(
      begin(workflow, input, { id, tenant }),
      ({ guard, run }): Proposal<Started> => ({
        change:
          key === undefined
            ? { guard, runs: [run] }
            : { guard, runs: [run], record: { kind, id, revision: 1, key, tenant, run: id, body: null } },
        value: { run: id, created: true }
      })
    )
    return yield* transact((again) =>
      again
        ? Effect.flatMap(earlier, (run) => (run ? Effect.succeed({ value: { run, created: run === id } }) : insert))
        : insert
    )
  })

const command = ({ get, steer, transact }: Core, id: string, order: Command): Effect.Effect<void, SteerError> =>
  transact(
    Effect.fnUntraced(function* (again): Effect.fn.Return<Proposal<void>, SteerError> {
      const { run } = yield* get(id)
      const objection = Rules.objection(run, order)
      if (objection === undefined) return { change: { runs: yield* steer(run, order) }, value: undefined }
      const done = order._tag === "Cancel" ? run.state === "cancelled" : again && run.reason === undefined
      return done ? { value: undefined } : yield* new NotAllowed({ message: objection })
    })
  )

export const make: Effect.Effect<Service, never, Store | Reader | Scope.Scope> = Effect.gen(function* () {
  const store = yield* Store
  const reader = yield* Reader
  const batched = yield* makeBatcher(store)
  const watcher = yield* makeWatcher(store, reader)
  const plans = makePlans(reader, (change) => persist(batched(change)))

  // An error aborts the caller's transaction, so nothing is sent again inside it.
  const commit = (change: Change): Effect.Effect<boolean, StoreError> =>
    Effect.flatMap(store.inTransaction, (joins) =>
      joins && onlyInserts(change)
        ? Effect.map(store.commit([change]), ([applied]) => applied === true)
        : persist(batched(change))
    )

  const core: Core = {
    newId: yield* Ids.generator,
    transact: Effect.fnUntraced(function* (propose) {
      for (let again = false; ; again = true) {
        const { change, value } = yield* propose(again)
        if (change === undefined || (yield* commit(change))) return value
        if (change.guard?.kind === "workflow") plans.forget(change.guard.id)
      }
    }),
    begin: (workflow, value, seed) =>
      Either.match(Json.encode(workflow.input, value), {
        onLeft: (fault) => new InvalidInput({ message: `The input of ${workflow.plan.workflow} ${fault}.` }),
        onRight: (input) =>
          Effect.map(plans.current(workflow.plan), ({ guard, plan }) => ({
            guard,
            run: Rules.begin(plan, { ...seed, input })
          }))
      }),
    steer: (run, order) =>
      Effect.map(plans.byId(run.plan), (plan) => (Rules.objection(run, order) ? [] : Rules.decide(plan, run, order))),
    get: (id) =>
      Effect.flatMap(Text.isClean(id, 200) ? reader.runs({ ids: [id] }) : Effect.succeed([]), ([view]) =>
        view ? Effect.succeed(view) : new NotFound({ message: `There is no run ${JSON.stringify(id)}.` })
      )
  }

  return {
    ...core,
    start: makeStart(core, reader),
    cancel: (id, options) => command(core, id, { ...options, _tag: "Cancel", reason: "cancelled_by_operator" }),
    retry: (id, options) => command(core, id, { ...options, _tag: "Retry" }),
    wait: (id) =>
      Effect.flatMap(core.get(id), (view) => (view.run.state === "active" ? watcher.ended(id) : Effect.succeed(view))),
    idle: watcher.idle,
    register: ({ plan }) => Effect.map(plans.current(plan), (current) => current.plan),
    plan: plans.byId
  }
})

export const layer: Layer.Layer<Engine, never, Store | Reader> = Layer.scoped(Engine, make)
