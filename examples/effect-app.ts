/** An Effect application: a document, a workflow that fans out and a typed job, all on one worker. */
import { Docflow, Engine, Job, Retry, Workflow } from "docflow"
import { NodeDocflow } from "docflow/node"
import { Console, Context, Effect, Layer, Schema } from "effect"
import sharp from "sharp"

class Mailer extends Context.Tag("Mailer")<
  Mailer,
  { readonly send: (to: string, text: string) => Effect.Effect<void, Error> }
>() {}

const consoleMailer = Layer.succeed(Mailer, { send: (to, text) => Console.log(`To ${to}: ${text}`) })

const mail = Job.make("mail", {
  args: Schema.Struct({ to: Schema.String, text: Schema.String }),
  queue: "mail",
  run: ({ text, to }) =>
    Effect.flatMap(Mailer, (mailer) => mailer.send(to, text)).pipe(
      Effect.mapError(() => new Retry({ reason: "mail_unavailable" }))
    )
})

const Line = Schema.Struct({ quantity: Schema.Int, cents: Schema.Int })

const invoice = Workflow.make("invoice", { input: Schema.Array(Line) })
  .fanOut("price", {
    item: Line,
    output: Schema.Int,
    items: ({ input }) => Effect.succeed(input),
    run: ({ item }) => Effect.succeed(item.quantity * item.cents)
  })
  .stage("total", {
    after: ["price"],
    output: Schema.Int,
    run: ({ results }) => Effect.succeed(results.price.reduce((sum, cents) => sum + cents, 0))
  })

const scan = Effect.promise(() =>
  sharp({ create: { width: 600, height: 800, channels: 3, background: "ivory" } })
    .png()
    .toBuffer()
)

const program = Effect.gen(function* () {
  const [docflow, engine] = yield* Effect.all([Docflow.Docflow, Engine.Engine])
  yield* Effect.forkScoped(docflow.work({ workflows: [invoice, mail] }))

  const { document } = yield* docflow.submit({ filename: "order.png", content: yield* scan })
  const { metadata, state } = yield* docflow.wait(document.document)
  yield* Console.log(`${document.filename}: ${state}, ${metadata?.width} by ${metadata?.height}`)

  const pricing = yield* engine.start(invoice, [
    { quantity: 2, cents: 450 },
    { quantity: 1, cents: 1200 }
  ])
  const { total } = yield* engine.result(invoice, pricing.run)

  const mailing = yield* engine.start(mail, { to: "orders@example.com", text: `The total is ${total} cents.` })
  yield* engine.result(mail, mailing.run)
})

// A home and no database URL means the embedded database.
const layer = Layer.merge(NodeDocflow.layer({ home: ".docflow/effect-app" }), consoleMailer)
await Effect.runPromise(program.pipe(Effect.scoped, Effect.provide(layer)))
