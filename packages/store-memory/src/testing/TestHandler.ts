/** Calls one handler directly, with no store and no worker. What goes in and comes out is checked by its schemas. */
import { Job, type Outcome, type Workflow } from "docflow"
import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"

/** By default the first attempt of a run `test` with no tenant, whose notes and progress are dropped. */
export type Options = Partial<Omit<Workflow.Context<never>, "input">>

const checked = (schema: Schema.Schema<unknown> | undefined, value: unknown): unknown =>
  schema && Schema.validateSync(schema)(value)

const call = Effect.fnUntraced(function* <R>(
  { handlers, plan }: Workflow.Runnable<R>,
  name: string,
  { input, results = {}, ...options }: Options & { readonly input: unknown; readonly results?: object | undefined }
): Effect.fn.Return<unknown, Outcome, R> {
  const handler = handlers.find(({ stage }) => stage.name === name && plan.stages.includes(stage))
  if (handler === undefined) return yield* Effect.dieMessage(`Workflow ${plan.workflow} has no stage ${name}`)
  const { fanOut, output, parents } = handler
  const lacking = parents.find(({ output, stage }) => output && !stage.optional && !(stage.name in results))
  if (lacking) return yield* Effect.dieMessage(`Stage ${name} needs the result of ${lacking.stage.name}`)

  const quiet = (): Effect.Effect<void> => Effect.void
  const usual = { run: "test", tenant: undefined, attempt: 1, note: quiet, progress: quiet }
  const context = { ...usual, ...options, input: checked(handler.input, input) }
  const attempt = { ...context, results: { ...results } }
  if (fanOut === undefined) return checked(output, yield* handler.run(attempt))
  return yield* Effect.forEach(yield* fanOut.items(attempt), (item, index) =>
    Effect.map(handler.run({ ...context, item: checked(fanOut.item, item), index }), (value) => checked(output, value))
  )
})

/** Gives the job's output, or fails with its Outcome. */
export const job = <Args, Output, R>(
  definition: Job.Job<Args, Output, R>,
  args: NoInfer<Args>,
  options: Options = {}
): Effect.Effect<Output, Outcome, R> =>
  call(definition, Job.STAGE, { ...options, input: args }) as Effect.Effect<Output, Outcome, R>

/** `results` are those of the stages that it comes after. A fan-out lists its items, then runs them in order. */
export const stage = <Input, Outputs, R, Name extends keyof Outputs & string>(
  workflow: Workflow.Workflow<Input, Outputs, R>,
  name: Name,
  given: Options & { readonly input: NoInfer<Input>; readonly results?: Partial<NoInfer<Outputs>> | undefined }
): Effect.Effect<Outputs[Name], Outcome, R> => call(workflow, name, given) as Effect.Effect<Outputs[Name], Outcome, R>
