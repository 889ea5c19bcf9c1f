/** Defines a workflow: a graph of typed stages, which compiles to a plan and the handlers that a worker needs. */
import type * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import type { Notes, RecordRef, Stopped } from "./Model.js"
import type { Outcome } from "./Outcome.js"
import * as Plan from "./Plan.js"
import * as RetryPolicy from "./RetryPolicy.js"

/** What a stage's handler is given. */
export interface Attempt<Input, Results> {
  readonly input: Input
  /** The outputs of the stages named in `after`. */
  readonly results: Results
  /** The same for every attempt of every stage of a run, and unique everywhere. */
  readonly run: string
  readonly tenant: string | undefined
  /** From 1. */
  readonly attempt: number
  /** Adds facts to this attempt's record, however it ends. */
  readonly note: (notes: Notes) => Effect.Effect<void>
}

export interface StageOptions<Input, Results, After, Output, Encoded, R> {
  /** Stages that must succeed first. Only earlier ones can be named, so there can be no cycle. */
  readonly after?: ReadonlyArray<After>
  /** Default `default`. */
  readonly queue?: string
  readonly retry?: RetryPolicy.Options
  /** Must encode to JSON of at most 256 KiB. Without it, the stage has no output. */
  readonly output?: Schema.Schema<Output, Encoded>
  /** Workers with this definition do not claim the stage while that record exists. */
  readonly unless?: RecordRef | undefined
  readonly run: (attempt: Attempt<Input, Results>) => Effect.Effect<NoInfer<Output>, Outcome, R>
}

/** A stage with its input and output types erased, as a worker holds it. */
export interface Handler<R> {
  readonly kind: string
  readonly stage: Plan.Stage
  readonly unless: RecordRef | undefined
  readonly input: Schema.Schema<unknown>
  readonly output: Schema.Schema<unknown> | undefined
  readonly parents: ReadonlyArray<Handler<unknown>>
  readonly run: (attempt: Attempt<unknown, Readonly<Record<string, unknown>>>) => Effect.Effect<unknown, Outcome, R>
}

/** What a worker needs of a workflow. */
export interface Runnable<R> {
  readonly plan: Plan.Plan
  readonly handlers: ReadonlyArray<Handler<R>>
  readonly concurrency: Readonly<Record<string, number>>
}

/** What a submitter needs of a workflow. */
export interface Startable<Input> {
  readonly plan: Plan.Plan
  readonly input: Schema.Schema<Input, unknown>
}

export interface Workflow<Input, Outputs, R> extends Runnable<R>, Startable<Input> {
  /** Returns the workflow with one more stage. Throws if the stage is not well defined. */
  readonly stage: <
    const Name extends string,
    After extends keyof Outputs & string = never,
    Output = void,
    Encoded = Output,
    R2 = never
  >(
    name: Name,
    options: StageOptions<Input, Pick<Outputs, After>, After, Output, Encoded, R2>
  ) => Workflow<Input, Outputs & { readonly [K in Name]: Output }, R | R2>
}

export interface Options<Input, Encoded, R> {
  /** Must encode to JSON of at most 256 KiB. */
  readonly input: Schema.Schema<Input, Encoded>
  /** Raise it to drop a stage or an edge from an installation's plan. Default 1. */
  readonly version?: number
  /** Jobs at a time, by queue, for workers that are not told otherwise. Default 10. */
  readonly concurrency?: Readonly<Record<string, number>>
  /** Started in the commit that rejects, fails or cancels a run of this workflow. */
  readonly onStop?: Runnable<R> & Startable<Stopped>
}

const NAME = /^[A-Za-z][\w.-]{0,63}$/

const checkName = (what: string, name: string): string => {
  if (NAME.test(name)) return name
  throw new Error(`A ${what} name is a letter, then up to 63 letters, digits, "_", "." or "-": ${JSON.stringify(name)}`)
}

/** The builder's types have already tied each schema to its handler. */
const erase = <A, I>(schema: Schema.Schema<A, I>): Schema.Schema<unknown> => Schema.make(schema.ast)

const build = <Input, Encoded, Outputs, R>(
  workflow: string,
  options: Options<Input, Encoded, R>,
  handlers: ReadonlyArray<Handler<R>>
): Workflow<Input, Outputs, R> => ({
  plan: Plan.make({
    workflow,
    version: options.version ?? 1,
    stages: handlers.map(({ stage }) => stage),
    onStop: options.onStop?.plan
  }),
  input: Schema.make(options.input.ast),
  handlers: [...handlers, ...(options.onStop?.handlers ?? [])],
  concurrency: { ...options.onStop?.concurrency, ...options.concurrency },
  stage: (name, { after = [], output, queue = "default", retry, run, unless }) => {
    const find = (wanted: string): Handler<R> | undefined => handlers.find(({ stage }) => stage.name === wanted)
    if (find(name)) throw new Error(`Workflow ${workflow} already has a stage ${name}`)
    const parents = after.map((parent) => {
      const found = find(parent)
      if (found) return found
      throw new Error(`Stage ${name} waits for ${parent}, which workflow ${workflow} does not define before it`)
    })
    const handler: Handler<R> = {
      kind: Plan.kindOf(workflow, checkName("stage", name)),
      stage: { name, queue: checkName("queue", queue), after, retry: RetryPolicy.make(retry) },
      unless,
      input: erase(options.input),
      output: output && erase(output),
      parents,
      run: run as unknown as Handler<R>["run"]
    }
    return build(workflow, options, [...handlers, handler])
  }
})

/** A workflow with no stages yet. */
export const make = <Input, Encoded, R = never>(
  name: string,
  options: Options<Input, Encoded, R>
): Workflow<Input, Record<never, never>, R> => {
  if (options.onStop?.plan.onStop) throw new Error(`The onStop workflow of ${name} cannot have one of its own`)
  return build(checkName("workflow", name), options, [])
}
