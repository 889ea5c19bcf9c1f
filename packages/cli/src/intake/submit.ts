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
import { type Accepted, type Batch, makeBatch, type Request } from "./batch.js"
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
      return Output.note(`docflow: ${outcome.message}`)
    })
  )
  return skipped
})

/** Every file is accepted before any is waited for, since no worker may be running yet. */
const acceptAndWait = Effect.fnUntraced(
  function* (
    batch: Batch
  ): Effect.fn.Return<number, Failure, Docflow.Docflow | Installation.EngineServices | Output.Output | Scope.Scope> {
    const accepted: Array<{ readonly id: string; readonly file: string }> = []
    const skipped = yield* acceptAll(batch, ({ document, file }) =>
      Effect.sync(() => void accepted.push({ id: document.document, file }))
    )
    if (skipped > 0 && accepted.length === 0) return EXIT.failed
    const wait = yield* makeWait
    let completed = 0
    yield* forEachInWindow(Stream.fromIterable(accepted), WINDOW, ({ file, id }) =>
      Effect.flatMap(wait(id), (document) => {
        if (document.state === "completed") completed++
        return Output.result({ ...document, file }, Views.ended(document, file))
      })
    )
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
    Output.result({ ...document, file, created }, Views.accepted(document, isOneFile ? undefined : file))
  yield* exitWith((yield* Installation.open(acceptAll(batch, print))) > 0 ? EXIT.failed : EXIT.done)
})
