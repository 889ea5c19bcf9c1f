/** Defines a job: a workflow of one stage, started, steered and awaited through the `Engine` like any other. */
import type * as Duration from "effect/Duration"
import type * as Effect from "effect/Effect"
import * as Either from "effect/Either"
import * as Schema from "effect/Schema"
import * as SchemaAST from "effect/SchemaAST"
import { InvalidInput } from "./Errors.js"
import type { Outcome } from "./Outcome.js"
import type { StartOptions, Unique } from "./Start.js"
import * as Workflow from "./Workflow.js"

/** @internal The name of a job's one stage. */
export const STAGE = "run"

/** For `make`. */
export interface Options<Args, EncodedArgs, Output, Encoded, R1, R2, R3>
  extends Workflow.Placement,
    Pick<StartOptions, "priority" | "tags"> {
  /** Must encode to JSON of at most 256 KiB. */
  readonly args: Schema.Schema<Args, EncodedArgs>
  /** Without it, the job has no result. */
  readonly output?: Schema.Schema<Output, Encoded> | undefined
  /** Jobs whose arguments agree in the fields `by` share a unique key. With no fields, every job shares one key. */
  readonly unique?: (Omit<Unique, "key"> & { readonly by: ReadonlyArray<keyof EncodedArgs & string> }) | undefined
  /** Jobs of its queue at a time, for workers that are not told otherwise. Default 10. */
  readonly concurrency?: number | undefined
  /** How long it is kept after it has ended. A failed one stays until it is retried or cancelled. Default 7 days. */
  readonly retain?: Duration.DurationInput | "forever" | undefined
  /** Raise it to drop a hook from an installation's plan. Default 1. */
  readonly version?: number | undefined
  readonly run: (args: Args, context: Workflow.Context<Args>) => Effect.Effect<NoInfer<Output>, Outcome, R1>
  /** Runs as a job of its own for each failed attempt, committed with it, even if that attempt's worker has died. */
  readonly onFailure?: ((failure: Workflow.Failure<Args>) => Effect.Effect<unknown, Outcome, R2>) | undefined
  /** Runs as a job of its own each time that the job becomes a dead letter, committed with that. */
  readonly onDeadLetter?: ((letter: Workflow.DeadLetter<Args>) => Effect.Effect<unknown, Outcome, R3>) | undefined
}

/** What `Engine.start` and a worker take. `R` is what its handlers need. */
export interface Job<Args, Output, R>
  extends Workflow.Runnable<R>,
    Workflow.Startable<Args>,
    Workflow.Awaitable<Output> {
  readonly handlers: ReadonlyArray<Workflow.Handler<R>>
}

/** Objects' keys are sorted, so that equal values give equal text. */
const canonical = (value: unknown): string =>
  JSON.stringify(value, (_, inner: unknown) =>
    typeof inner === "object" && inner !== null && !Array.isArray(inner)
      ? Object.fromEntries(Object.entries(inner).sort(([a], [b]) => (a < b ? -1 : 1)))
      : inner
  )

/** A misspelt field would give every start the same key, and so drop all but the first. */
const keyMaker = <Args, EncodedArgs>(
  name: string,
  args: Schema.Schema<Args, EncodedArgs>,
  by: ReadonlyArray<keyof EncodedArgs & string>
): ((value: Args) => Either.Either<string, InvalidInput>) => {
  const encode = Schema.encodeSync(args)
  const declared = SchemaAST.getPropertySignatures(SchemaAST.encodedAST(args.ast)).map((property) => property.name)
  return (value) => {
    const encoded = encode(value)
    const missing = by.find((field) => !declared.includes(field) && encoded?.[field] === undefined)
    if (missing === undefined) return Either.right(canonical(by.map((field) => encoded[field])))
    const message = `The job ${name} is unique by ${JSON.stringify(missing)}, which its arguments lack. Correct the name, or give it as null.`
    return Either.left(new InvalidInput({ message }))
  }
}

/** Throws if the job is not well defined. */
export const make = <Args, EncodedArgs, Output = void, Encoded = Output, R1 = never, R2 = never, R3 = never>(
  name: string,
  options: Options<Args, EncodedArgs, Output, Encoded, R1, R2, R3>
): Job<Args, Output, R1 | R2 | R3> => {
  const {
    args,
    concurrency,
    onDeadLetter,
    onFailure,
    output,
    priority,
    queue = "default",
    retain,
    retry,
    run,
    tags,
    unique
  } = options
  const {
    fanOut: _fanOut,
    stage: _stage,
    ...workflow
  } = Workflow.make(name, {
    input: args,
    retain,
    version: options.version,
    concurrency: concurrency === undefined ? undefined : { [queue]: concurrency },
    onFailure: onFailure && { queue, run: onFailure },
    onDeadLetter: onDeadLetter && { queue, run: onDeadLetter },
    events: false
  }).stage(STAGE, { queue, retry, output, run: (attempt) => run(attempt.input, attempt) })

  const keyOf = unique && keyMaker(name, args, unique.by)
  return {
    ...workflow,
    defaults: (value) =>
      keyOf
        ? Either.map(keyOf(value), (key) => ({ priority, tags, unique: { ...unique, key } }))
        : Either.right({ priority, tags }),
    resultOf: (outputs) => workflow.resultOf(outputs)[STAGE]
  }
}
