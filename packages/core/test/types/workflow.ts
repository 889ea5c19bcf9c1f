/** Compiled by Workflow.test.ts, and never run. The compiler fails if a line that expects an error has none. */
import { Cancel, Discard, type Engine, type Reader, Retry, Snooze, type Store, Worker, Workflow } from "docflow"
import { Context, Data, Effect, Schema } from "effect"
import { expectTypeOf } from "vitest"

class Mailer extends Context.Tag("Mailer")<Mailer, { readonly send: Effect.Effect<void> }>() {}
class HttpError extends Data.TaggedError("HttpError")<{ readonly reason: string }> {}
declare const engine: Engine.Service

const base = Workflow.make("flow", { input: Schema.Struct({ at: Schema.Date }) })
  .stage("count", { output: Schema.NumberFromString, run: () => Effect.succeed(1) })
  .stage("name", { output: Schema.String, run: () => Effect.succeed("a") })
  .stage("quiet", { run: () => Effect.void })

// A handler gets decoded values, of the stages that it waits for and of no other.
base.stage("join", {
  after: ["count", "quiet"],
  run: ({ input, results }) => {
    expectTypeOf(input).toEqualTypeOf<{ readonly at: Date }>()
    expectTypeOf(results.count).toEqualTypeOf<number>()
    expectTypeOf(results.quiet).toBeVoid()
    expectTypeOf<keyof typeof results>().toEqualTypeOf<"count" | "quiet">()
    return Effect.void
  }
})
// @ts-expect-error it does not wait for that stage
base.stage("root", { run: ({ results }) => Effect.log(results.count) })
// @ts-expect-error there is no such stage
base.stage("orphan", { after: ["later"], run: () => Effect.void })
// @ts-expect-error the output is not what the schema says
base.stage("wrong", { output: Schema.Number, run: () => Effect.succeed("1") })
// @ts-expect-error the output is missing
base.stage("missing", { output: Schema.Number, run: () => Effect.void })

// The error channel is closed.
base.stage("retry", { run: () => new Retry({ reason: "r" }) })
base.stage("snooze", { run: () => new Snooze({ reason: "r", delay: "1 minute" }) })
base.stage("discard", { run: () => new Discard({ reason: "r", fault: "input" }) })
base.stage("cancel", { run: () => new Cancel({ reason: "r" }) })
// @ts-expect-error another tagged error
base.stage("tagged", { run: () => new HttpError({ reason: "r" }) })
// @ts-expect-error a plain error
base.stage("plain", { run: () => Effect.fail(new Error("no")) })
// @ts-expect-error a promise's unknown error
base.stage("promise", { run: () => Effect.tryPromise(async () => {}) })
// @ts-expect-error a discard must say where the fault lies
base.stage("vague", { run: () => new Discard({ reason: "r" }) })

// What a handler requires, its worker requires, and a submitter does not.
const mailing = base.stage("mail", { run: () => Effect.flatMap(Mailer, ({ send }) => send) })
const worker = Worker.run([base, mailing])
expectTypeOf<Effect.Effect.Context<typeof worker>>().toEqualTypeOf<
  Mailer | Engine.Engine | Store.Store | Reader.Reader
>()
const start = engine.start(mailing, { at: new Date() })
expectTypeOf<Effect.Effect.Context<typeof start>>().toBeNever()
// @ts-expect-error the input is the decoded value
engine.start(mailing, { at: "2024-01-01" })
// @ts-expect-error an onStop workflow takes a stopped run as its input
Workflow.make("guarded", { input: Schema.Number, onStop: base })
