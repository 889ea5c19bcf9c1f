/** Compiled by Workflow.test.ts, and never run. The compiler fails if a line that expects an error has none. */
import { Docflow, Engine, Stages } from "docflow"
import { Context, Effect, type Layer, Schema } from "effect"
import { expectTypeOf } from "vitest"

class Scanner extends Context.Tag("Scanner")<Scanner, { readonly scan: Effect.Effect<number> }>() {}

const base = Stages.make().stage("scan", {
  before: "validate",
  output: Schema.NumberFromString,
  run: ({ results }) => {
    expectTypeOf<keyof typeof results>().toBeNever()
    return Effect.flatMap(Scanner, ({ scan }) => scan)
  }
})

const stages = base.stage("ocr", {
  after: ["scan", "metadata"],
  run: ({ results }) => {
    expectTypeOf(results.scan).toEqualTypeOf<number>()
    expectTypeOf(results.metadata.metadata.pages).toEqualTypeOf<number | undefined>()
    expectTypeOf<keyof typeof results>().toEqualTypeOf<"scan" | "metadata" | "validate">()
    return Effect.acquireRelease(Effect.asVoid(Engine.Engine), () => Effect.void)
  }
})
// @ts-expect-error there is no such stage
base.stage("orphan", { after: ["later"], run: () => Effect.void })
// @ts-expect-error finalize waits for it
base.stage("last", { after: ["finalize"], run: () => Effect.void })
// @ts-expect-error the output is not what the schema says
base.stage("wrong", { output: Schema.Number, run: () => Effect.succeed("1") })
// @ts-expect-error the error channel is closed
base.stage("plain", { run: () => Effect.fail(new Error("no")) })

// The Layer requires what the handlers do, less a scope and the engine.
const layer = Docflow.layer({ stages })
expectTypeOf<Layer.Layer.Context<typeof layer>>().toEqualTypeOf<Docflow.Ports | Scanner>()
const stock = Docflow.layer()
expectTypeOf<Layer.Layer.Context<typeof stock>>().toEqualTypeOf<Docflow.Ports>()
// Without stages, no requirement is inferred from where the Layer is used.
const provided = Effect.provide(Docflow.Docflow, [Docflow.layer({ maxInputBytes: 1 })])
expectTypeOf<Effect.Effect.Context<typeof provided>>().toEqualTypeOf<Docflow.Ports>()
