/** `docflow demo`: one document through a converter outage and a killed worker. */
import { readdir } from "node:fs/promises"
import { dirname } from "node:path"
import { Blobs, Diagnosis, Docflow, type Document, Engine } from "docflow"
import { NodeDocflow } from "docflow/node"
import * as Effect from "effect/Effect"
import * as Option from "effect/Option"
import * as Redacted from "effect/Redacted"
import type * as Scope from "effect/Scope"
import { actor, type Failure } from "../commands/definition.js"
import { CommandError } from "../errors.js"
import * as Installation from "../installation.js"
import * as Output from "../terminal/Output.js"
import { remark } from "../terminal/troubleViews.js"
import { type Orders, WORKFLOW } from "./orders.js"
import { startReceiver } from "./receiver.js"
import { type Evidence, firstMiss, KEY, submitted, transcript } from "./transcript.js"
import { startWorker } from "./workers.js"

const PATIENCE = "60 seconds"
const UPLOAD = { filename: "demo.txt", content: new TextEncoder().encode("The document of docflow's demo.\n") }

type Setup = Omit<Orders, "doomed">

const say = (line: string): Effect.Effect<void, CommandError, Output.Output> => Output.result({ line }, line)

/** Submits the document or, after an earlier demo however that ended, starts its next version. */
const begin: Effect.Effect<Document.Document, Failure, Docflow.Docflow | Engine.Engine> = Effect.gen(function* () {
  const [docflow, engine] = yield* Effect.all([Docflow.Docflow, Engine.Engine])
  const earlier = yield* Effect.catchTag(docflow.status(KEY), "NotFound", () => Effect.succeed(undefined))
  if (earlier === undefined) return (yield* docflow.submit({ ...UPLOAD, key: KEY })).document
  if ((yield* engine.get(earlier.run)).run.workflow !== WORKFLOW) {
    const message = `The key ${KEY} belongs to ${earlier.document}, which is not the demo's. Run the demo with another --home or database.`
    return yield* new CommandError({ message })
  }
  return yield* docflow.replace(earlier.document, { ...UPLOAD, actor: actor() })
})

/** Gives up waiting where things go otherwise than planned. The record then says how. */
const crashAndRecover = Effect.fnUntraced(function* (
  setup: Setup,
  { input, run }: Document.Document
): Effect.fn.Return<Evidence["killed"], Failure, Engine.Engine | Blobs.Blobs | Scope.Scope> {
  const [engine, blobs] = yield* Effect.all([Engine.Engine, Blobs.Blobs])
  const ended = Effect.as(Effect.timeoutOption(engine.wait(run), PATIENCE), undefined)
  const doomed = yield* startWorker({ ...setup, doomed: true })
  const key = yield* Effect.raceAll([
    doomed.published,
    Effect.as(doomed.exited, undefined),
    Effect.orElseSucceed(ended, () => undefined)
  ])
  if (key === undefined) return undefined
  yield* doomed.kill
  const signal = yield* doomed.exited
  const leftArtifact = Option.isSome(yield* blobs.findArtifact(key, input.digest))

  const successor = yield* startWorker({ ...setup, doomed: false })
  yield* Effect.raceFirst(ended, successor.exited)
  return signal === "SIGKILL" ? { name: doomed.name, leftArtifact } : undefined
}, Effect.scoped)

const countArtifacts = Effect.fnUntraced(function* (
  { artifacts }: Document.Document,
  stage: string
): Effect.fn.Return<number, never, Blobs.Blobs> {
  const artifact = artifacts.find((each) => each.stage === stage)
  if (artifact === undefined) return 0
  const found = yield* Effect.option((yield* Blobs.Blobs).inspect(artifact.key))
  if (!Option.exists(found, ({ digest }) => digest === artifact.digest)) return 0
  const { path } = artifact
  return path === undefined ? 1 : (yield* Effect.promise(() => readdir(dirname(path)))).length
})

const perform = Effect.fnUntraced(function* (
  setup: Setup,
  deliveries: Evidence["deliveries"]
): Effect.fn.Return<void, Failure, NodeDocflow.Services | Output.Output | Scope.Scope> {
  const [docflow, engine] = yield* Effect.all([Docflow.Docflow, Engine.Engine])
  const builtIn = (yield* docflow.queues.list).filter(({ queue }) => Object.hasOwn(Docflow.QUEUES, queue))
  const closed = builtIn.flatMap((queue) => Diagnosis.closures(queue).map(remark))
  if (closed.length > 0) return yield* new CommandError({ message: `The demo cannot run. ${closed.join(" ")}` })
  // No other worker serves this document, so unfinished it would look stuck for ever.
  const begun = yield* Effect.acquireRelease(begin, ({ run }) =>
    Effect.ignore(engine.cancel(run, { actor: actor(), message: "The demo ended." }))
  )
  yield* say(submitted(begun))
  const killed = yield* crashAndRecover(setup, begun)

  const [document, attempts] = yield* Effect.all([docflow.status(begun.document), docflow.attempts(begun.document)])
  const artifacts = yield* Effect.all({
    preview: countArtifacts(document, "preview"),
    metadata: countArtifacts(document, "metadata")
  })
  const lines = transcript({ document, attempts, killed, artifacts, deliveries })
  const miss = firstMiss(lines)
  yield* Effect.forEach([...lines, miss === undefined ? "DEMO PASS" : "DEMO FAIL"], say)
  if (miss === undefined) return
  yield* new CommandError({ message: `The record lacks "${miss}". See "docflow status ${KEY} --history".` })
}, Effect.scoped)

export const runDemo: Effect.Effect<void, Failure, Output.Output> = Effect.gen(function* () {
  const { blobs, databaseSchema, databaseUrl: url, home } = yield* Installation.withoutWebhook(Installation.options)
  const { deliveries, webhook } = yield* startReceiver
  const setup = {
    home,
    databaseSchema,
    blobs,
    webhook,
    databaseUrl: typeof url === "string" ? Redacted.make(url) : url
  }
  yield* Effect.provide(perform(setup, deliveries), NodeDocflow.layer({ ...setup, workflow: WORKFLOW }))
}).pipe(Effect.scoped)
