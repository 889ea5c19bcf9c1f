/** What an application adds to the commands. */
import type { Cron, Docflow, Worker, Workflow } from "docflow"
import type { NodeDocflow } from "docflow/node"
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import type * as Layer from "effect/Layer"
import type * as Schema from "effect/Schema"

/** A job or a workflow. */
export type Definition = Workflow.Runnable<unknown> & { readonly input: Schema.Schema.All }

interface Parts<W, R> {
  /** The program's name in its help, errors and remedies. By default, its script's file name. */
  readonly name?: string | undefined
  /** Jobs and workflows, which `work` serves and `jobs start` starts. */
  readonly workflows?: ReadonlyArray<W> | undefined
  /** Schedules, whose runs `work` starts. */
  readonly cron?: ReadonlyArray<Cron.Schedule> | undefined
  /** Takes the place of the stock Converter or Notifier, and may use them. Built by every command for documents. */
  readonly ports?: Layer.Layer<never, unknown, Docflow.Ports> | undefined
  /** A setting that is given as a flag or a variable overrides its option. */
  readonly options?: Docflow.Options<R> | undefined
}

interface Provision<Services> {
  /** What handlers and custom stages need besides docflow's own services, which it may use. Built only for a worker. */
  readonly layer: Layer.Layer<Services, unknown, NodeDocflow.Services>
}

type Provided<Services> = [Services] extends [never] ? Partial<Provision<never>> : Provision<Services>

/** What an application adds to the commands. It needs a `layer` if its handlers need services of its own. */
export type Application<W extends Definition = never, R = never> = Parts<W, R> &
  NoInfer<Provided<Exclude<Worker.Needs<W> | R, NodeDocflow.Services>>>

/** `Application` has already tied each handler to a layer that meets its needs. */
export type Erased = Parts<Workflow.Runnable<never> & Workflow.Startable<unknown>, never> & Partial<Provision<never>>

export class Current extends Context.Reference<Current>()("docflow/cli/Application", {
  defaultValue: (): Erased => ({})
}) {}

export const programName: Effect.Effect<string> = Effect.map(Current, ({ name = "docflow" }) => name)
