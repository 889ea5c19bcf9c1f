/** The calls on runs of jobs and workflows, as promises. */
import type { Engine, Jobs as Operator, Reader } from "docflow"
import * as Effect from "effect/Effect"
import type { Definition } from "../definitions.js"
import { type Abortable, iterableOf, type Promised, promised, type Run } from "./bridge.js"
import * as Names from "./names.js"
import { checked } from "./strict.js"
import { check } from "./validation.js"

const PLAIN = ["list", "show", "history", "cancel", "retry"] as const
type Plain = { readonly [K in (typeof PLAIN)[number]]: Promised<Operator.Client[K]> }

export interface Jobs extends Plain {
  readonly start: <Given>(
    job: Definition<Given, unknown>,
    input: NoInfer<Given>,
    options?: Engine.StartOptions
  ) => Promise<Engine.Started>
  /** Like `start`, with one answer for each, in order. All are checked before any is started. */
  readonly startMany: <Given>(
    job: Definition<Given, unknown>,
    starts: Iterable<Engine.StartOptions & { readonly input: NoInfer<Given> }>
  ) => Promise<ReadonlyArray<Engine.Started>>
  /** Waits for a job's output, or a workflow's by stage. Rejects with `NotCompleted` if the run stops. */
  readonly result: <Given, Result>(job: Definition<Given, Result>, id: string, options?: Abortable) => Promise<Result>
}

export const makeJobs = (run: Run, engine: Engine.Client, operator: Operator.Client): Jobs => ({
  ...promised(run, operator, PLAIN),
  start: ({ validator, workflow }, input, options) =>
    run(() =>
      Effect.zipRight(
        check(validator, `The input of ${workflow.plan.workflow}`, input),
        engine.start(workflow, input, checked(Names.start, options))
      )
    ),
  startMany: ({ validator, workflow }, given) =>
    run(() => {
      const starts = Array.from(given, (start) => checked(Names.oneOfMany, start))
      const checks = Effect.forEach(validator ? starts : [], ({ input }, index) =>
        check(validator, `At index ${index}: The input of ${workflow.plan.workflow}`, input)
      )
      return Effect.zipRight(checks, engine.startMany(workflow, starts))
    }),
  result: ({ workflow }, id, options) => run(() => engine.result(workflow, id), options)
})

export interface JobEvents {
  /** Every end of a workflow's run, after a position. With `follow`, it ends only by `signal`, `break` or `close`. */
  readonly events: (options?: Engine.EventOptions & Abortable) => AsyncIterable<Reader.OutboxEvent>
  /** The position to read after, for only what is yet to come. */
  readonly lastEvent: () => Promise<number>
}

export const makeJobEvents = (run: Run, engine: Engine.Service): JobEvents => ({
  events: ({ signal, ...options } = {}) => iterableOf(run, engine.events(options), { signal }),
  lastEvent: () => run(() => engine.lastEvent)
})
