/** Custom document stages whose handlers are async functions. Their outputs are JSON. */
import type { Readable } from "node:stream"
import { type Document, Stages as Effectful, type Outcome } from "docflow"
import * as Effect from "effect/Effect"
import type * as Scope from "effect/Scope"
import { json, type Reporting, reporting } from "./definitions.js"
import { fromAsync, makeRunner, readableOf } from "./internal/bridge.js"
import { retryPolicy as retry } from "./internal/names.js"
import { checked, only } from "./internal/strict.js"

type Made = Uint8Array | string

/** What a custom stage's handler is given. */
export interface StageAttempt<Results> extends Effectful.Facts<Results>, Reporting {
  /** The input or, named as for `download`, an artifact of this attempt or of a stage in `after`. */
  readonly read: (artifact?: string) => Readable
  /** The same as a path, which is good until the attempt ends. Do not write to it. */
  readonly localFile: (artifact?: string) => Promise<string>
  /** Publishes an artifact under a lower-case file name. If an earlier attempt has done so, `make` is not called. */
  readonly publish: (
    name: string,
    make: () => Made | PromiseLike<Made>
  ) => Promise<Pick<Document.Artifact, "key" | "digest" | "bytes">>
}

/** For the option `stages` of `open`. */
export interface Stages<Outputs> extends Effectful.Definition<never> {
  /** Returns these stages and one more. Throws if that one is not well defined. */
  readonly stage: <
    const Name extends string,
    Output,
    After extends keyof Outputs & string = never,
    Before extends "validate" | undefined = undefined
  >(
    name: Name,
    options: Effectful.Placement<After, Before> & {
      /** What it returns appears under `outputs` in the document. `Discard` with the fault `input` rejects the document. */
      readonly run: (attempt: StageAttempt<Effectful.Results<Outputs, After, Before>>) => Output | PromiseLike<Output>
    }
  ) => Stages<Outputs & { readonly [K in Name]: Output }>
}

const adapt = <Results, Output>(
  handler: (attempt: StageAttempt<Results>) => Output | PromiseLike<Output>
): ((attempt: Effectful.Attempt<Results>) => Effect.Effect<Output, Outcome, Scope.Scope>) =>
  Effect.fnUntraced(function* (attempt) {
    const { close, run } = makeRunner(yield* Effect.runtime(), "The attempt has ended.")
    const streams: Array<Readable> = []
    yield* Effect.addFinalizer(() => {
      for (const stream of streams) stream.destroy()
      return close
    })
    return yield* fromAsync((signal) =>
      handler({
        ...attempt,
        ...reporting(attempt, signal),
        read: (artifact) => {
          const stream = readableOf(attempt.read(artifact))
          streams.push(stream)
          return stream
        },
        localFile: (artifact) => run(() => attempt.localFile(artifact), { signal }),
        publish: (name, make) =>
          run(
            () =>
              attempt.publish(
                name,
                fromAsync(() => make())
              ),
            { signal }
          )
      })
    )
  })

const STAGE = only<Effectful.Placement<string, string> & { run: unknown }>()(
  ["run", "after", "before", "queue", "concurrency", "retry", "transform"],
  { retry }
)

const build = <Outputs>(stages: Effectful.Stages<Outputs, never>): Stages<Outputs> => ({
  ...stages,
  stage: (name, options) =>
    build(stages.stage(name, { ...checked(STAGE, options), output: json(), run: adapt(options.run) }))
})

/** No stages yet. Raise `version`, from 1, to drop a stage or an edge from an installation's plan. */
export const defineStages = (options?: { readonly version?: number | undefined }): Stages<Effectful.BuiltIn> =>
  build(Effectful.make(options))
