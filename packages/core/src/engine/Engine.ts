/** Starts, steers and awaits runs of workflows and jobs. Workers do the work: see `Worker`. */
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Either from "effect/Either"
import * as Layer from "effect/Layer"
import type * as Scope from "effect/Scope"
import type * as Stream from "effect/Stream"
import type { Change, RunChange } from "./Change.js"
import { InvalidInput, type NotAllowed, NotCompleted, NotFound } from "./Errors.js"
import type { Author, Command } from "./Event.js"
import * as Ids from "./Ids.js"
import { makeCommands } from "./internal/commands.js"
import { AddCourier, type Commits, makeCommits } from "./internal/commits.js"
import { makeOutbox } from "./internal/outbox.js"
import { outputsOf } from "./internal/outputs.js"
import { CURRENT, makePlans } from "./internal/plans.js"
import { encodeInput, makeStarts } from "./internal/starts.js"
import { starting } from "./internal/telemetry/tracing.js"
import { makeWatcher } from "./internal/watcher.js"
import type { Run } from "./Model.js"
import type { Plan } from "./Plan.js"
import { type OutboxEvent, Reader, type RunFilter, type RunView } from "./Reader.js"
import * as Rules from "./Rules.js"
import * as Start from "./Start.js"
import { Store, type StoreError } from "./Store.js"
import * as Text from "./Text.js"
import type { Awaitable, Startable } from "./Workflow.js"

export type { Started, StartOptions, Unique } from "./Start.js"

/** What `transact` is to commit, if anything, and to return once it has. */
export interface Proposal<A> {
  readonly change?: Change
  readonly value: A
}

/** For `events`. */
export interface EventOptions extends Pick<RunFilter, "tenant" | "workflows"> {
  /** A position. Default 0, which is before the first. */
  readonly after?: number | undefined
  /** Waits for more, through any outage of the store, instead of ending. */
  readonly follow?: boolean | undefined
}

/** How a start can fail. */
export type StartError = InvalidInput | StoreError
/** How a cancel, a retry or another command can fail. */
export type SteerError = NotFound | NotAllowed | StoreError

/** What an application does with runs. */
export interface Client {
  /** Starts a run on the installation's current plan for the workflow. Joins the caller's SQL transaction, if any. */
  readonly start: <Input>(
    workflow: Startable<Input>,
    input: NoInfer<Input>,
    options?: Start.StartOptions
  ) => Effect.Effect<Start.Started, StartError>
  /** Like `start`, with one answer for each, in order. All are checked first, then committed by the thousand. */
  readonly startMany: <Input>(
    workflow: Startable<Input>,
    starts: Iterable<Start.StartOptions & { readonly input: NoInfer<Input> }>
  ) => Effect.Effect<ReadonlyArray<Start.Started>, StartError>
  /** Cancelling a cancelled run succeeds. */
  readonly cancel: (run: string, options?: Author) => Effect.Effect<void, SteerError>
  readonly retry: (
    run: string,
    options?: Author & { readonly stage?: string | undefined }
  ) => Effect.Effect<void, SteerError>
  readonly get: (run: string) => Effect.Effect<RunView, NotFound | StoreError>
  /** Waits until the run is no longer active. One that is removed meanwhile is `NotFound`. */
  readonly wait: (run: string) => Effect.Effect<RunView, NotFound | StoreError>
  /** Waits for a job's output, or for a workflow's outputs by stage. */
  readonly result: <Result>(
    workflow: Awaitable<Result>,
    run: string
  ) => Effect.Effect<Result, NotCompleted | NotFound | InvalidInput | StoreError>
}

