/** Runs an application's own stage. Its stored result is its output and its artifacts, which any process can read. */
import * as Effect from "effect/Effect"
import * as Either from "effect/Either"
import * as Schema from "effect/Schema"
import * as Scope from "effect/Scope"
import * as Stream from "effect/Stream"
import { Discard, type Model, type Outcome, type Workflow } from "../../engine/index.js"
import type * as Blobs from "../Blobs.js"
import type * as Stages from "../Stages.js"
import { artifactOf, blobTrouble, checkInput } from "./artifacts.js"
import { artifactsOf, checkWhole, choose, isCustom, type Listed } from "./files.js"
import { CustomResult, INPUT, type Input } from "./stored.js"

/** A notification is a stage's result, which holds 256 KiB. The custom stages share this much of it equally. */
const NOTIFICATION_ROOM = 192 * 1024
/** Lower case, since some file systems would take two names for one. */
const ARTIFACT_NAME = /^[a-z0-9_-][a-z0-9._-]{0,99}$/

type Attempt = Workflow.Attempt<Input, Model.Results>
type Result = typeof CustomResult.Type
type Files = Pick<Stages.Attempt<unknown>, "read" | "localFile" | "publish">

/** Trying again cannot help until the handler is mended. */
const misuse = (reason: string, message: string): Discard => new Discard({ fault: "environment", reason, message })

const makeFiles = (
  blobs: Blobs.Service,
  stage: Stages.Stage<unknown>,
  attempt: Attempt,
  scope: Scope.Scope
): Files & { readonly published: () => Result["artifacts"] } => {
  const earlier = artifactsOf(Object.keys(attempt.results), attempt.results)
  const published = new Map<string, Result["artifacts"][number]>()
  const checked = new Map<string, string>()
  const edition = attempt.input.rebuild?.editions[stage.name]
  const folder = edition ? `${stage.transform}-r${edition}` : stage.transform

  const check = Effect.fnUntraced(function* (wanted: string): Effect.fn.Return<string, Outcome> {
    if (wanted === INPUT) return yield* Effect.as(checkInput(blobs, attempt.input), attempt.input.blob)
    const own = [...published.values()].map((artifact): Listed => ({ stage: stage.name, ...artifact }))
    const found = yield* Either.mapLeft(choose([...earlier, ...own], wanted), (why) => misuse("invalid_artifact", why))
    return yield* Effect.as(Effect.mapError(checkWhole(blobs, found), blobTrouble), found.key)
  })
  const keyOf = Effect.fnUntraced(function* (wanted: string = INPUT): Effect.fn.Return<string, Outcome> {
    const key = checked.get(wanted) ?? (yield* check(wanted))
    checked.set(wanted, key)
    return key
  })
  const fetch = (key: string): Effect.Effect<string, Outcome> =>
    Effect.mapError(Scope.extend(blobs.localFile(key), scope), blobTrouble)

  return {
    read: (wanted) => Stream.flatMap(keyOf(wanted), (key) => Stream.mapError(blobs.read(key), blobTrouble)),
    localFile: (wanted = INPUT) =>
      wanted === INPUT
        ? Effect.tap(fetch(attempt.input.blob), (path) => checkInput(blobs, attempt.input, path))
        : Effect.flatMap(keyOf(wanted), fetch),
    publish: Effect.fnUntraced(function* (name, make) {
      if (!ARTIFACT_NAME.test(name)) {
        const rule = 'An artifact\'s name is up to 100 lower-case letters, digits, "_", "-" and, not first, ".".'
        return yield* misuse("invalid_artifact", rule)
      }
      const content = Effect.map(make, (made) => (typeof made === "string" ? new TextEncoder().encode(made) : made))
      const { artifact } = yield* artifactOf({ blobs }, attempt, [stage.name, `${folder}/${name}`], content)
      published.set(name, { name, ...artifact })
      return artifact
    }),
    published: () => [...published.values()].sort((a, b) => (a.name < b.name ? -1 : 1))
  }
}

export const resultSchemaOf = ({ output }: Stages.Stage<unknown>): Schema.Schema<Result> =>
  output ? Schema.make(Schema.Struct({ ...CustomResult.fields, output }).ast) : CustomResult

/** A notification is JSON text inside JSON. A result that does not encode counts as 0, and the engine says why. */
const sizeInNotification = (blobs: Blobs.Service, stage: Stages.Stage<unknown>, result: Result): number =>
  Either.try(() => {
    const { artifacts, output } = Schema.encodeSync(resultSchemaOf(stage))(result)
    const shown = artifacts.map((artifact) => ({ stage: stage.name, ...artifact, path: blobs.pathOf(artifact.key) }))
    return JSON.stringify(JSON.stringify([output, shown])).length
  }).pipe(Either.getOrElse(() => 0))

/** `count` is how many custom stages the workflow has. */
export const run = Effect.fnUntraced(function* <R>(
  blobs: Blobs.Service,
  stage: Stages.Stage<R>,
  count: number,
  attempt: Attempt
): Effect.fn.Return<Result, Outcome, R | Scope.Scope> {
  const { bytes, digest, document, version } = attempt.input
  const { published, ...files } = makeFiles(blobs, stage, attempt, yield* Effect.scope)
  const results = Object.fromEntries(
    Object.entries(attempt.results).map(([name, result]) => [name, isCustom(result) ? result.output : result])
  )
  const facts = { document, inputVersion: version, input: { digest, bytes }, results }
  const output = yield* stage.run({ ...attempt, ...facts, ...files })
  const result = { output: stage.output && output, transform: stage.transform, artifacts: published() }
  const room = Math.floor(NOTIFICATION_ROOM / count)
  if (sizeInNotification(blobs, stage, result) <= room) return result
  const message = `The stage's output and list of artifacts are over its ${Math.floor(room / 1024)} KiB of the notification. Publish a large output as an artifact, and many artifacts as one.`
  return yield* misuse("invalid_output", message)
})
