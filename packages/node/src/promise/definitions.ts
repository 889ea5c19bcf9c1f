/** Jobs, workflows and schedules whose handlers are async functions. Their arguments and outputs are JSON. */
import { Cron, Workflow as Flow, Job, type Model, type Outcome } from "docflow"
import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import { fromAsync } from "./internal/bridge.js"
import { retryPolicy as retry } from "./internal/names.js"
import { checked, only } from "./internal/strict.js"
import { parse, type Validator } from "./internal/validation.js"

export interface Reporting {
  /** Aborted at a cancel, a deadline or a shutdown. The attempt ends only when the handler's promise has settled. */
  readonly signal: AbortSignal
  /** Adds facts to this attempt's record, however it ends. */
  readonly note: (notes: Model.Notes) => void
  /** Costs nothing to call: the last report goes out with the worker's next heartbeat. */
  readonly progress: (progress: Model.Progress) => void
}

/** What every handler is given. */
export interface Context<Input> extends Omit<Flow.Context<Input>, keyof Reporting>, Reporting {}

/** A job or workflow that is started with `Given` and ends with `Result`. */
export interface Definition<Given, Result> {
  /** The same for Effect code, such as an application's own CLI. */
  readonly workflow: Flow.Runnable<never> & Flow.Startable<Given> & Flow.Awaitable<Result>
  readonly validator: Validator<unknown, unknown> | undefined
}

type Handler<Attempt, Output> = (attempt: Attempt) => Output | PromiseLike<Output>
type Staged<Input, Results> = Context<Input> & { readonly results: Results }
type Hook<Occasion, Input> = Handler<
  Omit<Occasion, "input"> & { readonly input: Input; readonly signal: AbortSignal },
  unknown
>

export const reporting = (
  { note, progress }: Pick<Flow.Context<unknown>, "note" | "progress">,
  signal: AbortSignal
): Reporting => ({
  signal,
  note: (notes) => Effect.runSync(note(notes)),
  progress: (report) => Effect.runSync(progress(report))
})

/** Any JSON, taken to be what the types say. */
export const json = <A>(): Schema.Schema<A> => Schema.make(Schema.Unknown.ast)

const adapt =
  <Input, Attempt extends Flow.Context<unknown>, Output>(
    validator: Validator<unknown, Input> | undefined,
    handler: Handler<Omit<Attempt, keyof Context<Input>> & Context<Input>, Output>
  ) =>
  (attempt: Attempt): Effect.Effect<Output, Outcome> =>
    fromAsync(async (signal) =>
      handler({ ...attempt, ...reporting(attempt, signal), input: await parse(validator, attempt.input) })
    )

const adaptHook =
  <Occasion extends { readonly input: unknown }, Input>(
    validator: Validator<unknown, Input> | undefined,
    hook: Hook<Occasion, Input>
  ) =>
  (occasion: Occasion): Effect.Effect<unknown, Outcome> =>
    fromAsync(async (signal) => hook({ ...occasion, signal, input: await parse(validator, occasion.input) }))

export interface JobOptions<Args, Output, Given>
  extends Omit<
    Job.Options<Given, Given, Output, Output, never, never, never>,
    "args" | "output" | "run" | "onFailure" | "onDeadLetter"
  > {
  /** Checks the arguments at each start and before each attempt. The handler gets what it returns. */
  readonly args?: Validator<Given, Args> | undefined
  readonly run: (args: Args, context: Context<Args>) => Output | PromiseLike<Output>
  /** Runs as a job of its own for each failed attempt. */
  readonly onFailure?: Hook<Model.Failure, NoInfer<Args>> | undefined
  /** Runs as a job of its own each time that the job becomes a dead letter. */
  readonly onDeadLetter?: Hook<Model.DeadLetter, NoInfer<Args>> | undefined
}

type AnyJob = JobOptions<unknown, unknown, unknown>

const PLACED = ["run", "queue", "retry"] as const
const KEPT = ["version", "concurrency", "retain", "onFailure", "onDeadLetter"] as const
const JOB = only<AnyJob>()([...PLACED, "args", "unique", "priority", "tags", ...KEPT], {
  retry,
  unique: only<AnyJob["unique"]>()(["by", "states", "period"])
})

/** Throws if the job is not well defined. */
export const defineJob = <Args, Output = unknown, Given = Args>(
  name: string,
  given: JobOptions<Args, Output, Given>
): Definition<Given, Output> => {
  const { args: validator, onDeadLetter, onFailure, run, ...options } = checked(JOB, given)
  const handler = adapt<Args, Flow.Context<Given>, Output>(validator, (context) => run(context.input, context))
  const workflow = Job.make(name, {
    ...options,
    args: json<Given>(),
    output: json<Output>(),
    run: (_args, context) => handler(context),
    onFailure: onFailure && adaptHook<Model.Failure, Args>(validator, onFailure),
    onDeadLetter: onDeadLetter && adaptHook<Model.DeadLetter, Args>(validator, onDeadLetter)
  })
  return { workflow, validator }
}

