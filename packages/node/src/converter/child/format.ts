import type { Converter } from "docflow"
import type { Pixels } from "./encode.js"
import type { Input } from "./input.js"

export type Description = Pick<Converter.Metadata, "title" | "author" | "createdAt" | "modifiedAt">
export type Facts = Omit<Converter.Metadata, "mediaType" | "bytes">

/** A document that has opened. It may serve several requests, one at a time. Pages count from 1. */
export interface Opened {
  readonly metadata: () => Promise<Facts>
  /** How many pages `render` can show. */
  readonly countPages: () => Promise<number>
  /**
   * `size` is the most that will be shown of the longer side, in pixels. A larger picture is shrunk afterwards.
   * The pixels last until the next call on any document.
   */
  readonly render: (page: number, size: number) => Promise<Pixels>
  readonly text?: (page: number) => Promise<string>
  readonly close?: () => void
}

/** What the converter can do with one family of media types. Each method throws a `Failure` or succeeds. */
export interface Format {
  /** This is validation, so it should be cheap. The input stays readable until `close`. */
  readonly open: (input: Input) => Promise<Opened>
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
