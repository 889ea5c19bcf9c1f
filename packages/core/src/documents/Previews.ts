/** What is made of a document: the size and format of its previews, which pages get one, and whether its text is kept. */
import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import { InvalidInput } from "../engine/index.js"
import { BlobInfo } from "./Blobs.js"

/** Of a preview's file. */
export const Format = Schema.Literal("png", "webp", "jpeg")
export type Format = typeof Format.Type

const MIN_SIZE = 16
const MAX_SIZE = 8192

/** Pixels on the longer side. */
export const Size = Schema.Int.pipe(Schema.between(MIN_SIZE, MAX_SIZE))

/** How a preview is to look. */
export const Rendering = Schema.Struct({ size: Size, format: Format })
export type Rendering = typeof Rendering.Type

/** @internal */
export const DEFAULT_RENDERING: Rendering = { size: 1024, format: "png" }

/** @internal Of a document's text, as UTF-8. */
export const MAX_TEXT_BYTES = 32 * 2 ** 20
/** @internal Page previews of one document. */
export const MAX_PAGES = 50_000

/** @internal */
export const EXTENSIONS: Readonly<Record<Format, string>> = { png: "png", webp: "webp", jpeg: "jpg" }

/** @internal Both ends count. */
export interface Range {
  readonly first: number
  readonly last: number
}

/** @internal Reads `all`, `7`, `2-9` or `10-`. */
export const rangeOf = (pages: string): Range | undefined => {
  const match = /^([1-9]\d{0,8})(?:(-)([1-9]\d{0,8})?)?$/.exec(pages === "all" ? "1-" : pages)
  if (match === null) return undefined
  const first = Number(match[1])
  const last = match[2] ? Number(match[3] ?? Number.POSITIVE_INFINITY) : first
  return first <= last ? { first, last } : undefined
}

/** `all`, `none`, a page such as `7`, or a range such as `2-9` or `10-`. */
export const Pages = Schema.String.pipe(Schema.filter((pages) => pages === "none" || rangeOf(pages) !== undefined))

/** Each that a submitter gives is kept with the document, and holds for every worker. */
export const Settings = Schema.Struct({
  /** Default 1024. */
  previewSize: Schema.optional(Size),
  /** Default `png`. */
  previewFormat: Schema.optional(Format),
  /** Whether a PDF's text layer becomes an artifact. Default true. */
  text: Schema.optional(Schema.Boolean),
  /** The pages that get a preview each: `all`, `7`, `2-9`, `10-` or, by default, `none`. */
  pages: Schema.optional(Pages)
})
export type Settings = typeof Settings.Type

/** @internal What a valid value is, as the end of a sentence. */
export const EXPECTED: Readonly<Record<keyof Settings, string>> = {
  previewSize: `a whole number from ${MIN_SIZE} to ${MAX_SIZE}`,
  previewFormat: "png, webp or jpeg",
  text: "true or false",
  pages: "all, none, a page such as 7, or a range such as 2-9 or 10-"
}

const isSettings = Schema.is(Settings)
const NAMES = Object.keys(EXPECTED) as ReadonlyArray<keyof Settings>

/** @internal */
export const check = (given: Settings): Effect.Effect<void, InvalidInput> => {
  const name = NAMES.find((each) => !isSettings({ [each]: given[each] }))
  return name ? new InvalidInput({ message: `The setting ${name} must be ${EXPECTED[name]}.` }) : Effect.void
}

/** @internal Each setting from the first source that gives it, and nothing else of theirs. Undefined if none gives any. */
export const merge = (...sources: ReadonlyArray<Settings | undefined>): Settings | undefined => {
  const entries = NAMES.flatMap((name) => {
    const value = sources.find((source) => source?.[name] !== undefined)?.[name]
    return value === undefined ? [] : [[name, value] as const]
  })
  return entries.length > 0 ? Object.fromEntries(entries) : undefined
}

/** @internal */
export const renderingOf = (settings: Settings | undefined): Rendering => ({
  size: settings?.previewSize ?? DEFAULT_RENDERING.size,
  format: settings?.previewFormat ?? DEFAULT_RENDERING.format
})

/** @internal With the format's extension, this tells renderings apart in keys: `transform-v2`, or `transform-v2-512px`. */
export const transformOf = (transform: string, { size }: Rendering): string =>
  size === DEFAULT_RENDERING.size ? transform : `${transform}-${size}px`

/** The preview of one page, as a manifest lists it. */
export const Page = Schema.Struct({ page: Schema.Number, key: Schema.String, ...BlobInfo.fields })
export type Page = typeof Page.Type

/** The JSON of the `manifest` artifact. Both lists are in order. */
export const Manifest = Schema.Struct({ pages: Schema.Array(Page), unreadable: Schema.Array(Schema.Number) })
export type Manifest = typeof Manifest.Type
