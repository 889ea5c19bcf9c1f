/** Assertions on the runs of a job or a workflow that have been started. They work on any store. */
import { AssertionError } from "node:assert"
import { inspect, isDeepStrictEqual } from "node:util"
import { type Model, Reader, Rules, type Store, type Workflow } from "docflow"
import * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import * as Equal from "effect/Equal"
import * as Option from "effect/Option"
import * as Predicate from "effect/Predicate"
import * as Schema from "effect/Schema"

const MAX_LISTED = 20

/** Any field of an object may be left out, at any depth. An array must have all its elements. */
export type Partially<A> = A extends Date | Uint8Array
  ? A
  : A extends ReadonlyArray<infer Element>
    ? ReadonlyArray<Partially<Element>>
    : A extends object
      ? { readonly [K in keyof A]?: Partially<A[K]> }
      : A

/** A run must match every field that is given. */
export interface Match<Args> {
  /** A job's arguments, or a workflow's input. */
  readonly args?: Partially<Args> | undefined
  readonly tenant?: string | undefined
  readonly tag?: string | undefined
  readonly priority?: number | undefined
  /** When its next job is due. */
  readonly runAt?: Date | undefined
  /** The same, counted from when the run was started. */
  readonly delay?: Duration.DurationInput | undefined
  /** Default `queued` and `running`. */
  readonly states?: ReadonlyArray<Model.Phase> | undefined
}

/** A run that has been started. */
export interface Entry<Args> {
  readonly run: string
  readonly state: Model.Phase
  readonly args: Args
  readonly tenant: string | undefined
  readonly tags: ReadonlyArray<string>
  readonly priority: number
  /** Absent unless a job of it is waiting. */
  readonly runAt: Date | undefined
  readonly startedAt: Date
}

type Check<A> = Effect.Effect<A, Store.StoreError, Reader.Reader>

const isPlain = (value: unknown): value is object =>
  Predicate.isRecord(value) && [Object.prototype, null].includes(Object.getPrototypeOf(value))

const fits = (actual: unknown, wanted: unknown): boolean => {
  if (Array.isArray(wanted)) {
    return Array.isArray(actual) && actual.length === wanted.length && wanted.every((one, at) => fits(actual[at], one))
  }
  if (!isPlain(wanted)) return Equal.equals(actual, wanted) || isDeepStrictEqual(actual, wanted)
  return Predicate.isRecord(actual) && Object.entries(wanted).every(([field, one]) => fits(actual[field], one))
}

const matches = <Args>(entry: Entry<Args>, match: Match<Args>): boolean => {
  const { args, delay, priority, runAt, states = ["queued", "running"], tag, tenant } = match
  const dueMs = entry.runAt?.getTime()
  return (
    states.includes(entry.state) &&
    (args === undefined || fits(entry.args, args)) &&
    (tenant === undefined || tenant === entry.tenant) &&
    (tag === undefined || entry.tags.includes(tag)) &&
    (priority === undefined || priority === entry.priority) &&
    (runAt === undefined || runAt.getTime() === dueMs) &&
    (delay === undefined || entry.startedAt.getTime() + Math.ceil(Duration.toMillis(delay)) === dueMs)
  )
}

const entryOf = <Args>(view: Reader.RunView, args: Args): Entry<Args> => {
  const { createdAt, jobs, run } = view
  const dues = jobs.filter(({ worker }) => worker === undefined).map(({ at }) => at)
  return {
    run: run.id,
    state: Rules.phaseOf(view),
    args,
    tenant: run.tenant,
    tags: run.options?.tags ?? [],
    priority: run.options?.priority ?? 0,
    runAt: dues.length > 0 ? new Date(Math.min(...dues)) : undefined,
    startedAt: new Date(createdAt)
  }
}

const all = <Args>({ input, plan }: Workflow.Startable<Args>): Check<ReadonlyArray<Entry<Args>>> => {
  // JSON stores undefined as null.
  const decode = (stored: unknown): Args =>
    Option.getOrElse(Schema.decodeUnknownOption(input)(stored), () =>
      Schema.decodeUnknownSync(input)(stored ?? undefined)
    )
  return Effect.map(
    Effect.flatMap(Reader.Reader, (reader) => reader.runs({ workflows: [plan.workflow] })),
    (views) => views.toReversed().map((view) => entryOf(view, decode(view.run.input)))
  )
}

/** Oldest first. */
export const list = <Args>(
  workflow: Workflow.Startable<Args>,
  match: Match<NoInfer<Args>> = {}
): Check<ReadonlyArray<Entry<Args>>> =>
  Effect.map(all(workflow), (entries) => entries.filter((entry) => matches(entry, match)))

const show = (value: unknown): string =>
  inspect(value, { depth: 6, breakLength: Number.POSITIVE_INFINITY, compact: true })

const listing = (name: string, entries: ReadonlyArray<Entry<unknown>>): string => {
  if (entries.length === 0) return `There is no run of ${name}.`
  const lines = entries.slice(0, MAX_LISTED).map(({ args, priority, runAt, state, tags, tenant }) => {
    const facts = [
      tenant !== undefined && `tenant ${show(tenant)}`,
      tags.length > 0 && `tags ${show(tags)}`,
      priority !== 0 && `priority ${priority}`,
      runAt && `due ${runAt.toISOString()}`
    ]
    return `  ${[`${state} ${show(args)}`, ...facts.filter(Boolean)].join(", ")}`
  })
  const more = entries.length > MAX_LISTED ? [`  and ${entries.length - MAX_LISTED} more`] : []
  return [`The runs of ${name} are:`, ...lines, ...more].join("\n")
}

/** Dies with an AssertionError unless a run matches, or exactly `count` do. Gives those that do. */
export const assert = Effect.fnUntraced(function* <Args>(
  workflow: Workflow.Startable<Args>,
  { count, ...match }: Match<NoInfer<Args>> & { readonly count?: number | undefined } = {}
): Effect.fn.Return<ReadonlyArray<Entry<Args>>, Store.StoreError, Reader.Reader> {
  const entries = yield* all(workflow)
  const found = entries.filter((entry) => matches(entry, match))
  if (count === undefined ? found.length > 0 : found.length === count) return found
  const name = workflow.plan.workflow
  const wanted = `${count ?? "at least 1"} ${(match.states ?? ["queued", "running"]).join(" or ")}`
  const listed = listing(name, [...new Set([...found, ...entries])])
  const message = `Expected ${wanted} ${name} to match ${show(match)}, and found ${found.length}. ${listed}`
  return yield* Effect.die(new AssertionError({ message }))
})

/** Dies with an AssertionError if any run matches. */
export const refute = <Args>(workflow: Workflow.Startable<Args>, match: Match<NoInfer<Args>> = {}): Check<void> =>
  Effect.asVoid(assert(workflow, { ...match, count: 0 }))