interface Placement<After> extends Flow.Placement {
  /** Earlier stages that must succeed first. Their outputs are in `results`. */
  readonly after?: ReadonlyArray<After> | undefined
}

interface FanOutOptions<Input, Results, After, Item, Output> extends Placement<After> {
  /** Lists the items, up to 100,000. Each becomes a job with its own attempts. */
  readonly items: Handler<Staged<Input, Results>, ReadonlyArray<Item>>
  readonly run: Handler<Context<Input> & { readonly item: Item; readonly index: number }, Output>
}

/** Each method returns the workflow with one more stage, and throws if that stage is not well defined. */
export interface Workflow<Input, Given, Outputs> extends Definition<Given, Outputs> {
  readonly stage: <const Name extends string, Output, After extends keyof Outputs & string = never>(
    name: Name,
    options: Placement<After> & { readonly run: Handler<Staged<Input, Pick<Outputs, After>>, Output> }
  ) => Workflow<Input, Given, Outputs & { readonly [K in Name]: Output }>
  /** A stage that runs once for each item. Its successors get all the outputs, in the items' order. */
  readonly fanOut: <const Name extends string, Item, Output, After extends keyof Outputs & string = never>(
    name: Name,
    options: FanOutOptions<Input, Pick<Outputs, After>, After, Item, Output>
  ) => Workflow<Input, Given, Outputs & { readonly [K in Name]: ReadonlyArray<Output> }>
}

export interface WorkflowOptions<Input, Given>
  extends Pick<Flow.Options<Given, Given, never, never, never>, "version" | "concurrency" | "retain" | "events"> {
  /** Checks the input at each start and before each attempt. Handlers get what it returns. */
  readonly input?: Validator<Given, Input> | undefined
  /** Started in the commit that rejects, fails or cancels a run of this workflow. */
  readonly onStop?: Definition<Model.Stopped, unknown> | undefined
  /** Runs as a job of its own for each failed attempt. */
  readonly onFailure?: (Flow.Placement & { readonly run: Hook<Model.Failure, NoInfer<Input>> }) | undefined
  /** Runs as a job of its own each time that a run fails. */
  readonly onDeadLetter?: (Flow.Placement & { readonly run: Hook<Model.DeadLetter, NoInfer<Input>> }) | undefined
}

type AnyWorkflow = WorkflowOptions<unknown, unknown>

const STAGE = only<Placement<string> & { run: unknown }>()([...PLACED, "after"], { retry })
const FAN_OUT = only<FanOutOptions<unknown, unknown, string, unknown, unknown>>()(["items", ...PLACED, "after"], {
  retry
})
const HOOK = only<AnyWorkflow["onFailure"]>()(PLACED, { retry })
const WORKFLOW = only<AnyWorkflow>()(["input", "events", "onStop", ...KEPT], { onFailure: HOOK, onDeadLetter: HOOK })

const build = <Input, Given, Outputs>(
  workflow: Flow.Workflow<Given, Outputs, never>,
  validator: Validator<unknown, Input> | undefined
): Workflow<Input, Given, Outputs> => ({
  workflow,
  validator,
  stage: (name, options) =>
    build(
      workflow.stage(name, { ...checked(STAGE, options), output: json(), run: adapt(validator, options.run) }),
      validator
    ),
  fanOut: <Name extends string, Item, Output, After extends keyof Outputs & string>(
    name: Name,
    options: FanOutOptions<Input, Pick<Outputs, After>, After, Item, Output>
  ) =>
    build(
      workflow.fanOut<Name, Item, Item, After, Output>(name, {
        ...checked(FAN_OUT, options),
        item: json(),
        output: json(),
        items: adapt(validator, options.items),
        run: adapt(validator, options.run)
      }),
      validator
    )
})

/** A workflow with no stages yet. */
export const defineWorkflow = <Input, Given = Input>(
  name: string,
  given: WorkflowOptions<Input, Given> = {}
): Workflow<Input, Given, Record<never, never>> => {
  const { input: validator, onDeadLetter, onFailure, onStop, ...options } = checked(WORKFLOW, given)
  return build(
    Flow.make<Given, Given>(name, {
      ...options,
      input: json<Given>(),
      onStop: onStop?.workflow,
      onFailure: onFailure && { ...onFailure, run: adaptHook<Model.Failure, Input>(validator, onFailure.run) },
      onDeadLetter: onDeadLetter && {
        ...onDeadLetter,
        run: adaptHook<Model.DeadLetter, Input>(validator, onDeadLetter.run)
      }
    }),
    validator
  )
}

const SCHEDULE = only<Cron.Options<unknown>>()(["expression", "args", "name", "timeZone", "tenant"])

/** Give it to a worker as `cron`. Throws if the schedule is not well defined. */
export const defineSchedule = <Given>(
  job: Definition<Given, unknown>,
  options: Cron.Options<NoInfer<Given>>
): Cron.Schedule => Cron.make(job.workflow, checked(SCHEDULE, options))
