/** Defines a workflow: a graph of typed stages, which compiles to a plan and the handlers that a worker needs. */
import type * as Duration from "effect/Duration"
import type * as Effect from "effect/Effect"
import type * as Either from "effect/Either"
import * as Schema from "effect/Schema"
import type { InvalidInput } from "./Errors.js"
import { checkName } from "./internal/definitions.js"
import { millisOf } from "./internal/millis.js"
import * as Model from "./Model.js"
import type { Outcome } from "./Outcome.js"
import * as Plan from "./Plan.js"
import * as RetryPolicy from "./RetryPolicy.js"
import type { StartOptions } from "./Start.js"

/** What every handler is given. */
export interface Context<Input> {
  readonly input: Input
  /** The same for every attempt of every stage of a run, and unique everywhere. */
  readonly run: string
  readonly tenant: string | undefined
  /** From 1. */
  readonly attempt: number
  /** Adds facts to this attempt's record, however it ends. */
  readonly note: (notes: Model.Notes) => Effect.Effect<void>
  /** Costs nothing to call: the last report goes out with the worker's next heartbeat. */
  readonly progress: (progress: Model.Progress) => Effect.Effect<void>
}

/** What a stage's handler is given. */
export interface Attempt<Input, Results> extends Context<Input> {
  /** The outputs of the stages named in `after`. */
  readonly results: Results
}

/** What the handler of a fan-out's item is given. */
export interface ItemAttempt<Input, Item> extends Context<Input> {
  readonly item: Item
  /** From 0. */
  readonly index: number
}

/** Where a stage's jobs wait, and how they are tried again. */
export interface Placement {
  /** Default `default`. */
  readonly queue?: string | undefined
  readonly retry?: RetryPolicy.Options | undefined
}

interface CommonOptions<After, Output, Encoded> extends Placement {
  /** Stages that must succeed first. Only earlier ones can be named, so there can be no cycle. */
  readonly after?: ReadonlyArray<After> | undefined
  /** Must encode to JSON of at most 256 KiB. Without it, the stage has no output. */
  readonly output?: Schema.Schema<Output, Encoded> | undefined
  /** Workers with this definition do not claim the stage while that record exists. */
  readonly unless?: Model.RecordRef | undefined
}

interface Optionality<Optional> {
  /** Only a run that names it in `include` has this stage. In any other, its successors get no output from it. */
  readonly optional?: Optional
}

type OutputOf<Name extends string, Output, Optional> = {
  readonly [K in Name]: Output | (Optional extends true ? undefined : never)
}

/** For `stage`. */
export interface StageOptions<Input, Results, After, Output, Encoded, R> extends CommonOptions<After, Output, Encoded> {
  readonly run: (attempt: Attempt<Input, Results>) => Effect.Effect<NoInfer<Output>, Outcome, R>
}

/** For `fanOut`. */
export interface FanOutOptions<Input, Results, After, Item, EncodedItem, Output, Encoded, R1, R2>
  extends CommonOptions<After, Output, Encoded> {
  readonly item: Schema.Schema<Item, EncodedItem>
  /** Items after the first rank one priority below their run, so that a long list keeps no other run waiting. */
  readonly yields?: boolean | undefined
  /** Lists the items, up to 100,000. Each becomes a job with its own attempts. */
  readonly items: (attempt: Attempt<Input, Results>) => Effect.Effect<ReadonlyArray<NoInfer<Item>>, Outcome, R1>
  readonly run: (attempt: ItemAttempt<Input, Item>) => Effect.Effect<NoInfer<Output>, Outcome, R2>
}

type Untyped = Attempt<unknown, Readonly<Record<string, unknown>>>

/** A stage with its input and output types erased, as a worker holds it. */
export interface Handler<R> {
  readonly kind: string
  readonly stage: Plan.Stage
  readonly unless: Model.RecordRef | undefined
  readonly input: Schema.Schema<unknown>
  readonly output: Schema.Schema<unknown> | undefined
  readonly parents: ReadonlyArray<Handler<unknown>>
  readonly fanOut:
    | {
        readonly item: Schema.Schema<unknown>
        readonly items: (attempt: Untyped) => Effect.Effect<ReadonlyArray<unknown>, Outcome, R>
      }
    | undefined
  readonly run: (attempt: Untyped | ItemAttempt<unknown, unknown>) => Effect.Effect<unknown, Outcome, R>
}

/** What a worker needs of a workflow or a job. */
export interface Runnable<R> {
  readonly plan: Plan.Plan
  readonly handlers: ReadonlyArray<Handler<R>>
  readonly concurrency: Readonly<Record<string, number>>
}