/** `Client`, and the calls from which a layer such as the document workflow is built. */
export interface Service extends Client {
  /** Starts runs for this tenant only, and finds no others. */
  readonly forTenant: (tenant: string) => Client
  /** Waits until no active run matches. */
  readonly idle: (filter: RunFilter) => Effect.Effect<void, StoreError>
  /** Offers the workflow's plan as the installation's current one, and returns the plan that is. `start` does too. */
  readonly register: (workflow: { readonly plan: Plan }) => Effect.Effect<Plan, StoreError>
  readonly plan: (id: string) => Effect.Effect<Plan, StoreError>
  /** Every plan that has ever been current, hooks' included. */
  readonly plans: Effect.Effect<ReadonlyArray<Plan>, StoreError>
  /** Each workflow's current plan, read afresh. */
  readonly currentPlans: Effect.Effect<ReadonlyArray<Plan>, StoreError>
  readonly items: Reader["Type"]["items"]
  /** Of the commands that are safe to send twice. A `Note` goes by `steer`. */
  readonly command: (
    run: string,
    command: Exclude<Command, { readonly _tag: "Note" }>
  ) => Effect.Effect<void, SteerError>
  /**
   * Stops a run with no hook or event, and deletes it with its results, its ledger and a subject that points to it.
   * False while a worker still holds one of its jobs: ask again.
   */
  readonly remove: (run: string) => Effect.Effect<boolean, StoreError>
  /** The ends of workflows' runs. A reader that resumes after the last position it has seen misses none that is retained. */
  readonly events: (options?: EventOptions) => Stream.Stream<OutboxEvent, InvalidInput | StoreError>
  /** The position to read after, for only what is yet to come. */
  readonly lastEvent: Effect.Effect<number, StoreError>

  /**
   * Commits what `propose` returns, and asks again whenever a precondition has failed. A commit whose reply was lost
   * also looks like that, so when `again` is true, `propose` must first look for its own earlier change.
   * A change that only starts runs joins the caller's SQL transaction.
   */
  readonly transact: <A, E, R>(
    propose: (again: boolean) => Effect.Effect<Proposal<A>, E, R>
  ) => Effect.Effect<A, E | StoreError, R>
  /** The parts of a change that start a run, for `transact`. */
  readonly begin: <Input>(
    workflow: Startable<Input>,
    input: Input,
    seed: Omit<Rules.Seed, "input">
  ) => Effect.Effect<{ readonly guard: NonNullable<Change["guard"]>; readonly run: RunChange }, StartError>
  /** The parts of a change that carry out a command, for `transact`. None if the command does not apply. */
  readonly steer: (run: Run, command: Command) => Effect.Effect<ReadonlyArray<RunChange>, StoreError>
  readonly newId: () => string
  /** @internal */
  readonly [AddCourier]: Commits["addCourier"]
}

/** The service's tag. */
export class Engine extends Context.Tag("docflow/Engine")<Engine, Service>() {}

/** @internal Fails unless `text` is absent, or can be stored exactly as it is. */
export const checkText = (name: string, text: string | undefined, max: number): Effect.Effect<void, InvalidInput> => {
  const message = Start.textFault(name, text, max)
  return message === undefined ? Effect.void : new InvalidInput({ message })
}

/** @internal */
export const checkStartOptions = (options: Start.StartOptions): Effect.Effect<void, InvalidInput> =>
  Effect.asVoid(Start.check(options))

/**
 * False if a precondition has failed, which it also has when this change committed and the reply was lost.
 * @internal
 */
export const commitOnce = (engine: Service, change: Change): Effect.Effect<boolean, StoreError> =>
  engine.transact((again) => Effect.succeed(again ? { value: false } : { change, value: true }))

const notFound = (run: string): NotFound =>
  new NotFound({ message: `There is no run ${JSON.stringify(Text.clean(run, 200))}. It may have been pruned.` })

const makeResult = ({ get, items, wait }: Pick<Service, "get" | "items" | "wait">): Client["result"] =>
  Effect.fnUntraced(function* ({ handlers, plan, resultOf }, id) {
    if ((yield* get(id)).run.workflow !== plan.workflow) return yield* notFound(id)
    const { results, run } = yield* wait(id)
    if (run.state !== "completed" && run.state !== "active") {
      const { reason = run.state, state } = run
      const detail = run.stages.find((stage) => stage.state === state && stage.reason === reason)?.message
      return yield* new NotCompleted({
        state,
        reason,
        message: `Run ${id} is ${state} (${reason}). ${detail ?? ""}`.trim()
      })
    }
    const stages = handlers.filter(({ stage }) => plan.stages.includes(stage))
    const outputs = yield* outputsOf(items, stages, run, results)
    return Either.isRight(outputs) ? resultOf(outputs.right) : yield* new InvalidInput({ message: outputs.left })
  })

