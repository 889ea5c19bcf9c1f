/** A Converter that parses nothing. Unless a script says otherwise, every file is a PDF of one blank page. */
import { readFileSync } from "node:fs"
import { Blobs, Converter } from "docflow"
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import type { MemoryBlobs } from "../MemoryBlobs.js"

/** White, 6 by 8 pixels. */
const BLANK_PNG =
  "iVBORw0KGgoAAAANSUhEUgAAAAYAAAAICAIAAABVpBlvAAAACXBIWXMAAAPoAAAD6AG1e1JrAAAAD0lEQVQImWP4jwEYBoMQAJhOj3GyJeZJAAAAAElFTkSuQmCC"

interface Answers {
  readonly validate: { readonly mediaType: string }
  readonly preview: Converter.Preview
  readonly metadata: Converter.Metadata
  /** Called only if the script has it. Otherwise no file has text. */
  readonly text: Converter.TextLayer
}
/** A method that can be scripted. */
export type Operation = keyof Answers

/** One call, as a script is told of it. */
export interface Call {
  readonly operation: Operation
  /** Among the calls of this operation, from 1. */
  readonly number: number
  readonly content: Uint8Array
  /** What a preview was asked to show. */
  readonly view?: Converter.View | undefined
}

/** Each may fail its call, hold it up, or give fields of the answer. What it leaves out is as usual. */
export type Script = {
  readonly [K in Operation]?: // biome-ignore lint/suspicious/noConfusingVoidType: a script may be any effect that gives nothing
  ((call: Call) => Effect.Effect<Partial<Answers[K]> | void, Converter.ConverterError> | undefined) | undefined
}

/** The Converter, and what a test needs to watch and steer it. */
export interface Service extends Converter.Service {
  /** Oldest first, failed ones included. */
  readonly calls: ReadonlyArray<Call>
  /** Replaces the script. */
  readonly script: (script: Script) => Effect.Effect<void>
}

/** The service's tag. */
export class FakeConverter extends Context.Tag("docflow/testing/FakeConverter")<FakeConverter, Service>() {}

/** An error for a script to fail with. */
export const error = (reason: Converter.ConverterError["reason"]): Converter.ConverterError =>
  new Converter.ConverterError({ reason, message: `The converter says ${reason}.`, exit: "ok" })

/** It reads real files, or else those of `memory`. */
export const make = (initial: Script = {}, memory?: Pick<MemoryBlobs, "readLocalFile">): Service => {
  const calls: Array<Call> = []
  const counts = { validate: 0, preview: 0, metadata: 0, text: 0 }
  let script = initial

  const answer = <K extends Operation>(
    operation: K,
    { path }: Converter.Source,
    usual: Answers[K],
    view?: Converter.View
  ): Effect.Effect<Answers[K], Converter.ConverterError> =>
    Effect.suspend(() => {
      const content = memory ? memory.readLocalFile(path) : readFileSync(path)
      if (content === undefined) return error("converter_crashed")
      const call = { operation, number: ++counts[operation], content, ...(view && { view }) }
      calls.push(call)
      const scripted: Effect.Effect<unknown, Converter.ConverterError> = script[operation]?.(call) ?? Effect.void
      return Effect.map(scripted, (fields) => Object.assign({}, usual, fields))
    })

  return {
    transforms: { preview: "transform-v2", metadata: "transform-v1" },
    validate: (source) => answer("validate", source, { mediaType: "application/pdf" }),
    preview: (source, view) => answer("preview", source, { image: Buffer.from(BLANK_PNG, "base64") }, view),
    metadata: (source) => answer("metadata", source, { mediaType: source.mediaType, bytes: source.bytes, pages: 1 }),
    text: (source) =>
      Effect.suspend(() =>
        script.text ? answer("text", source, { utf8: new Uint8Array(0), truncated: false }) : Effect.succeed(undefined)
      ),
    calls,
    script: (next) =>
      Effect.sync(() => {
        script = next
      })
  }
}

/** Provides it both as the Converter and under its own tag. */
export const layer = (script?: Script): Layer.Layer<Converter.Converter | FakeConverter, never, Blobs.Blobs> =>
  Layer.effectContext(
    Effect.map(Blobs.Blobs, (blobs: Blobs.Service | MemoryBlobs) => {
      const fake = make(script, "readLocalFile" in blobs ? blobs : undefined)
      return Context.add(Context.make(FakeConverter, fake), Converter.Converter, fake)
    })
  )
