/** `docflow process`. */
import { Docflow, type Document, type Notifier } from "docflow"
import * as Arr from "effect/Array"
import * as Effect from "effect/Effect"
import * as Either from "effect/Either"
import type * as Scope from "effect/Scope"
import * as Application from "../Application.js"
import { actor, type Failure } from "../commands/definition.js"
import { EXIT, exitWith } from "../errors.js"
import * as Installation from "../installation.js"
import { type Mirror, openMirror } from "../out/mirror.js"
import { settle } from "../settling.js"
import * as Output from "../terminal/Output.js"
import * as Views from "../terminal/views.js"
import { beside } from "../working.js"
import { type Accepted, type Batch, makeBatch, noteIfCancelled, type Request } from "./batch.js"
import { Skipped } from "./errors.js"
import { footprint } from "./footprint.js"
import * as Tally from "./tally.js"
import { makeWait } from "./waiting.js"
import { forEachInWindow } from "./window.js"

/** Documents in flight: enough to keep every converter busy, whatever the number of files. */
const WINDOW = 128
/** Nobody waits for one document here, so stages trade this much latency for far fewer calls to the database. */
const GATHER = "100 millis"
/** Jobs that wait for the converter's pool, so that it stays busy between those calls. */
const DEEP_QUEUES = { validation: 32, conversion: 32, metadata: 32 }
const IDS_PER_QUERY = 1000

type Services = Docflow.Docflow | Installation.EngineServices | Notifier.Notifier | Output.Output | Scope.Scope

interface Run {
  readonly batch: Batch
  readonly mirror: Mirror | undefined
  readonly tally: Tally.Tally
}

const reportSkipped = Effect.fnUntraced(function* (
  { mirror, tally }: Run,
  skipped: Skipped
): Effect.fn.Return<void, Failure, Output.Output> {
  Tally.add(tally, "skipped")
  yield* Output.problem(skipped.message)
  if (mirror) yield* mirror.skip(skipped)
})

const reportEnded = Effect.fnUntraced(function* (
  { mirror, tally }: Run,
  file: string,
  document: Document.Document
): Effect.fn.Return<void, Failure, Output.Output | Docflow.Docflow> {
  const copy = mirror ? yield* mirror.add(file, document) : Either.right(undefined)
  Tally.add(tally, Either.isLeft(copy) ? "not copied" : document.state)
  if (Either.isLeft(copy)) yield* Output.problem(copy.left)
  yield* noteIfCancelled(document, file)
  const out = Either.getOrUndefined(copy)
  yield* Output.result({ ...document, file, out }, Views.ended(document, file, out))
})

const drain = Effect.fnUntraced(function* (run: Run): Effect.fn.Return<void, Failure, Services> {
  const docflow = yield* Docflow.Docflow
  const wait = yield* makeWait
  /** Begun and not completed. A duplicate file must not retry its document a second time. */
  const unfinished = new Set<string>()

  const finish = Effect.fnUntraced(function* ({ created, document }: Accepted) {
    const { document: id, state } = document
    if (state === "completed") return document
    const failedEarlier = state === "failed" && !created && !unfinished.has(id)
    unfinished.add(id)
    // Another process may have retried it first.
    if (failedEarlier) yield* Effect.catchTag(docflow.retry(id, { actor: actor() }), "NotAllowed", () => Effect.void)
    const ended = yield* wait(id)
    if (ended.state === "completed") unfinished.delete(id)
    return ended
  })
  const handle = Effect.fnUntraced(function* (found: string | Skipped) {
    const outcome = yield* run.batch.accept(found)
    if (outcome instanceof Skipped) return yield* Effect.as(reportSkipped(run, outcome), true)
    const ended = yield* finish(outcome)
    if (run.batch.isLost(outcome.document.input.digest, ended)) return false
    return yield* Effect.as(reportEnded(run, outcome.file, ended), true)
  }, Effect.scoped)
  const untilReported = (found: string | Skipped): Effect.Effect<void, Failure, Services> =>
    Effect.flatMap(handle(found), (reported) => (reported ? Effect.void : untilReported(found)))

  const outcome = yield* Effect.either(forEachInWindow(run.batch.files, WINDOW, untilReported))
  // A rejection's or failure's event is sent after the document has ended.
  if (Either.isRight(outcome) || outcome.left._tag === "CommandError") {
    yield* Effect.forEach(Arr.chunksOf([...unfinished], IDS_PER_QUERY), (ids) =>
      settle(docflow.idle(ids), { subject: { kind: "document", ids } })
    )
  }
  yield* outcome
}, Effect.scoped)

const work = Effect.fnUntraced(function* (run: Run): Effect.fn.Return<void, Failure, Services> {
  const docflow = yield* Docflow.Docflow
  const { options, ports } = yield* Application.Current
  // An application's own converter or stages may have no pool to bound them.
  const queues = ports || options?.stages ? undefined : { ...docflow.concurrency, ...DEEP_QUEUES }
  yield* Effect.addFinalizer(() => Output.note(`${Tally.summary(run.tally)} ${footprint(run.batch.folders)}`))
  yield* Tally.showProgress(run.tally, run.batch.files)
  const stopping = Output.note("Stopping. Run the same command to go on.")
  yield* beside(
    docflow.work({ maintenance: false, gather: GATHER, queues }),
    Effect.onInterrupt(drain(run), () => stopping)
  )
}, Effect.scoped)

export const processFiles = Effect.fnUntraced(
  function* (request: Request): Effect.fn.Return<void, Failure, Output.Output> {
    const batch = yield* makeBatch(request, { works: true })
    const mirror = request.out === undefined ? undefined : yield* openMirror(request.out, batch.roots)
    const tally: Tally.Tally = new Map()
    const working = Installation.openToWork(work({ batch, mirror, tally }))
    yield* mirror ? mirror.indexing(working) : working
    yield* exitWith(Tally.exitCode(tally))
  },
  Effect.onInterrupt(() => exitWith(EXIT.incomplete))
)
