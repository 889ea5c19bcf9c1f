/** `docflow submit`. */
import type { Docflow } from "docflow"
import * as Effect from "effect/Effect"
import type * as Scope from "effect/Scope"
import * as Stream from "effect/Stream"
import type { Failure } from "../commands/definition.js"
import { EXIT, exitWith, UsageError } from "../errors.js"
import * as Installation from "../installation.js"
import * as Output from "../terminal/Output.js"
import * as Views from "../terminal/views.js"
import { type Accepted, type Batch, makeBatch, noteIfCancelled, type Request } from "./batch.js"
import { Skipped } from "./errors.js"
import { makeWait } from "./waiting.js"
import { forEachInWindow } from "./window.js"

const WINDOW = 32

type Running<A> = Effect.Effect<A, Failure, Docflow.Docflow | Output.Output>

/** Gives the number of files that were skipped. */
const acceptAll = Effect.fnUntraced(function* (
  batch: Batch,
  then: (accepted: Accepted) => Running<void>
): Effect.fn.Return<number, Failure, Docflow.Docflow | Output.Output> {
  let skipped = 0
  yield* forEachInWindow(batch.files, WINDOW, (found) =>
    Effect.flatMap(Effect.scoped(batch.accept(found)), (outcome) => {
      if (!(outcome instanceof Skipped)) return then(outcome)
      skipped++
      return Output.problem(outcome.message)
    })
  )
  return skipped
})

interface Awaited {
  readonly id: string
  readonly digest: string
  readonly file: string
}

const awaitedOf = ({ document, file }: Accepted): Awaited => ({
  id: document.document,
  digest: document.input.digest,
  file
})

/** Every file is accepted before any is waited for, since no worker may be running yet. */
const acceptAndWait = Effect.fnUntraced(
  function* (
    batch: Batch
  ): Effect.fn.Return<number, Failure, Docflow.Docflow | Installation.EngineServices | Output.Output | Scope.Scope> {
    const accepted: Array<Awaited> = []
    const skipped = yield* acceptAll(batch, (each) => Effect.sync(() => void accepted.push(awaitedOf(each))))
    if (skipped > 0 && accepted.length === 0) return EXIT.failed
    const wait = yield* makeWait
    let completed = 0
    const report: (awaited: Awaited) => Running<void> = Effect.fnUntraced(function* ({ digest, file, id }) {
      const document = yield* wait(id)
      if (batch.isLost(digest, document)) {
        const again = yield* Effect.scoped(batch.accept(file))
        return yield* again instanceof Skipped ? Output.problem(again.message) : report(awaitedOf(again))
      }
      if (document.state === "completed") completed++
      yield* noteIfCancelled(document, file)
      yield* Output.result({ ...document, file }, Views.ended(document, file))
    })
    yield* forEachInWindow(Stream.fromIterable(accepted), WINDOW, report)
    return skipped === 0 && completed === accepted.length ? EXIT.done : EXIT.incomplete
  },
  Effect.scoped,
  Effect.onInterrupt(() => exitWith(EXIT.incomplete))
)

export const submitFiles = Effect.fnUntraced(function* (
  request: Request & { readonly wait: boolean }
): Effect.fn.Return<void, Failure, Output.Output> {
  const batch = yield* makeBatch(request)
  const isOneFile = request.paths.length === 1 && !batch.roots.some(({ isFolder }) => isFolder)
  if (request.key !== undefined && !isOneFile) {
    return yield* new UsageError({ message: "--key names one document. Give it one file, or leave it out." })
  }
  if (request.wait) return yield* exitWith(yield* Installation.open(acceptAndWait(batch)))
  const print = ({ created, document, file }: Accepted): Running<void> =>
    Effect.zipRight(
      Output.result({ ...document, file, created }, Views.accepted(document, isOneFile ? undefined : file)),
      noteIfCancelled(document, file)
    )
  yield* exitWith((yield* Installation.open(acceptAll(batch, print))) > 0 ? EXIT.failed : EXIT.done)
})
