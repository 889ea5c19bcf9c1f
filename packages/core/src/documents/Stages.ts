/** Defines an application's own stages of the document workflow, for the `stages` option of `Docflow.layer`. */
import type * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import type * as Scope from "effect/Scope"
import type * as Stream from "effect/Stream"
import { type Outcome, RetryPolicy, type Workflow } from "../engine/index.js"
import type { BlobInfo } from "./Blobs.js"
import { MANIFEST, PAGES } from "./internal/groups.js"
import { type Described, INPUT, type Previewed, type StoredArtifact, type Validated } from "./internal/stored.js"

/** The outputs of the built-in stages that another can wait for. */
export interface BuiltIn {
  readonly validate: typeof Validated.Type
  readonly preview: typeof Previewed.Type
  readonly metadata: typeof Described.Type
}

/** What a handler is told. */
export interface Facts<Results> extends Pick<Workflow.Context<unknown>, "run" | "tenant" | "attempt"> {
  readonly document: string
  readonly inputVersion: number
  readonly input: BlobInfo
  /** The outputs of the stages named in `after`, and of validate unless this stage comes before it. */
  readonly results: Results
}

/** What a handler is given. */
export interface Attempt<Results> extends Facts<Results>, Pick<Workflow.Context<unknown>, "note" | "progress"> {
  /** The input or, named as for `download`, an artifact of this attempt or of a stage in `after`. */
  readonly read: (artifact?: string) => Stream.Stream<Uint8Array, Outcome>
  /** The same as a path, which is good until the attempt ends. Do not write to it. */
  readonly localFile: (artifact?: string) => Effect.Effect<string, Outcome>
  /**
   * Publishes `<stage>/<document>/v<input version>/<transform>/<name>`. If an earlier attempt has done so, its artifact
   * is reused and `make` does not run. A name is up to 100 lower-case letters, digits, `_`, `-` and, not first, `.`.
   */
  readonly publish: <R = never>(
    name: string,
    make: Effect.Effect<Uint8Array | string, Outcome, R>
  ) => Effect.Effect<StoredArtifact, Outcome, R>
}

/** Where a stage stands in the workflow, and how it is run. */
export interface Placement<After, Before> {
  /** Stages that must succeed first: validate, preview, metadata, or custom ones defined earlier. */
  readonly after?: ReadonlyArray<After> | undefined
  /** Nothing else parses or serves the input until this stage has succeeded. Any other stage waits for validate. */
  readonly before?: Before
  /** By default the stage's name. */
  readonly queue?: string | undefined
  /** Jobs of its queue at a time, for workers that are not told otherwise. Default 4. */
  readonly concurrency?: number | undefined
  readonly retry?: RetryPolicy.Options | undefined
  /** Part of its artifacts' keys. Change it whenever the same input would give other artifacts. Default `transform-v1`. */
  readonly transform?: string | undefined
}

/** The outputs that a stage's handler gets. */
export type Results<Outputs, After extends keyof Outputs, Before> = Pick<Outputs, After> &
  ([Before] extends [undefined] ? Pick<BuiltIn, "validate"> : unknown)

/** For `stage`. */
export interface Options<Given, After, Before, Output, Encoded, R> extends Placement<After, Before> {
  /** Appears under `outputs` in the document's JSON and its notifications, so keep it small. */
  readonly output?: Schema.Schema<Output, Encoded> | undefined
  /** `new Discard({ fault: "input", reason })` rejects the document. The scope closes when the attempt ends. */
  readonly run: (attempt: Attempt<Given>) => Effect.Effect<NoInfer<Output>, Outcome, R>
}

/** A stage with its types erased and its defaults filled in. */
export interface Stage<R> extends Pick<Placement<string, never>, "concurrency" | "retry"> {
  readonly name: string
  readonly queue: string
  readonly transform: string
  readonly beforeValidate: boolean
  readonly after: ReadonlyArray<string>
  readonly output: Schema.Schema<unknown> | undefined
  readonly run: (attempt: Attempt<unknown>) => Effect.Effect<unknown, Outcome, R | Scope.Scope>
}

