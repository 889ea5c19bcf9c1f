import { it } from "@effect/vitest"
import { Engine, Job } from "docflow"
import { TestDocflow } from "docflow/testing"
import { Effect, Logger, LogLevel, Schema } from "effect"

export const job = (run, options = {}, name = "task") => Job.make(name, { args: Schema.Number, run, ...options })

export const start = (definition, args: unknown = 0, options = {}) =>
  Effect.flatMap(Engine.Engine, (engine) => Effect.map(engine.start(definition, args, options), ({ run }) => run))

export const realPause = (ms: number) => Effect.promise(() => new Promise((resolve) => setTimeout(resolve, ms)))

export const test = (name: string, body: () => Generator<never, void, never>, options = {}) =>
  it.scoped(name, () =>
    Effect.gen(body).pipe(Effect.provide(TestDocflow.layer(options)), Logger.withMinimumLogLevel(LogLevel.Error))
  )
