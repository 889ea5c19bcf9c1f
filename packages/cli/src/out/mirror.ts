/** `--out`: the previews in the shape of the input tree, and their index. */
import { mkdir } from "node:fs/promises"
import { join, resolve, sep } from "node:path"
import { Docflow, type Document } from "docflow"
import * as Chunk from "effect/Chunk"
import * as Effect from "effect/Effect"
import * as Either from "effect/Either"
import * as Exit from "effect/Exit"
import * as Stream from "effect/Stream"
import type { Failure } from "../commands/definition.js"
import { CommandError, UsageError } from "../errors.js"
import { describe, type Skipped } from "../intake/errors.js"
import { identify, type Root } from "../intake/walk.js"
import { replacing } from "../terminal/views.js"
import { openIndex, type Row } from "./indexFile.js"
import { commonFolder, makePreviews } from "./previews.js"

export interface Mirror {
  /** Gives the path of the preview's copy if the document completed, or else why it could not be copied. */
  readonly add: (
    file: string,
    document: Document.Document
  ) => Effect.Effect<Either.Either<string | undefined, string>, CommandError, Docflow.Docflow>
  readonly skip: (skipped: Skipped) => Effect.Effect<void, CommandError>
  /** Writes the index when `work` ends, however it does. */
  readonly indexing: <E, R>(work: Effect.Effect<void, E, R>) => Effect.Effect<void, E | CommandError, R>
}

const rowOf = (file: string, { document, input, message, metadata, reason, state }: Document.Document): Row => ({
  ...{ ...metadata, ...input, file, source: resolve(file), document, state, reason, message },
  media_type: metadata?.mediaType
})

const readPreview = (
  { document }: Document.Document,
  key: string,
  file: string
): Effect.Effect<Buffer, Failure, Docflow.Docflow> =>
  Effect.flatMap(Docflow.Docflow, (docflow) => Stream.runCollect(docflow.download(document, key))).pipe(
    Effect.map((chunks) => Buffer.concat(Chunk.toReadonlyArray(chunks))),
    Effect.mapError((error) => {
      if (error._tag !== "BlobError" || !["blob_missing", "blob_damaged"].includes(error.reason)) return error
      const message = `${error.message.replace(/\.?$/, ".")} To make a new one, run: ${replacing(document, file)}`
      return new CommandError({ message })
    })
  )

/** There, the next run would take the previews for inputs. */
const isAmongInputs = async (out: string, roots: ReadonlyArray<Root>): Promise<boolean> => {
  const identity = await identify(out)
  if (identity === undefined || !roots.some(({ isFolder }) => isFolder)) return false
  return identity === (await identify((sep === "/" ? sep : "") + commonFolder(roots).join(sep)))
}

export const openMirror = Effect.fnUntraced(function* (
  out: string,
  roots: ReadonlyArray<Root>
): Effect.fn.Return<Mirror, UsageError | CommandError> {
  if (out === "" || (yield* Effect.promise(() => isAmongInputs(out, roots)))) {
    return yield* new UsageError({
      message: "--out needs a folder of its own, or its previews would mix with the inputs."
    })
  }
  const turns = yield* Effect.makeSemaphore(1)
  const writing = <A>(step: () => Promise<A>): Effect.Effect<A, CommandError> =>
    Effect.tryPromise({
      try: step,
      catch: (error) => new CommandError({ message: `Cannot write to ${out}: ${describe(error)}.` })
    }).pipe(Effect.uninterruptible, turns.withPermits(1))
  const index = yield* writing(() => mkdir(out, { recursive: true }).then(() => openIndex(out)))
  const { place, withdraw } = makePreviews(out, commonFolder(roots), index)

  return {
    add: Effect.fnUntraced(function* (file, document) {
      const row = rowOf(file, document)
      const artifact = document.artifacts.find(({ stage }) => stage === "preview")
      const copying: Effect.Effect<string | undefined, Failure, Docflow.Docflow> =
        artifact && document.state === "completed"
          ? Effect.flatMap(readPreview(document, artifact.key, file), (png) => writing(() => place(row.source, png)))
          : writing(() => withdraw(row.source))
      const outcome = Either.mapLeft(
        yield* Effect.either(copying),
        ({ message }) => `The preview of ${file} was not copied. ${message}`
      )
      const kept = index.earlier(row)
      if (Either.isLeft(outcome) && kept === undefined) yield* Effect.ignore(writing(() => withdraw(row.source)))
      const extra = Either.match(outcome, {
        onLeft: (message) => ({ message, preview: kept }),
        onRight: (preview) => ({ preview })
      })
      yield* writing(() => index.add({ ...row, ...extra }))
      return Either.map(outcome, (preview) => preview && join(out, preview))
    }),
    skip: ({ file, reason, why }) =>
      writing(() => index.add({ file, source: resolve(file), state: "skipped", reason, message: why })),
    indexing: (work) =>
      Effect.uninterruptibleMask((restore) =>
        Effect.flatMap(Effect.exit(restore(work)), (exit) =>
          Effect.flatMap(Effect.exit(writing(index.close)), (closed) => Exit.zipLeft(exit, closed))
        )
      )
  }
})
