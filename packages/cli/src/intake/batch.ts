/** What `submit` and `process` share: from paths to accepted documents. */
import { tmpdir } from "node:os"
import { Docflow, type Document, Engine, type InvalidInput, Previews, Text, type Upload } from "docflow"
import type { NodeDocflow } from "docflow/node"
import * as Effect from "effect/Effect"
import type * as Scope from "effect/Scope"
import * as Stream from "effect/Stream"
import type { Failure } from "../commands/definition.js"
import { CommandError, type UsageError } from "../errors.js"
import * as Installation from "../installation.js"
import * as Output from "../terminal/Output.js"
import * as Views from "../terminal/views.js"
import { Skipped } from "./errors.js"
import { makeReserve, type Reserve } from "./room.js"
import { digestOf, type FileUpload, uploadOf } from "./upload.js"
import { type Root, refuseAsOutput, rootsOf, walk, withoutOwn } from "./walk.js"

/** Files taken in at once. They share commits. */
const READERS = 32
/** How many of them may be large, since a bucket holds some parts of each in memory. */
const STREAMS = 8
/** With its digest and settings, this fits the 512 characters of a key. */
const MAX_KEY_NAME = 400

export interface Request {
  readonly paths: ReadonlyArray<string>
  readonly out?: string | undefined
  readonly key?: string | undefined
  readonly tenant?: string | undefined
  readonly ref?: string | undefined
  readonly pages?: string | undefined
}

export interface Accepted extends Docflow.Submitted {
  readonly file: string
}

export interface Batch {
  readonly roots: ReadonlyArray<Root>
  readonly folders: NodeDocflow.Folders
  /** Whether a document that was accepted for a file has since been given another's bytes. A given key follows it. */
  readonly isLost: (digest: string, document: Document.Document) => boolean
  /** Walks afresh each time that it is run. */
  readonly files: Stream.Stream<string | Skipped>
  /** Disk room for the document is held until the scope closes. A failure concerns every file, and ends the batch. */
  readonly accept: (
    found: string | Skipped
  ) => Effect.Effect<Accepted | Skipped, Failure, Docflow.Docflow | Output.Output | Scope.Scope>
}

/** The same name, bytes and settings are the same document, wherever the file lies. */
export const derivedKey = (filename: string, digest: string, settings?: Previews.Settings): string =>
  `${Text.clean(filename, MAX_KEY_NAME)}@${digest}${settings ? `+${spelled(settings)}` : ""}`

const spelled = ({ pages, previewFormat, previewSize, text }: Previews.Settings): string =>
  [previewSize, previewFormat, text, pages].join()

/** A key that was given returns its document as it was first submitted. */
const noteIfUnapplied = (
  { document, settings: had }: Document.Document,
  wanted: Previews.Settings | undefined,
  file: string
): Effect.Effect<void, never, Output.Output> =>
  spelled({ ...had, ...wanted }) === spelled({ ...had })
    ? Effect.void
    : Output.problem(
        `${document} already has this key, and keeps its settings. To apply these, give them to: ${Views.replacing(document, file)}`
      )

/** Taking the file in again does not start a cancelled document. */
export const noteIfCancelled = (
  { document, state }: Document.Document,
  file: string
): Effect.Effect<void, never, Output.Output> =>
  state === "cancelled"
    ? Output.problem(`${document} was cancelled. To start it again, run: ${Views.replacing(document, file)}`)
    : Effect.void

const skip = (file: string, reason: Skipped["reason"]) => (error: Failure) =>
  Effect.succeed(new Skipped({ file, reason, why: error.message }))