/** `R` is what the handlers need. */
export interface Definition<R> {
  readonly version: number
  readonly stages: ReadonlyArray<Stage<R>>
}

/** Custom stages, to which more can be added. */
export interface Stages<Outputs, R> extends Definition<R> {
  /** Returns these stages and one more. Throws if that one is not well defined. */
  readonly stage: <
    const Name extends string,
    After extends keyof Outputs & string = never,
    Before extends "validate" | undefined = undefined,
    Output = void,
    Encoded = Output,
    R2 = never
  >(
    name: Name,
    options: Options<Results<Outputs, After, Before>, After, Before, Output, Encoded, R2>
  ) => Stages<Outputs & { readonly [K in Name]: Output }, R | Exclude<R2, Scope.Scope>>
}

const READING = ["validate", "preview", "metadata"]
const CLOSING = ["finalize", "notify"]
const NAME = /^[A-Za-z][\w-]{0,63}$/
const TRANSFORM = /^[\w-][\w.-]{0,63}$/

const nameFault = (earlier: ReadonlyArray<Stage<unknown>>, name: string): string | undefined => {
  if (!NAME.test(name)) return 'a name is a letter, then up to 63 letters, digits, "_" or "-"'
  // A name becomes a folder, and some file systems ignore case.
  const taken = [INPUT, PAGES, MANIFEST, ...READING, ...CLOSING, ...earlier.map((stage) => stage.name)]
  return taken.some((other) => other.toLowerCase() === name.toLowerCase()) ? "that name is taken" : undefined
}

const edgeFault = (
  earlier: ReadonlyArray<Stage<unknown>>,
  stage: Stage<unknown>,
  parent: string
): string | undefined => {
  const custom = earlier.find(({ name }) => name === parent)
  if (CLOSING.includes(parent)) return `${parent} waits for it, so waiting for ${parent} would be a cycle`
  if (!custom && !READING.includes(parent)) return `it waits for ${parent}, which is not defined before it`
  return stage.beforeValidate && !custom?.beforeValidate
    ? `it comes before validate, so waiting for ${parent} would be a cycle`
    : undefined
}

const stageOf = <Given, Output, Encoded, R>(
  earlier: ReadonlyArray<Stage<unknown>>,
  name: string,
  options: Options<Given, string, string | undefined, Output, Encoded, unknown>
): Stage<R> => {
  const { after = [], before, concurrency, output, queue = name, retry, transform = "transform-v1" } = options
  const stage: Stage<R> = {
    name,
    queue,
    concurrency,
    retry,
    transform,
    after,
    beforeValidate: before !== undefined,
    // The builder's types have already tied the schema and the results to the handler.
    output: output && Schema.make(output.ast),
    run: options.run as Stage<R>["run"]
  }
  const fault =
    nameFault(earlier, name) ??
    (before === undefined || before === "validate" ? undefined : "a stage can only come before validate") ??
    after.map((parent) => edgeFault(earlier, stage, parent)).find(Boolean) ??
    (TRANSFORM.test(transform) ? undefined : 'a transform is up to 64 letters, digits, "_", "-" and, not first, "."')
  if (fault !== undefined) throw new Error(`Cannot add the stage ${JSON.stringify(name)}: ${fault}`)
  RetryPolicy.make(retry)
  return stage
}

const build = <Outputs, R>(version: number, stages: ReadonlyArray<Stage<R>>): Stages<Outputs, R> => ({
  version,
  stages,
  stage: (name, options) => build(version, [...stages, stageOf(stages, name, options)])
})

/** No stages yet. Raise `version`, from 1, to drop a stage or an edge from an installation's plan. */
export const make = ({ version = 1 }: { readonly version?: number | undefined } = {}): Stages<BuiltIn, never> => {
  if (Number.isInteger(version) && version >= 1) return build(version, [])
  throw new Error("The version of the stages must be a whole number from 1")
}