/** What a submitter needs. */
export interface Startable<Input> {
  readonly plan: Plan.Plan
  readonly input: Schema.Schema<Input, unknown>
  /** Options for a start that does not give its own. */
  readonly defaults?: ((input: Input) => Either.Either<StartOptions, InvalidInput>) | undefined
}

/** What someone who awaits a result needs. */
export interface Awaitable<Result> extends Pick<Runnable<unknown>, "plan" | "handlers"> {
  /** Takes each stage's decoded output. */
  readonly resultOf: (outputs: Readonly<Record<string, unknown>>) => Result
}

/** Each method returns the workflow with one more stage, and throws if that stage is not well defined. */
export interface Workflow<Input, Outputs, R> extends Runnable<R>, Startable<Input>, Awaitable<Outputs> {
  readonly handlers: ReadonlyArray<Handler<R>>
  readonly stage: <
    const Name extends string,
    After extends keyof Outputs & string = never,
    Output = void,
    Encoded = Output,
    R2 = never,
    Optional extends boolean = false
  >(
    name: Name,
    options: StageOptions<Input, Pick<Outputs, After>, After, Output, Encoded, R2> & Optionality<Optional>
  ) => Workflow<Input, Outputs & OutputOf<Name, Output, Optional>, R | R2>
  /** A stage that runs once for each item. Its successors get all the outputs, in the items' order. */
  readonly fanOut: <
    const Name extends string,
    Item,
    EncodedItem,
    After extends keyof Outputs & string = never,
    Output = void,
    Encoded = Output,
    R1 = never,
    R2 = never,
    Optional extends boolean = false
  >(
    name: Name,
    options: FanOutOptions<Input, Pick<Outputs, After>, After, Item, EncodedItem, Output, Encoded, R1, R2> &
      Optionality<Optional>
  ) => Workflow<Input, Outputs & OutputOf<Name, ReadonlyArray<Output>, Optional>, R | R1 | R2>
}

/** What `onFailure` is told. */
export type Failure<Input> = Omit<Model.Failure, "input"> & { readonly input: Input }

/** What `onDeadLetter` is told. */
export type DeadLetter<Input> = Omit<Model.DeadLetter, "input"> & { readonly input: Input }

/** A handler that runs as a job of its own. */
export interface Hook<Occasion, R> extends Placement {
  readonly run: (occasion: Occasion) => Effect.Effect<unknown, Outcome, R>
}

/** For `make`. */
export interface Options<Input, Encoded, R1, R2, R3> {
  /** Must encode to JSON of at most 256 KiB. */
  readonly input: Schema.Schema<Input, Encoded>
  /** Raise it to drop a stage, an edge or a hook from an installation's plan. Default 1. */
  readonly version?: number | undefined
  /** Jobs at a time, by queue, for workers that are not told otherwise. Default 10. */
  readonly concurrency?: Readonly<Record<string, number>> | undefined
  /** How long a run is kept after it has ended. A failed one stays until it is retried or cancelled. Default 7 days. */
  readonly retain?: Duration.DurationInput | "forever" | undefined
  /** Started in the commit that rejects, fails or cancels a run of this workflow. */
  readonly onStop?: (Runnable<R1> & Startable<Model.Stopped>) | undefined
  /** Runs as a job of its own for each failed attempt, committed with it, even if that attempt's worker has died. */
  readonly onFailure?: Hook<Failure<Input>, R2> | undefined
  /** Runs as a job of its own each time that a run fails, committed with that failure. */
  readonly onDeadLetter?: Hook<DeadLetter<Input>, R3> | undefined
  /** Whether the ends of its runs are among the engine's `events`. Default true. */
  readonly events?: boolean | undefined
}

/** Someone who awaits a result must get to read it. */
const MIN_RETAIN_MS = 60_000

const retainMsOf = (retain: Duration.DurationInput | "forever"): number | undefined => {
  const ms = retain === "forever" ? Number.POSITIVE_INFINITY : millisOf(retain)
  if (!(ms >= MIN_RETAIN_MS)) throw new Error('The option retain is a duration of at least a minute, or "forever"')
  return ms > RetryPolicy.MAX_DELAY_MS ? undefined : ms
}

/** @internal Where definitions differ about a queue the lowest holds, so that none runs more at a time than it says. */
export const agreedConcurrency = (
  stated: ReadonlyArray<Readonly<Record<string, number | undefined>> | undefined>
): Record<string, number> => {
  const lowest = new Map<string, number>()
  for (const [queue, limit] of stated.flatMap((each) => Object.entries(each ?? {}))) {
    if (limit !== undefined) lowest.set(queue, Math.min(limit, lowest.get(queue) ?? limit))
  }
  return Object.fromEntries(lowest)
}