const makeAccept = (
  { key, ref, tenant }: Request,
  settings: Previews.Settings | undefined,
  maxInputBytes: number,
  reserve: Reserve
): Batch["accept"] => {
  const [readers, streams] = [Effect.unsafeMakeSemaphore(READERS), Effect.unsafeMakeSemaphore(STREAMS)]
  const submit = Effect.fnUntraced(function* (file: string, upload: FileUpload) {
    const docflow = yield* Docflow.Docflow
    const { bytes, filename } = upload
    // Known beforehand, the digest spares a repeat its copy. A file past the limit is refused unread.
    const digest = bytes > maxInputBytes ? undefined : yield* digestOf(file, upload)
    // A repeat needs no room, so a lack of it counts only if the content is asked for.
    const content = yield* Effect.match(digest ? reserve(bytes) : Effect.void, {
      onSuccess: (): Upload<Skipped | CommandError>["content"] => upload.content,
      onFailure: Stream.fail
    })
    const submission = { ...settings, filename, bytes, digest, tenant, ref, content }
    if (key !== undefined || digest === undefined) {
      const submitted: Docflow.Submitted = yield* docflow.submit({ ...submission, key })
      yield* noteIfUnapplied(submitted.document, settings, file)
      return { ...submitted, file }
    }
    // A document keeps its key when it is replaced, and is then another file's.
    for (let number = 1; ; number++) {
      const successor = number > 1 ? `#${number}` : ""
      const submitted: Docflow.Submitted = yield* docflow.submit({
        ...submission,
        key: derivedKey(filename, digest, settings) + successor
      })
      if (submitted.document.input.digest === digest) return { ...submitted, file }
    }
  })
  const take = (file: string): ReturnType<typeof submit> =>
    Effect.flatMap(uploadOf(file), (upload) =>
      upload.content instanceof Uint8Array ? submit(file, upload) : streams.withPermits(1)(submit(file, upload))
    )
  return (found) =>
    typeof found !== "string"
      ? Effect.succeed(found)
      : Effect.catchTags(readers.withPermits(1)(take(found)), {
          Skipped: (skipped) => Effect.succeed(skipped),
          TooLarge: skip(found, "too_large"),
          KeyConflict: skip(found, "key_conflict"),
          InvalidInput: skip(found, "unreadable")
        })
}

/** Fails, before anything is created, if none of the paths exists. `works` says that a worker runs here too. */
export const makeBatch = Effect.fnUntraced(function* (
  request: Request,
  { works = false } = {}
): Effect.fn.Return<Batch, InvalidInput | CommandError | UsageError | NodeDocflow.SettingError, Output.Output> {
  const { key, out, pages, paths, ref } = request
  yield* Effect.zipRight(Engine.checkStartOptions(request), Engine.checkText("ref", ref, 1024))
  const { maxInputBytes = Docflow.DEFAULT_MAX_INPUT_BYTES, ...options } = yield* Installation.options
  const settings = Previews.merge({ ...options, pages: pages === "none" ? undefined : pages })
  const folders = yield* Installation.folders
  const [missing, given] = yield* rootsOf(paths)
  if (given.length === 0) {
    for (const { message } of missing.slice(0, -1)) yield* Output.problem(message)
    return yield* new CommandError({ message: missing.at(-1)?.message ?? "No path was given." })
  }
  const { blobs, embedded, inBucket } = folders
  const others = [embedded?.home, embedded?.database, out].filter((folder) => folder !== undefined)
  const own = inBucket ? others : [blobs, ...others]
  const roots = yield* withoutOwn(given, own, embedded?.home)
  for (const { path } of given.filter((root) => !roots.includes(root))) {
    if (out !== undefined) yield* refuseAsOutput(path, out)
    yield* Output.problem(`Passing over ${path}: docflow writes there, so it is not an input.`)
  }
  // A worker downloads each input from a bucket to the temporary folder.
  const reserve = makeReserve(inBucket ? (works ? tmpdir() : undefined) : blobs, others)

  return {
    roots,
    folders,
    isLost: (digest, { input }) => key === undefined && input.digest !== digest,
    files: Stream.concat(Stream.fromIterable(missing), walk(roots, own)),
    accept: makeAccept(request, settings, maxInputBytes, reserve)
  }
})
