/** Searching for documents. */
import * as Duration from "effect/Duration"
import type { Document, State } from "../documents/Document.js"
import { DOCUMENT } from "../documents/internal/stored.js"
import { Model, type Reader, Rules, Text } from "../engine/index.js"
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

const OPEN = Model.RunState.literals.filter((state) => Rules.isOpen({ state }))
const UNFINISHED = ["active", "rejected", "failed", "cancelled"] as const

/** Where no state is given, the other fields may rule some out, and saying so spares a look at each of those documents. */
const standingOf = ({ reason, stage, state, stuckFor }: Filter): Pick<Reader.RunFilter, "states" | "started"> => {
  if (state === "queued" || state === "running") return { states: ["active"], started: state === "running" }
  if (state) return { states: [state] }
  if (stuckFor !== undefined) return { states: OPEN }
  return { states: (reason ?? stage) === undefined ? undefined : UNFINISHED }
}

/** @internal */
export const toRunFilter = ({ cursor, name, reason, stage, state, stuckFor, tenant }: Filter): Reader.RunFilter => ({
  subject: {
    kind: DOCUMENT,
    current: true,
    contains: name === undefined ? undefined : Text.fold(name)
  },
  ...standingOf({ reason, stage, state, stuckFor }),
  stage: stage === undefined ? undefined : { name: stage, states: ["pending", "failed", "rejected", "cancelled"] },
  jobAgeMs: stuckFor === undefined ? undefined : Duration.toMillis(stuckFor),
  reason,
  tenant,
  before: cursor
})
