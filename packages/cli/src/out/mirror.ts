/** `--out`: the previews in the shape of the input tree, and their index. */
import { mkdir } from "node:fs/promises"
import { extname, join, resolve, sep } from "node:path"
import { Docflow, type Document, Previews as Kinds } from "docflow"
import * as Chunk from "effect/Chunk"
import * as Effect from "effect/Effect"
import * as Either from "effect/Either"
import * as Exit from "effect/Exit"
import * as Schema from "effect/Schema"
import * as Stream from "effect/Stream"
import type { Failure } from "../commands/definition.js"
import { CommandError, UsageError } from "../errors.js"
import { describe, type Skipped } from "../intake/errors.js"
import { identify, type Root } from "../intake/walk.js"
import { replacing } from "../terminal/views.js"
import { openIndex, type Row } from "./indexFile.js"
import { pageFile, placePage } from "./pageFolders.js"
import { commonFolder, makePreviews, type Previews } from "./previews.js"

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

const extensionOf = (key: string): string => extname(key).slice(1)

const decodeManifest = Schema.decodeSync(Schema.parseJson(Kinds.Manifest))

type Writing = <A>(step: () => Promise<A>) => Effect.Effect<A, CommandError>

const copyPages = Effect.fnUntraced(function* (
  previews: Previews,
  writing: Writing,
  file: string,
  document: Document.Document
): Effect.fn.Return<void, Failure, Docflow.Docflow> {
  const owner = { source: resolve(file), digest: document.input.digest }
  const manifest = document.artifacts.find(({ stage }) => stage === "manifest")
  const listed = document.state === "completed" && manifest && (yield* readPreview(document, manifest.key, file))
  const pages = listed ? decodeManifest(listed.toString()).pages : []
  const last = pages.at(-1)?.page
  if (last === undefined) return yield* writing(() => previews.withdrawPages(owner))
  const named = pages.map(({ key, page }) => ({ key, name: pageFile(page, last, extensionOf(key)) }))
  const folder = yield* writing(() =>
    previews.pageFolder(
      owner,
      named.map(({ name }) => name)
    )
  )
  for (const { key, name } of named) {
    const image = yield* readPreview(document, key, file)
    yield* writing(() => placePage(join(folder, name), image))
  }
})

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
  if (yield* Effect.promise(() => isAmongInputs(out, roots))) {
    return yield* new UsageError({
      message: "--out needs a folder of its own, or its previews would mix with the inputs."
    })
  }
  const turns = yield* Effect.makeSemaphore(1)
  const writing: Writing = (step) =>
    Effect.tryPromise({
      try: step,
      catch: (error) => new CommandError({ message: `Cannot write to ${out}: ${describe(error)}.` })
    }).pipe(Effect.uninterruptible, turns.withPermits(1))
  const index = yield* writing(() => mkdir(out, { recursive: true }).then(() => openIndex(out)))
  const previews = makePreviews(out, commonFolder(roots), index)
  const { place, withdraw } = previews

  return {
    add: Effect.fnUntraced(function* (file, document) {
      const row = rowOf(file, document)
      const artifact = document.artifacts.find(({ stage }) => stage === "preview")
      const copying: Effect.Effect<string | undefined, Failure, Docflow.Docflow> =
        artifact && document.state === "completed"
          ? Effect.flatMap(readPreview(document, artifact.key, file), (image) =>
              writing(() => place(row.source, image, extensionOf(artifact.key)))
            )
          : writing(() => withdraw(row.source))
      const outcome = Either.mapLeft(
        yield* Effect.either(Effect.zipRight(copyPages(previews, writing, file, document), copying)),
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
