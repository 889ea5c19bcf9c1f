/** Opens an installation, and puts the promise client together. */
import {
  type Diagnosis,
  Docflow,
  Engine,
  type Health,
  type Queues,
  type Retention,
  type Schedules,
  type Tokens,
  type Workflow
} from "docflow"
import { type PgStore, PgTransaction } from "docflow/store-pg"
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Layer from "effect/Layer"
import * as Redacted from "effect/Redacted"
import type * as Runtime from "effect/Runtime"
import * as Scope from "effect/Scope"
import * as NodeDocflow from "../NodeDocflow.js"
import * as NodeTelemetry from "../NodeTelemetry.js"
import { makeRunner, type Promised, promised, type Run, unwrap } from "./internal/bridge.js"
import { type Documents, makeDocuments } from "./internal/documents.js"
import { type Jobs as JobCalls, type JobEvents, makeJobEvents, makeJobs } from "./internal/jobs.js"
import { CLIENT, ENGINE, SERVICE, WORKING } from "./internal/names.js"
import { type Options, settingsOf } from "./internal/options.js"
import { checked, only, strict } from "./internal/strict.js"

/** What can join a transaction. */
export interface Transaction extends Pick<Documents, "submit" | "status"> {
  readonly jobs: Pick<JobCalls, "start" | "startMany">
}

/** The calls that can be kept within one tenant. */
export interface TenantClient extends Documents {
  readonly jobs: JobCalls
  /** Calls that go through `query`, and so commit or roll back with the transaction that it runs in. */
  readonly inTransaction: (query: PgTransaction.Query) => Transaction
}

export interface WorkOptions extends Docflow.WorkOptions {
  /** Jobs and workflows to serve, besides documents. */
  readonly workflows?: ReadonlyArray<{ readonly workflow: Workflow.Runnable<never> }> | undefined
}

/** What `work` gives. */
export interface Worker {
  /** Gives running jobs their grace period, then aborts them and hands them back. */
  readonly stop: () => Promise<void>
  /** Resolves once it has stopped. Rejects if it could not start, which ends the process unless that is handled. */
  readonly done: Promise<void>
}

type Listing<Service extends { readonly list: Effect.Effect<unknown, unknown> }> = {
  readonly [K in keyof Service]: K extends "list"
    ? () => Promise<Effect.Effect.Success<Service["list"]>>
    : Promised<Service[K]>
}

/** What `open` gives. */
export interface Client extends TenantClient {
  /** Submits and starts for this tenant only, and finds nothing of any other. With no valid tenant, every call rejects. */
  readonly forTenant: (tenant: string) => TenantClient
  readonly jobs: JobCalls & JobEvents
  readonly queues: Listing<Queues.Service>
  readonly cron: Listing<Schedules.Service>
  readonly deleteTenant: Promised<Docflow.Service["deleteTenant"]>
  readonly doctor: Promised<Docflow.Service["doctor"]>
  readonly health: () => Promise<Health.Health>
  readonly cleanup: Promised<Docflow.Service["cleanup"]>
  readonly retention: {
    readonly get: () => Promise<Retention.Policy>
    readonly set: Promised<Retention.Service["set"]>
  }
  readonly overview: Promised<Docflow.Service["overview"]>
  /** This process's metrics and the database's gauges, in Prometheus's text format. */
  readonly metrics: () => Promise<string>
  readonly workers: () => Promise<ReadonlyArray<Diagnosis.Worker>>
  readonly actions: Promised<Docflow.Service["actions"]>
  /** The HTTP API's tokens. */
  readonly tokens: Listing<Pick<Tokens.Service, "list" | "revoke">> & {
    readonly create: (request: Tokens.Request) => Promise<Tokens.Token & { readonly secret: string }>
  }
  /** Starts a worker in this process. */
  readonly work: (options?: WorkOptions) => Worker
  /** Lets workers that have no webhook deliver notifications again, to the event log. */
  readonly forgetWebhook: Promised<Docflow.Service["forgetWebhook"]>
  /** Stops the workers, rejects the calls that are still under way, and closes the connections. */
  readonly close: () => Promise<void>
}

type Services = Docflow.Docflow | Engine.Engine

const CLOSED = "The client has been closed."

const WORK = only<WorkOptions>()(["workflows", ...WORKING, "maintenance"])