/** The builder's types have already tied each schema to its handler. */
const erase = <A, I>(schema: Schema.Schema<A, I>): Schema.Schema<unknown> => schema as unknown as Schema.Schema<unknown>

interface Frame<R> {
  readonly plan: Omit<Plan.Plan, "id" | "stages">
  readonly input: Schema.Schema<unknown>
  readonly hooks: ReadonlyArray<Handler<R>>
  readonly concurrency: Readonly<Record<string, number>>
}

const handlerOf = <R, Output, Encoded>(
  { input, plan: { workflow } }: Frame<R>,
  earlier: ReadonlyArray<Handler<R>>,
  name: string,
  options: CommonOptions<string, Output, Encoded> & Optionality<boolean> & Pick<Plan.Stage, "yields">
): Omit<Handler<R>, "run" | "fanOut"> => {
  const { after = [], optional, output, queue = "default", retry, unless, yields } = options
  const find = (wanted: string): Handler<R> | undefined => earlier.find(({ stage }) => stage.name === wanted)
  if (find(name)) throw new Error(`Workflow ${workflow} already has a stage ${name}`)
  const parents = after.map((parent) => {
    const found = find(parent)
    if (found) return found
    throw new Error(`Stage ${name} waits for ${parent}, which workflow ${workflow} does not define before it`)
  })
  return {
    kind: Plan.kindOf(workflow, checkName("stage", name)),
    stage: {
      name,
      queue: checkName("queue", queue),
      after,
      retry: RetryPolicy.make(retry),
      optional: optional || undefined,
      yields
    },
    unless,
    input,
    output: output && erase(output),
    parents
  }
}

const build = <Input, Outputs, R>(frame: Frame<R>, stages: ReadonlyArray<Handler<R>>): Workflow<Input, Outputs, R> => {
  const untyped = <A>(handler: unknown): ((attempt: unknown) => Effect.Effect<A, Outcome, R>) =>
    handler as (attempt: unknown) => Effect.Effect<A, Outcome, R>
  return {
    plan: Plan.make({ ...frame.plan, stages: stages.map(({ stage }) => stage) }),
    input: frame.input as Schema.Schema<Input, unknown>,
    handlers: [...stages, ...frame.hooks],
    concurrency: frame.concurrency,
    resultOf: (outputs) => outputs as Outputs,
    stage: (name, options) =>
      build(frame, [
        ...stages,
        { ...handlerOf(frame, stages, name, options), fanOut: undefined, run: untyped(options.run) }
      ]),
    fanOut: (name, options) => {
      const fanOut: Handler<R>["fanOut"] = { item: erase(options.item), items: untyped(options.items) }
      return build(frame, [
        ...stages,
        { ...handlerOf(frame, stages, name, options), fanOut, run: untyped(options.run) }
      ])
    }
  }
}

const empty = <Input, Encoded, R1 = never, R2 = never, R3 = never>(
  name: string,
  options: Options<Input, Encoded, R1, R2, R3>
): Workflow<Input, Record<never, never>, R1 | R2 | R3> => {
  const { events = true, input, onStop, retain = "7 days", version = 1 } = options
  if (onStop && Plan.hooksOf(onStop.plan).length > 0)
    throw new Error(`The onStop workflow of ${name} cannot have hooks`)
  const hookOf = <A, I, R>(suffix: string, occasion: Schema.Schema<A, I>, hook: Hook<A, R>): Runnable<R> =>
    empty(`${name}-${suffix}`, { input: occasion, retain }).stage("run", {
      ...hook,
      run: (attempt) => hook.run(attempt.input)
    })
  const onFailure =
    options.onFailure && hookOf("failure", Schema.Struct({ ...Model.Failure.fields, input }), options.onFailure)
  const onDeadLetter =
    options.onDeadLetter &&
    hookOf("dead-letter", Schema.Struct({ ...Model.DeadLetter.fields, input }), options.onDeadLetter)
  const plan = { workflow: name, version, retainMs: retainMsOf(retain), events: events || undefined }
  const frame: Frame<R1 | R2 | R3> = {
    plan: { ...plan, onStop: onStop?.plan, onFailure: onFailure?.plan, onDeadLetter: onDeadLetter?.plan },
    input: erase(input),
    hooks: [...(onStop?.handlers ?? []), ...(onFailure?.handlers ?? []), ...(onDeadLetter?.handlers ?? [])],
    concurrency: agreedConcurrency([onStop?.concurrency, options.concurrency])
  }
  return build(frame, [])
}

/** A workflow with no stages yet. */
export const make: typeof empty = (name, options) => empty(checkName("workflow", name), options)