const scopeTo = (client: Client, tenant: string): Client => {
  const get: Client["get"] = (id) =>
    Effect.filterOrFail(
      client.get(id),
      ({ run }) => run.tenant !== undefined && run.tenant === tenant,
      () => notFound(id)
    )
  // A missing tenant must fail, and never mean "no tenant".
  const named = checkText("tenant", tenant ?? "", Start.MAX_TENANT_LENGTH)
  return {
    get,
    start: (workflow, input, options) => Effect.zipRight(named, client.start(workflow, input, { ...options, tenant })),
    startMany: (workflow, starts) =>
      Effect.flatMap(named, () =>
        client.startMany(
          workflow,
          Array.from(starts, (start) => ({ ...start, tenant }))
        )
      ),
    cancel: (id, options) => Effect.zipRight(get(id), client.cancel(id, options)),
    retry: (id, options) => Effect.zipRight(get(id), client.retry(id, options)),
    wait: (id) => Effect.zipRight(get(id), client.wait(id)),
    result: (workflow, id) => Effect.zipRight(get(id), client.result(workflow, id))
  }
}

/** The service that `layer` provides. */
export const make: Effect.Effect<Service, never, Store | Reader | Scope.Scope> = Effect.gen(function* () {
  const store = yield* Store
  const reader = yield* Reader
  const commits = yield* makeCommits(store)
  const watcher = yield* makeWatcher(store, reader)
  const plans = makePlans(store, reader, commits)
  const newId = yield* Ids.generator
  const { items } = reader

  const transact: Service["transact"] = Effect.fnUntraced(function* (propose) {
    for (let again = false; ; again = true) {
      const { change, value } = yield* propose(again)
      if (change === undefined || (yield* commits.all([change]))[0]) return value
      if (change.guard?.kind === CURRENT) plans.forget(change.guard.id)
    }
  })
  const get: Client["get"] = (id) =>
    Effect.flatMap(Text.isClean(id, 200) ? reader.runs({ ids: [id] }) : Effect.succeed([]), ([view]) =>
      view ? Effect.succeed(view) : notFound(id)
    )
  const wait: Client["wait"] = (id) =>
    get(id).pipe(
      Effect.flatMap((view) => (view.run.state === "active" ? watcher.ended(id) : Effect.succeed(view))),
      Effect.flatMap((view) => (view ? Effect.succeed(view) : notFound(id)))
    )
  const commands = makeCommands({ store, reader, get, transact, plan: plans.byId })
  const client: Client = {
    ...makeStarts({ store, reader, commits, plans, newId }),
    ...commands,
    get,
    wait,
    result: makeResult({ get, items, wait })
  }

  return {
    ...client,
    ...commands,
    ...makeOutbox(store, reader),
    forTenant: (tenant) => scopeTo(client, tenant),
    idle: watcher.idle,
    register: ({ plan }) => Effect.map(plans.current(plan), (current) => current.plan),
    plan: plans.byId,
    plans: plans.all,
    currentPlans: plans.allCurrent,
    items,
    transact,
    begin: (workflow, value, seed) =>
      Effect.flatMap(encodeInput(workflow, value), (input) =>
        starting(workflow.plan.workflow, (stamp) =>
          Effect.map(plans.current(workflow.plan), ({ guard, plan }) => ({
            guard,
            run: Rules.begin(plan, stamp({ ...seed, input }))
          }))
        )
      ),
    steer: (run, order) =>
      Effect.map(plans.byId(run.plan), (plan) => (Rules.objection(run, order) ? [] : Rules.decide(plan, run, order))),
    newId,
    [AddCourier]: commits.addCourier
  }
})

/** The engine over any store. It starts no worker. */
export const layer: Layer.Layer<Engine, never, Store | Reader> = Layer.scoped(Engine, make)