const makeScoped = (run: Run, docflow: Docflow.Client<unknown>, engine: Engine.Client): TenantClient => ({
  ...makeDocuments(run, docflow),
  jobs: makeJobs(run, engine, docflow.jobs),
  inTransaction: (query) => {
    const joined: Run = (make) => run(() => PgTransaction.within(query)(make()))
    const { status, submit } = makeDocuments(joined, docflow)
    const { start, startMany } = makeJobs(joined, engine, docflow.jobs)
    return { submit, status, jobs: { start, startMany } }
  }
})

const makeClient = (
  services: Context.Context<Services>,
  runtime: Runtime.Runtime<never>,
  release: Effect.Effect<void>
): Client => {
  const docflow = strict(Context.get(services, Docflow.Docflow), SERVICE)
  const engine = strict(Context.get(services, Engine.Engine), ENGINE)
  const { cron, queues } = docflow
  const { close: endCalls, run } = makeRunner(runtime, CLOSED)
  const workers = new Set<Worker>()
  let closing: Promise<void> | undefined

  const work: Client["work"] = (given = {}) => {
    const { workflows: served = [], ...options } = checked(WORK, given)
    const controller = new AbortController()
    const { signal } = controller
    const workflows = served.map(({ workflow }) => workflow)
    const done = run(() => docflow.work({ ...options, workflows }), { signal })
      .catch((error) => (error === signal.reason ? undefined : Promise.reject(error)))
      .finally(() => workers.delete(worker))
    const stop = (): Promise<void> => {
      controller.abort()
      return done
    }
    const worker: Worker = { done, stop }
    workers.add(worker)
    return worker
  }
  // The workers go first, since their handlers may use the client while they finish.
  const close = async (): Promise<void> => {
    await Promise.allSettled([...workers].map(({ stop }) => stop()))
    await Effect.runPromise(Effect.zipRight(endCalls, release))
  }

  const whole = makeScoped(run, strict(docflow, CLIENT), engine)
  return {
    ...whole,
    jobs: { ...whole.jobs, ...makeJobEvents(run, engine) },
    forTenant: (tenant) => makeScoped(run, strict(docflow.forTenant(tenant), CLIENT), engine.forTenant(tenant)),
    queues: {
      ...promised(run, queues, ["show", "pause", "resume", "scale", "limit"]),
      list: () => run(() => queues.list)
    },
    cron: {
      ...promised(run, cron, ["pause", "resume", "remove", "run"]),
      list: () => run(() => cron.list)
    },
    ...promised(run, docflow, ["deleteTenant", "cleanup", "doctor", "overview", "actions", "forgetWebhook"]),
    health: () => run(() => docflow.health),
    retention: { ...promised(run, docflow.retention, ["set"]), get: () => run(() => docflow.retention.get) },
    metrics: () => run(() => docflow.metrics),
    workers: () => run(() => docflow.workers),
    tokens: {
      ...promised(run, docflow.tokens, ["revoke"]),
      list: () => run(() => docflow.tokens.list),
      create: async (request) => {
        const { secret, ...token } = await run(() => docflow.tokens.create(request))
        return { ...token, secret: Redacted.value(secret) }
      }
    },
    work,
    close: () => (closing ??= close())
  }
}

/** Starts no worker. Call `close` when done, or the connections keep the process alive. */
export const open = async (options: Options = {}): Promise<Client> => {
  const scope = Effect.runSync(Scope.make())
  const release = Scope.close(scope, Exit.void)
  const opening = Effect.gen(function* () {
    const settings = yield* settingsOf(options)
    const level = options.logLevel ?? (options.env ? yield* NodeTelemetry.logLevel : undefined)
    const runtime = yield* Layer.toRuntime(Layer.merge(NodeTelemetry.layerOtlp, NodeTelemetry.layerLogLevel(level)))
    const services = yield* Layer.build(NodeDocflow.layer(settings))
    return makeClient(services, runtime, release)
  })
  return unwrap(await Effect.runPromiseExit(Effect.onError(Scope.extend(opening, scope), () => release)))
}

/** Creates or updates the schema. Only a server needs this. */
export const migrate = async (options: Options = {}): Promise<PgStore.Migrated> =>
  unwrap(await Effect.runPromiseExit(Effect.flatMap(settingsOf(options), NodeDocflow.migrate)))
