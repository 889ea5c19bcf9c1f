/** Two stages of an application's own: a pretend virus scan before validate, and a small thumbnail after the preview. */
import { readFileSync } from "node:fs"
import { Discard, Docflow, Retry, Stages } from "docflow"
import { NodeDocflow } from "docflow/node"
import { Console, Context, Effect, Layer, Schema, Stream } from "effect"
import sharp from "sharp"

class Scanner extends Context.Tag("Scanner")<
  Scanner,
  { readonly isClean: (path: string) => Effect.Effect<boolean> }
>() {}

const pretendScanner = Layer.succeed(Scanner, {
  isClean: (path) => Effect.sync(() => !readFileSync(path).includes("PRETEND VIRUS"))
})

const stages = Stages.make()
  .stage("scan", {
    before: "validate",
    output: Schema.Struct({ scanner: Schema.String }),
    run: ({ localFile }) =>
      Effect.gen(function* () {
        const scanner = yield* Scanner
        if (yield* scanner.isClean(yield* localFile())) return { scanner: "pretend" }
        return yield* new Discard({ fault: "input", reason: "infected", message: "The scanner found a virus." })
      })
  })
  .stage("thumbnail", {
    after: ["preview"],
    transform: "128px-v1",
    run: ({ localFile, publish }) =>
      publish(
        "small.webp",
        Effect.tryMapPromise(localFile("preview"), {
          try: (path) => sharp(path).resize(128, 128, { fit: "inside" }).webp().toBuffer(),
          catch: () => new Retry({ reason: "resize_failed" })
        })
      )
  })

const program = Effect.gen(function* () {
  const docflow = yield* Docflow.Docflow
  yield* Effect.forkScoped(docflow.work())
  const clean = yield* Effect.promise(() =>
    sharp({ create: { width: 600, height: 400, channels: 3, background: "teal" } })
      .png()
      .toBuffer()
  )
  const uploads = { "clean.png": clean, "infected.png": Buffer.concat([clean, Buffer.from("PRETEND VIRUS")]) }

  for (const [filename, content] of Object.entries(uploads)) {
    const { document } = yield* docflow.submit({ filename, content })
    const { artifacts, reason, state } = yield* docflow.wait(document.document)
    yield* Console.log(`${filename}: ${state} ${reason ?? artifacts.map(({ key }) => key).join(" ")}`)
    yield* Stream.runDrain(docflow.download(document.document, "input")).pipe(
      Effect.catchTag("NotAllowed", ({ message }) => Console.log(message))
    )
  }
})

// An installation keeps its stages for every later process, so this example has a home of its own.
const layer = Layer.provide(NodeDocflow.layer({ home: ".docflow/custom-stage", stages }), pretendScanner)
await Effect.runPromise(program.pipe(Effect.scoped, Effect.provide(layer)))
