/** The port to whatever parses a document's bytes. */
import * as Context from "effect/Context"
import type * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import { Discard, type Outcome, Retry } from "../engine/index.js"
import type { Rendering } from "./Previews.js"

/** What a document says of itself. */
export const Metadata = Schema.Struct({
  mediaType: Schema.String,
  bytes: Schema.Number,
  pages: Schema.optional(Schema.Number),
  /** Of the first page as displayed: pixels for an image, points for a PDF. */
  width: Schema.optional(Schema.Number),
  height: Schema.optional(Schema.Number),
  title: Schema.optional(Schema.String),
  author: Schema.optional(Schema.String),
  /** ISO 8601, with an offset only where the document gives one. */
  createdAt: Schema.optional(Schema.String),
  modifiedAt: Schema.optional(Schema.String)
})
export type Metadata = typeof Metadata.Type

/** Verdicts on a document's bytes. Only these reject it. */
export const Rejection = Schema.Literal("corrupt", "encrypted_unsupported", "unsupported_type")
export type Rejection = typeof Rejection.Type

/** Budgets that the same bytes would pass again, until an operator raises them. */
export const Limit = Schema.Literal("deadline_exceeded", "memory_limit", "pixel_limit", "output_limit")
export type Limit = typeof Limit.Type

/** Trouble that may pass by itself. */
export const Outage = Schema.Literal("converter_unavailable", "converter_crashed")
export type Outage = typeof Outage.Type

/** The document is sound, but what would draw it is not installed. It completes with a warning and no preview. */
export const PreviewUnavailable = Schema.Literal("preview_unavailable")

/** How the converter's process came out of a request: `ok` if it answered, `killed` if docflow ended it. */
export const ExitClass = Schema.Literal("ok", "error", "signal", "killed", "not_started")
export type ExitClass = typeof ExitClass.Type

/** Why a call of the converter gave no answer. */
export class ConverterError extends Schema.TaggedError<ConverterError>()("ConverterError", {
  reason: Schema.Union(Rejection, Limit, Outage, PreviewUnavailable),
  /** The cause and, for a limit, its value and setting. Never any of the document's content. */
  message: Schema.String,
  exit: ExitClass
}) {}

/** @internal A verdict rejects the document, a limit fails it, and an outage is tried again. */
export const outcomeOf = ({ message, reason }: ConverterError): Outcome => {
  if (Schema.is(Rejection)(reason)) return new Discard({ fault: "input", reason, message })
  return Schema.is(Limit)(reason)
    ? new Discard({ fault: "environment", reason, message })
    : new Retry({ reason, message })
}

/** The file to read. */
export interface Source {
  /** A local file, whose name says nothing of its type. */
  readonly path: string
  readonly bytes: number
}

/** A file that `validate` has passed. */
export interface TypedSource extends Source {
  readonly mediaType: string
}

/** Which page to draw, and how. */
export interface View extends Rendering {
  /** From 1. */
  readonly page: number
}

/** What `preview` gives. */
export interface Preview {
  /** The page, upright, on white, in the format that was asked for and no larger than the size. Never empty. */
  readonly image: Uint8Array
}

/** What `text` gives. */
export interface TextLayer {
  /** Pages are separated by form feeds. */
  readonly utf8: Uint8Array
  /** Whether the document has more than was allowed. */
  readonly truncated: boolean
}

/** Interrupting a call ends the work behind it, processes and scratch files included, before it returns. */
export interface Service {
  /** Part of each artifact's key, such as `transform-v2`. It changes whenever the same input would give other output. */
  readonly transforms: { readonly preview: string; readonly metadata: string }
  /** Tells the type from the content, and checks that the document opens. */
  readonly validate: (source: Source) => Effect.Effect<{ readonly mediaType: string }, ConverterError>
  /** The stages always give `view`. Without it, the first page as a PNG of 1024 px. */
  readonly preview: (source: TypedSource, view?: View) => Effect.Effect<Preview, ConverterError>
  /** Text comes back as the document has it; the metadata stage cleans and bounds it. */
  readonly metadata: (source: TypedSource) => Effect.Effect<Metadata, ConverterError>
  /** How many pages `preview` can show. Without this method, as many as the metadata says. */
  readonly countPages?: (source: TypedSource) => Effect.Effect<number, ConverterError>
  /** Up to `maxBytes` of the document's text, or undefined if it has none. */
  readonly text?: (source: TypedSource, maxBytes: number) => Effect.Effect<TextLayer | undefined, ConverterError>
  /** What it cannot do on this machine for want of a program. `doctor` shows each as a warning. */
  readonly shortcomings?: () => ReadonlyArray<{ readonly message: string; readonly remedy: string }>
}

/** The port's tag. */
export class Converter extends Context.Tag("docflow/Converter")<Converter, Service>() {}
