import type { Converter } from "docflow"
import type { Input } from "./input.js"

export const PREVIEW_PIXELS = 1024

export type Description = Pick<Converter.Metadata, "title" | "author" | "createdAt" | "modifiedAt">
export type Facts = Omit<Converter.Metadata, "mediaType" | "bytes">

/** What the converter can do with one family of media types. Each method throws a `Failure` or succeeds. */
export interface Format {
  readonly validate: (input: Input) => Promise<unknown>
  readonly preview: (input: Input) => Promise<Uint8Array>
  readonly metadata: (input: Input) => Promise<Facts>
}

const FIELDS = ["title", "author", "createdAt", "modifiedAt"] as const

/** Far more than is ever stored. It only bounds the message to the parent. */
const MAX_TEXT = 65_536

const hasText = (value: string | undefined): value is string => /[^\s\0]/.test(value ?? "")

/** Takes each field from `first`, or where it is blank there, from `second`, which is read only if needed. */
export const describe = (first: Description, second: () => Description): Description => {
  const sources = FIELDS.every((field) => hasText(first[field])) ? [first] : [first, second()]
  return Object.fromEntries(
    FIELDS.flatMap((field) => {
      const value = sources.map((source) => source[field]).find(hasText)
      return value === undefined ? [] : [[field, value.slice(0, MAX_TEXT)]]
    })
  )
}
