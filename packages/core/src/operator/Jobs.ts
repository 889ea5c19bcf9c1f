/** Finds and steers the runs of any job or workflow, without its code. Documents' runs belong to `Docflow`. */
import * as Effect from "effect/Effect"
import * as Schedule from "effect/Schedule"
import * as Schema from "effect/Schema"
import { quoted } from "../documents/internal/names.js"
import { DOCUMENT } from "../documents/internal/stored.js"
import { TOMBSTONES } from "../documents/internal/tombstone.js"
import {
  Engine,
  type Event,
  InvalidInput,
  NotAllowed,
  NotFound,
  Plan,
  type Reader,
  type Store
} from "../engine/index.js"
import { type Entry, entryOf, State, Underway, type View, viewOf } from "./internal/jobView.js"
import { checkPage, type Paging } from "./internal/paging.js"
import { type Scope, tenantOf } from "./internal/scope.js"
import { DEFAULT_LIMIT, MAX_LIMIT } from "./Search.js"

export { Entry, Stage, State, View } from "./internal/jobView.js"

/** A run must match every field that is given. */
export interface Filter extends Paging {
  /** Of a job or workflow. The tombstones of unused inputs are listed only by name. */
  readonly name?: string | undefined
  readonly state?: State | undefined
  readonly tag?: string | undefined
  readonly tenant?: string | undefined
  /** Why it stopped, or why a stage's last attempt did not succeed. */
  readonly reason?: string | undefined
}

/** What `list` gives. */
export interface Page {
  /** Newest first. */
  readonly jobs: ReadonlyArray<View>
  /** Absent on the last page. */
  readonly next: string | undefined
}

type ReadError = NotFound | Store.StoreError

/** The calls that can be kept within one tenant. */
export interface Client {
  readonly list: (filter?: Filter) => Effect.Effect<Page, InvalidInput | Store.StoreError>
  readonly show: (id: string) => Effect.Effect<View, ReadError>
  /** Every attempt, change of state and operator's action, oldest first. */
  readonly history: (id: string) => Effect.Effect<ReadonlyArray<Entry>, ReadError>
  /** For a run that is under way or has failed. Cancelling a cancelled one succeeds. */
  readonly cancel: (id: string, options?: Event.Author) => Effect.Effect<View, ReadError | NotAllowed>
  /** Redoes only what failed, and ends the wait of stages that are backing off. */
  readonly retry: (
    id: string,
    options?: Event.Author & { readonly stage?: string | undefined }
  ) => Effect.Effect<View, ReadError | NotAllowed>
}

/** The `jobs` of `Operations` and `Docflow`. */
export interface Service extends Client {
  /** Waits until no run of these jobs or workflows, or of their hooks, is queued, running or retrying. */
  readonly idle: (names: ReadonlyArray<string>) => Effect.Effect<void, Store.StoreError>
}

const isState = Schema.is(State)
const isUnderway = Schema.is(Underway)
const isDocument = ({ run }: Reader.RunView): boolean => run.subject?.kind === DOCUMENT

const checkFilter = Effect.fnUntraced(function* (filter: Filter): Effect.fn.Return<number, InvalidInput> {
  for (const field of ["name", "tag", "reason"] as const) {
    yield* Engine.checkText(field, filter[field], 200)
  }
  const { state } = filter
  if (state !== undefined && !isState(state)) {
    return yield* new InvalidInput({ message: `A job's state is one of ${State.literals.join(", ")}.` })
  }
  return yield* checkPage(filter)
})

/** Lets the store pass over the bulk of documents and tombstones. Documents under another name are told by their subject. */
const otherWorkflows = (plans: ReadonlyArray<Plan.Plan>): Array<string> => {
  const documents = plans.flatMap(({ onStop, workflow }) => (workflow === DOCUMENT ? [workflow, onStop?.workflow] : []))
  const hidden = [...documents, ...TOMBSTONES]
  return [...new Set(plans.map(({ workflow }) => workflow))].filter((name) => !hidden.includes(name))
}

/** What a run in each state has among its jobs. */
const JOB_WHILE = { scheduled: "scheduled", queued: "due", running: "begun", retrying: "begun" } as const

