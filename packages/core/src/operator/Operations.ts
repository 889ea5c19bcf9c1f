/** The operator's calls that need only the database, and none of the jobs' code. `Docflow` has all of them too. */
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import { Engine, type InvalidInput, type NotFound, Reader, type Store, Telemetry } from "../engine/index.js"
import * as Audit from "./Audit.js"
import * as DeadLetters from "./DeadLetters.js"
import * as Diagnosis from "./Diagnosis.js"
import type { Scope } from "./internal/scope.js"
import * as Jobs from "./Jobs.js"
import * as Overview from "./Overview.js"
import * as Queues from "./Queues.js"
import * as Schedules from "./Schedules.js"
import * as Tokens from "./Tokens.js"

/** For `make` and `layer`. */
export interface Options {
  /** Queues to list, and so to let be steered, before any worker or job has used them. */
  readonly knownQueues?: ReadonlyArray<string> | undefined
}

/** The calls that can be kept within one tenant. */
export interface Client {
  readonly jobs: Jobs.Client
  /** Of documents, jobs and workflows. */
  readonly deadLetters: DeadLetters.Client
  /** Takes a document's id or key, a job's id, or the number of a stage's job that has not ended. */
  readonly why: (id: string) => Effect.Effect<Diagnosis.Explanation, NotFound | InvalidInput | Store.StoreError>
  /** Why documents have failed, been rejected or are being retried. */
  readonly summary: (
    filter?: Diagnosis.SummaryFilter
  ) => Effect.Effect<Diagnosis.Summary, InvalidInput | Store.StoreError>
}

/** Every call, for the whole installation. */
export interface Service extends Client {
  /** Finds no other tenant's runs. With no valid tenant, every call fails. */
  readonly forTenant: (tenant: string) => Client
  readonly jobs: Jobs.Service
  readonly queues: Queues.Service
  readonly cron: Schedules.Service
  readonly tokens: Tokens.Service
  /** Those whose leases have not run out. */
  readonly workers: Effect.Effect<ReadonlyArray<Diagnosis.Worker>, Store.StoreError>
  /** The audit log of actions that belong to no single run. */
  readonly actions: (filter?: Audit.Filter) => Effect.Effect<Audit.Page, InvalidInput | Store.StoreError>
  readonly overview: (options?: Overview.Options) => Effect.Effect<Overview.Overview, InvalidInput | Store.StoreError>
  /** This process's metrics and the database's gauges, in Prometheus's text format. */
  readonly metrics: Effect.Effect<string>
}

/** The service's tag. */
export class Operations extends Context.Tag("docflow/Operations")<Operations, Service>() {}

/** @internal */
export const makeClient = (scope: Scope): Client => ({
  ...Diagnosis.make(scope),
  jobs: Jobs.makeClient(scope),
  deadLetters: DeadLetters.make(scope)
})

/** Reads and writes nothing until a call is made. */
export const make = ({ knownQueues }: Options = {}): Effect.Effect<Service, never, Engine.Engine | Reader.Reader> =>
  Effect.map(Effect.all({ engine: Engine.Engine, reader: Reader.Reader }), (scope) => {
    const { reader } = scope
    const queues = Queues.make(scope, knownQueues)
    return {
      ...makeClient(scope),
      // A missing tenant must fail, and never mean "every tenant".
      forTenant: (tenant) => makeClient({ ...scope, tenant: tenant ?? "" }),
      jobs: Jobs.make(scope),
      queues,
      cron: Schedules.make(scope),
      tokens: Tokens.make(scope),
      workers: Diagnosis.workers(reader),
      actions: (filter) => Audit.list(reader, filter),
      overview: (options) => Overview.read(reader, queues, options),
      metrics: Effect.provideService(Telemetry.prometheus, Reader.Reader, reader)
    }
  })

/** For a program that has jobs and no documents. */
export const layer = (options?: Options): Layer.Layer<Operations, never, Engine.Engine | Reader.Reader> =>
  Layer.effect(Operations, make(options))
