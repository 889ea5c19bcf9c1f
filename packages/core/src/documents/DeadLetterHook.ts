/** Tells an application that a document has become a dead letter. */
import type * as Effect from "effect/Effect"
import type { Outcome } from "../engine/index.js"

/** What `onDeadLetter` is told of a document, or a rebuild of one, that has failed. */
export interface Added {
  /** Of the entry. By the time that the hook runs, someone may have retried it. */
  readonly id: string
  readonly document: string
  readonly inputVersion: number
  /** True if only a rebuild has failed. The document is then still `completed`. */
  readonly rebuild: boolean
  readonly stage: string
  readonly reason: string
  readonly message: string | undefined
}

/** A job of its own, committed with the failure and tried again until it succeeds or is a dead letter itself. */
export type Hook<R> = (added: Added) => Effect.Effect<unknown, Outcome, R>