const search = Effect.fnUntraced(function* (
  scope: Scope,
  filter: Filter
): Effect.fn.Return<Page, InvalidInput | Store.StoreError> {
  const { engine, reader } = scope
  const tenant = yield* tenantOf(scope, filter.tenant)
  const limit = yield* checkFilter(filter)
  const { name, reason, state, tag } = filter
  const plans = yield* engine.plans
  const workflows = name === undefined ? otherWorkflows(plans) : [name]
  const stages = plans.flatMap((plan) => (workflows.includes(plan.workflow) ? plan.stages : []))
  const queues = [...new Set(stages.map(({ queue }) => queue))]
  const states = state && [isUnderway(state) ? ("active" as const) : state]
  const started = state === "running" || state === "retrying" ? true : state === "scheduled" ? false : undefined
  const hasJob = isUnderway(state) ? JOB_WHILE[state] : undefined
  const found: Array<View> = []
  // The store cannot tell all the states of an active run apart, so one page here may take several of its own.
  for (let before = filter.cursor, size = limit + 1; workflows.length > 0 && found.length <= limit; size = MAX_LIMIT) {
    const runs = yield* reader.runs({
      workflows,
      states,
      started,
      hasJob,
      queues,
      reason,
      tag,
      tenant,
      before,
      limit: size
    })
    const now = yield* reader.now
    const views = runs.filter((run) => !isDocument(run)).map((run) => viewOf(run, now))
    found.push(...views.filter((view) => view.state === (state ?? view.state)))
    if (runs.length < size) break
    before = runs.at(-1)?.run.id
  }
  return { jobs: found.slice(0, limit), next: found.length > limit ? found[limit - 1]?.id : undefined }
})

const IDLE_POLL_MS = 200

const idle = Effect.fnUntraced(function* (
  { engine, reader }: Scope,
  names: ReadonlyArray<string>
): Effect.fn.Return<void, Store.StoreError> {
  const hooks = (yield* engine.plans).filter(({ workflow }) => names.includes(workflow)).flatMap(Plan.hooksOf)
  const workflows = [...names, ...hooks.map(({ workflow }) => workflow)]
  const allScheduled = (limit?: number): Effect.Effect<boolean, Store.StoreError> =>
    Effect.zipWith(reader.runs({ workflows, states: ["active"], limit }), reader.now, (runs, now) =>
      runs.every((run) => viewOf(run, now).state === "scheduled")
    )
  // Only one reading of them all is proof, since a run may start another and end between two. The rest spares it.
  while (true) {
    yield* engine.idle({ workflows, started: true })
    if ((yield* allScheduled(DEFAULT_LIMIT)) && (yield* allScheduled())) return
    yield* Effect.sleep(IDLE_POLL_MS)
  }
})

/** @internal */
export const makeClient = (scope: Scope): Client => {
  const { engine, reader, tenant } = scope
  const runs = tenant === undefined ? engine : engine.forTenant(tenant)
  const get = (id: string): Effect.Effect<Reader.RunView, ReadError> =>
    runs.get(id).pipe(
      Effect.catchTag("NotFound", () => {
        const message = `There is no job ${quoted(id)}. It may have been pruned.`
        return new NotFound({ message })
      }),
      Effect.filterOrFail(
        (view) => !isDocument(view),
        ({ run }) => new NotFound({ message: `${id} is not a job, but a run of the document ${run.subject?.id}.` })
      )
    )
  const show: Client["show"] = (id) => Effect.zipWith(get(id), reader.now, viewOf)
  const steer = (
    verb: string,
    id: string,
    command: Effect.Effect<void, Engine.SteerError>
  ): Effect.Effect<View, ReadError | NotAllowed> =>
    get(id).pipe(
      Effect.zipRight(command),
      Effect.catchTag("NotAllowed", ({ message }) => new NotAllowed({ message: `Cannot ${verb} ${id}: ${message}.` })),
      Effect.zipRight(show(id))
    )
  return {
    list: (filter = {}) => search(scope, filter),
    show,
    history: (id) => Effect.flatMap(get(id), () => Effect.map(reader.ledger([id]), (rows) => rows.map(entryOf))),
    cancel: (id, options) => steer("cancel", id, runs.cancel(id, options)),
    retry: (id, options) => steer("retry", id, runs.retry(id, options))
  }
}

/** @internal */
export const make = (scope: Scope): Service => ({
  ...makeClient(scope),
  // Waiting outlasts an outage, as the work that it waits for does.
  idle: (names) =>
    Effect.retry(idle(scope, names), {
      schedule: Schedule.spaced(IDLE_POLL_MS),
      while: ({ reason }) => reason !== "refused"
    })
})
