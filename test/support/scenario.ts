/** Runs a test's generator with a scope, and with its logs, other than attempts' outcomes, collected instead of printed. */
import { it } from "@effect/vitest"
import { Telemetry } from "docflow"
import { Effect, Logger, type Scope } from "effect"

type Body<A> = (given: A & { readonly logs: ReadonlyArray<string> }) => Generator<never, void, never>

export const scenarios = <A extends object>(setUp: Effect.Effect<A, unknown, Scope.Scope>) => {
  const run = (body: Body<A>) => () => {
    const logs: Array<string> = []
    const logger = Logger.make(({ logLevel, message }) => void logs.push(`${logLevel.label} ${message}`))
    return Effect.flatMap(setUp, (given) => Effect.gen(() => body({ ...given, logs }))).pipe(
      Effect.scoped,
      Effect.provideService(Telemetry.LogOutcomes, false),
      Effect.provide(Logger.replace(Logger.defaultLogger, logger))
    )
  }
  return Object.assign((name: string, body: Body<A>) => it.effect(name, run(body)), {
    /** In real time, and on the database's own clock. */
    live: (name: string, body: Body<A>) => it.live(name, run(body))
  })
}
