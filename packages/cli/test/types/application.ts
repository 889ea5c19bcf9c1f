/** Compiled by Application.test.ts, and never run. The compiler fails if a line that expects an error has none. */
import { Docflow, Job, Stages } from "docflow"
import { Cli } from "docflow/cli"
import { Context, Effect, Layer, Schema } from "effect"

class Mailer extends Context.Tag("Mailer")<Mailer, string>() {}
class Scanner extends Context.Tag("Scanner")<Scanner, number>() {}
const [mailer, scanner] = [Layer.succeed(Mailer, ""), Layer.effect(Scanner, Effect.as(Docflow.Docflow, 1))]

const plain = Job.make("plain", { args: Schema.Date, run: () => Docflow.Docflow })
const mail = Job.make("mail", { args: Schema.String, run: () => Mailer })
const stages = Stages.make().stage("scan", { run: () => Scanner })

Cli.main([])
Cli.main([], { workflows: [plain] })
Cli.main([], { workflows: [plain, mail], layer: mailer })
Cli.main([], { workflows: [mail], options: { stages }, layer: Layer.merge(mailer, scanner) })
// @ts-expect-error nothing provides the handler's service
Cli.main([], { workflows: [plain, mail] })
// @ts-expect-error nothing provides the stage's service
Cli.main([], { workflows: [mail], options: { stages }, layer: mailer })
