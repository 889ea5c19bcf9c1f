/** The HTTP API over the Docflow service: as an application to mount, or as a server of its own. It runs no worker. */
import { Docflow, type InvalidInput, type Store, type Tokens } from "docflow"
import * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import * as ExecutionStrategy from "effect/ExecutionStrategy"
import * as Exit from "effect/Exit"
import * as Layer from "effect/Layer"
import type * as Redacted from "effect/Redacted"
import * as Scope from "effect/Scope"
import { about, probes } from "./handlers/about.js"
import { dashboard } from "./handlers/dashboard.js"
import { deadLetters, diagnosis } from "./handlers/diagnosis.js"
import { documents } from "./handlers/documents.js"
import { cron, jobs, queues } from "./handlers/engine.js"
import { events } from "./handlers/events.js"
import { upkeep } from "./handlers/upkeep.js"
import { uploads } from "./handlers/uploads.js"
import { ADMIN, type App, assemble } from "./internal/app.js"
import * as Listening from "./internal/listen.js"

export type { App } from "./internal/app.js"
export { ListenError } from "./internal/listen.js"

/** For `make` and `makeProbes`. */
export interface Options {
  /** A token with every role and no tenant, besides those of `Docflow.tokens`. It is never stored. */
  readonly adminToken?: Redacted.Redacted<string> | undefined
}

/** For `listen`. */
export interface ListenOptions {
  /** Default 127.0.0.1. */
  readonly host?: string | undefined
  /** 0 takes any free one. */
  readonly port: number
  /** The time that requests get to finish when the scope closes. Default 10 seconds. */
  readonly grace?: Duration.DurationInput | undefined
}

/** An application that is yet to be built, as `listen` takes it. */
export type Make = Effect.Effect<App, never, Docflow.Docflow | Scope.Scope>

/** Every route, and the dashboard. Its event streams end when the scope closes. */
export const make = ({ adminToken }: Options = {}): Make =>
  assemble(
    Layer.mergeAll(
      documents,
      uploads,
      events,
      deadLetters,
      diagnosis,
      upkeep,
      jobs,
      queues,
      cron,
      about,
      probes,
      dashboard
    ),
    adminToken
  )

/** Only `/metrics`, `/healthz` and `/readyz`. */
export const makeProbes = ({ adminToken }: Options = {}): Make => assemble(probes, adminToken)

/** Serves until the scope closes, and gives the URL. */
export const listen = Effect.fnUntraced(function* (
  makeApp: Make,
  { grace = "10 seconds", host, port }: ListenOptions
): Effect.fn.Return<string, Listening.ListenError, Docflow.Docflow | Scope.Scope> {
  const scope = yield* Scope.fork(yield* Effect.scope, ExecutionStrategy.sequential)
  const app = yield* Scope.extend(makeApp, scope)
  // Node would take an empty host for every address.
  const place = { host: host || "127.0.0.1", port, graceMs: Duration.toMillis(grace) }
  return yield* Listening.listen(app, place, Scope.close(scope, Exit.void))
})

/** @internal Makes a token that can operate everything, if there is none. It is named `admin`, or `admin-2` if that is taken. */
export const firstToken: Effect.Effect<Tokens.Created | undefined, InvalidInput | Store.StoreError, Docflow.Docflow> =
  Effect.gen(function* () {
    const { tokens } = yield* Docflow.Docflow
    const all = yield* tokens.list
    if (all.some(({ roles, tenant }) => roles.includes("operate") && tenant === undefined)) return undefined
    let name = ADMIN.name
    for (let number = 2; all.some((token) => token.name === name); number++) name = `${ADMIN.name}-${number}`
    return yield* tokens.create({ ...ADMIN, name }).pipe(
      // Another server, starting at the same moment, has made it and shown it.
      Effect.catchTag("NotAllowed", () => Effect.succeed(undefined))
    )
  })
