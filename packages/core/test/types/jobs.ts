/** Compiled by Workflow.test.ts, and never run. */
import { type Engine, Job, type Reader, Retry, type Store, Worker, Workflow } from "docflow"
import { Context, Effect, Schema } from "effect"
import { expectTypeOf } from "vitest"

class Mailer extends Context.Tag("Mailer")<Mailer, { readonly send: Effect.Effect<number> }>() {}
class Pager extends Context.Tag("Pager")<Pager, { readonly ring: Effect.Effect<void> }>() {}
declare const engine: Engine.Service

const args = Schema.Struct({ to: Schema.String, at: Schema.Date })
const run = (): Effect.Effect<void> => Effect.void
const input = { to: "a", at: new Date() }

const mail = Job.make("mail", {
  args,
  output: Schema.NumberFromString,
  unique: { by: ["to"], states: ["queued"] },
  run: ({ at }) => {
    expectTypeOf(at).toEqualTypeOf<Date>()
    return Effect.flatMap(Mailer, ({ send }) => send)
  },
  onFailure: (failure) => {
    expectTypeOf(failure.input.at).toEqualTypeOf<Date>()
    return Effect.flatMap(Pager, ({ ring }) => ring)
  }
})
const quiet = Job.make("quiet", { args, run: () => new Retry({ reason: "r" }) })

// A worker needs what the handlers and hooks do. A caller gets the decoded output.
const worker = Worker.run([mail, quiet])
expectTypeOf<Effect.Effect.Context<typeof worker>>().toEqualTypeOf<
  Mailer | Pager | Engine.Engine | Store.Store | Reader.Reader
>()
const [sent, nothing] = [engine.forTenant("t").result(mail, "id"), engine.result(quiet, "id")]
expectTypeOf<Effect.Effect.Success<typeof sent>>().toEqualTypeOf<number>()
expectTypeOf<Effect.Effect.Success<typeof nothing>>().toBeVoid()

engine.startMany(mail, [{ input, priority: 1, delay: "1 minute" }])
// @ts-expect-error an argument is missing
engine.start(mail, { to: "a" })
// @ts-expect-error an argument is missing, in bulk
engine.startMany(mail, [{ input: { to: "a" } }])
// @ts-expect-error a delay is a duration
engine.start(mail, input, { delay: "soon" })
// @ts-expect-error there is no such argument
Job.make("job", { args, run, unique: { by: ["from"] } })
// @ts-expect-error there is no such state
Job.make("job", { args, run, unique: { by: [], states: ["active"] } })
// @ts-expect-error the output is not what the schema says
Job.make("job", { args, output: Schema.Number, run: () => Effect.succeed("1") })
// @ts-expect-error the error channel is closed
Job.make("job", { args, run: () => Effect.fail(new Error("no")) })
// @ts-expect-error and so is a hook's
Job.make("job", { args, run, onFailure: () => Effect.fail("no") })
// @ts-expect-error a job takes no more stages
mail.stage("more", { run })

// An item is decoded, and a fan-out's successors get all its outputs.
const counted = Workflow.make("book", { input: Schema.String }).stage("count", {
  output: Schema.Number,
  run: () => Effect.succeed(1)
})
const book = counted
  .fanOut("pages", {
    after: ["count"],
    item: Schema.Date,
    output: Schema.NumberFromString,
    items: ({ results }) => Effect.as(Pager, [new Date(results.count)]),
    run: ({ item }) => Effect.as(Mailer, item.getTime())
  })
  .stage("bind", {
    after: ["pages"],
    run: ({ results }) => {
      expectTypeOf(results.pages).toEqualTypeOf<ReadonlyArray<number>>()
      return Effect.void
    }
  })
expectTypeOf<Worker.Needs<typeof book>>().toEqualTypeOf<Mailer | Pager>()
const outputs = engine.result(book, "id")
expectTypeOf<Effect.Effect.Success<typeof outputs>["pages"]>().toEqualTypeOf<ReadonlyArray<number>>()
// @ts-expect-error the items are not what the schema says
counted.fanOut("pages", { item: Schema.Number, items: () => Effect.succeed(["1"]), run })
counted.fanOut("pages", {
  after: ["count"],
  item: Schema.Number,
  items: () => Effect.succeed([1]),
  // @ts-expect-error an item gets no results
  run: ({ results }) => Effect.log(results)
})
