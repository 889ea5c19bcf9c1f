/** What a pool and its children say to each other. Children import only its types, and so start without Effect. */
import { Converter } from "docflow"
import * as Schema from "effect/Schema"

/** Given to a child as its one argument, in JSON. */
export interface Setup {
  readonly parent: number
  readonly scratch: string
  readonly memoryMiB: number
  readonly maxPixels: number
  readonly maxOutputBytes: number
  readonly libreOffice: string | false | undefined
  readonly confineLibreOffice: boolean
}

export type Question =
  | { readonly operation: "validate" | "metadata" | "countPages" }
  | ({ readonly operation: "preview" } & Converter.View)
  | { readonly operation: "text"; readonly page: number; readonly maxBytes: number }

export type Request = Converter.Source & Question

export const Reply = Schema.Union(
  Schema.TaggedStruct("Done", { result: Schema.Unknown, spent: Schema.Boolean }),
  Schema.TaggedStruct("Failed", {
    reason: Converter.ConverterError.fields.reason,
    message: Schema.String,
    spent: Schema.Boolean
  })
)
/** `spent` asks the pool to give this child no more work. */
export type Reply = typeof Reply.Type

/** A child sends `Ready` once, then for each request any number of notices and one reply. */
export const Message = Schema.Union(
  Reply,
  Schema.TaggedStruct("Ready", {}),
  Schema.TaggedStruct("Notice", { notice: Schema.Unknown })
)
export type Message = typeof Message.Type

export const Validated = Schema.Struct({ mediaType: Schema.String })

export const Previewed = Schema.Struct({
  image: Schema.Uint8ArrayFromSelf.pipe(Schema.filter((image) => image.length > 0))
})

export const Counted = Schema.Struct({ pages: Schema.NonNegativeInt })

/** The text of some pages. `next` is the page at which to go on, if there is more. */
export const Stretch = Schema.Struct({
  utf8: Schema.Uint8ArrayFromSelf,
  blank: Schema.Boolean,
  truncated: Schema.Boolean,
  next: Schema.optional(Schema.Number)
})
export type Stretch = typeof Stretch.Type
