/** How the pages that were asked for are shared out among jobs. */
import * as Arr from "effect/Array"
import { type Range, rangeOf } from "../Previews.js"
import type { Input } from "./stored.js"

export const PAGES = "pages"
export const MANIFEST = "manifest"

/** Each job fetches and opens the file once, so there are few; but enough to spread over workers and show progress. */
const GROUPS = 20
const MIN_GROUP = 10
/** A job's result lists its pages, and holds 256 KiB. */
const MAX_GROUP = 500

export const wantedOf = ({ settings }: Input): Range | undefined => rangeOf(settings?.pages ?? "none")

/** The optional stages of a run with this input. */
export const stagesFor = (input: Input): ReadonlyArray<string> => (wantedOf(input) ? [PAGES, MANIFEST] : [])

/** How many of the pages that were asked for exist, in a document that has `count`. */
export const totalOf = ({ first, last }: Range, count: number): number => Math.max(0, Math.min(last, count) - first + 1)

const sizeOf = (total: number): number => Math.min(Math.max(Math.ceil(total / GROUPS), MIN_GROUP), MAX_GROUP)

/** The pages in that many groups. The short group is the first, so whichever have ended, no fewer pages have. */
export const pagesIn = (groups: number, total: number): number =>
  Math.max(0, total - (Math.ceil(total / sizeOf(total)) - groups) * sizeOf(total))

export const groupsOf = (first: number, total: number): Array<Range> =>
  total === 0
    ? []
    : Arr.makeBy(Math.ceil(total / sizeOf(total)), (index) => ({
        first: first + pagesIn(index, total),
        last: first + pagesIn(index + 1, total) - 1
      }))
