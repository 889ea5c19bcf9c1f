/** What a pool and its children say to each other. Children import only its types, and so start without Effect. */
import { Converter } from "docflow"
import * as Schema from "effect/Schema"

export type Operation = "validate" | "preview" | "metadata"

/** Given to a child as its one argument, in JSON. */
export interface Setup {
  readonly parent: number
  readonly scratch: string
  readonly memoryMiB: number
  readonly maxPixels: number
  readonly maxOutputBytes: number
}

export interface Request extends Converter.Source {
  readonly operation: Operation
}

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

export const Previewed = Schema.Struct({ png: Schema.Uint8ArrayFromSelf.pipe(Schema.filter((png) => png.length > 0)) })
