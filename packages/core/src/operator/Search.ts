/** Searching for documents. */
import * as Duration from "effect/Duration"
import type { Document, State } from "../documents/Document.js"
import { DOCUMENT } from "../documents/internal/stored.js"
import { type Reader, Text } from "../engine/index.js"
import type { Paging } from "./internal/paging.js"

/** @internal */
export const DEFAULT_LIMIT = 50
/** @internal */
export const MAX_LIMIT = 1000

/** A document must match every field that is given. */
export interface Filter extends Paging {
  readonly state?: State | undefined
  /** The stage that it is at, or at which it stopped. */
  readonly stage?: string | undefined
  /** Why it stopped, or why a stage's last attempt did not succeed. */
  readonly reason?: string | undefined
  /** One of its stages has been due, running or retrying for at least this long. */
  readonly stuckFor?: Duration.DurationInput | undefined
  /** Part of its filename, in any letter case. */
  readonly name?: string | undefined
  readonly tenant?: string | undefined
}

/** What `list` gives. */
export interface Page {
  /** Newest input first. */
  readonly documents: ReadonlyArray<Document>
  /** Absent on the last page. */
  readonly next: string | undefined
}

const OPEN = ["active", "failed"] as const
const UNFINISHED = ["active", "rejected", "failed", "cancelled"] as const

/** @internal */
export const toRunFilter = ({ cursor, name, reason, stage, state, stuckFor, tenant }: Filter): Reader.RunFilter => ({
  subject: {
    kind: DOCUMENT,
    current: true,
    contains: name === undefined ? undefined : Text.fold(name)
  },
  ...(state === "queued" || state === "running"
    ? { states: ["active"], started: state === "running" }
    : // No completed document has any of these, and saying so spares a look at each.
      {
        states: state
          ? [state]
          : stuckFor !== undefined
            ? OPEN
            : (reason ?? stage) === undefined
              ? undefined
              : UNFINISHED
      }),
  stage: stage === undefined ? undefined : { name: stage, states: ["pending", "failed", "rejected", "cancelled"] },
  jobAgeMs: stuckFor === undefined ? undefined : Duration.toMillis(stuckFor),
  reason,
  tenant,
  before: cursor
})
