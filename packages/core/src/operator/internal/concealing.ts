/**
 * What a principal is not shown of its results. A tenant's learns nothing of the installation: no path, worker or queue,
 * and of a failure only its reason, since the message may name folders and hosts. A rejection's is about the input.
 */
import * as Arr from "effect/Array"
import * as Record from "effect/Record"
import * as Schema from "effect/Schema"
import type { Document } from "../../documents/Document.js"
import type * as EventLog from "../../documents/EventLog.js"
import { Model } from "../../engine/index.js"
import type * as DeadLetters from "../DeadLetters.js"
import type { Blocker, Explanation, Kind } from "../Diagnosis.js"
import type { Submitted } from "../Docflow.js"
import * as History from "../History.js"
import type * as Jobs from "../Jobs.js"
import type * as Search from "../Search.js"

type Data = EventLog.Event["data"]

const standing = <A extends { readonly state: string }>(given: A): A =>
  given.state === "rejected" ? given : { ...given, message: undefined }

const data = <A extends Data>(given: A): A => ({
  ...standing(given),
  artifacts: given.artifacts.map((artifact) => ({ ...artifact, path: undefined })),
  rebuild: given.rebuild && { ...given.rebuild, stages: Record.map(given.rebuild.stages, standing) }
})

export const document = (given: Document): Document => ({ ...data(given), stages: Record.map(given.stages, standing) })

export const documents = (page: Search.Page): Search.Page => ({ ...page, documents: page.documents.map(document) })

export const submitted = (given: Submitted): Submitted => ({ ...given, document: document(given.document) })

export const event = <A extends { readonly data: Data }>(given: A): A => ({ ...given, data: data(given.data) })

export const entries = <A extends History.Entry | Jobs.Entry>(given: ReadonlyArray<A>): ReadonlyArray<A> =>
  given.map((entry) =>
    entry.event === "attempt"
      ? { ...entry, worker: undefined, message: History.CUT_SHORT.includes(entry.outcome) ? entry.message : undefined }
      : entry
  )

const isOfFailure = Schema.is(Model.DeadLetter)

/** A hook's input repeats the message of the failure that started it. */
const input = (given: unknown): unknown => (isOfFailure(given) ? { ...given, message: undefined } : given)

export const job = (given: Jobs.View): Jobs.View => ({
  ...standing(given),
  input: input(given.input),
  stages: Record.map(given.stages, standing)
})

export const jobs = (page: Jobs.Page): Jobs.Page => ({ ...page, jobs: page.jobs.map(job) })

const UNSAID = { worker: undefined, message: undefined }

export const letter = (given: DeadLetters.Entry): DeadLetters.Entry => ({
  ...given,
  ...UNSAID,
  input: input(given.input),
  errors: given.errors.map((error) => ({ ...error, ...UNSAID }))
})

export const letters = (page: DeadLetters.Page): DeadLetters.Page => ({ ...page, entries: page.entries.map(letter) })

const OF_THE_RUN: ReadonlyArray<Kind> = ["completed", "failed", "cancelled", "retry_delay", "scheduled", "dependency"]

const blocker = (given: Blocker): Blocker => {
  const { kind, message, run, stage } = given
  if (kind === "rejected") return given
  // A failure's own message follows its reason and a colon.
  if (OF_THE_RUN.includes(kind)) return { ...given, message: message.replace(/: .*/s, ".") }
  return kind === "running"
    ? { kind, run, stage, message: "It is running." }
    : { kind: "queued", run, stage, message: "It waits for its turn." }
}

export const explanation = (given: Explanation): Explanation => ({
  ...given,
  blockers: Arr.dedupeAdjacentWith(given.blockers.map(blocker), (a, b) => JSON.stringify(a) === JSON.stringify(b))
})

/** For a principal that may not read, which could otherwise repeat a submit to get all that has been made since. */
export const receipt = (given: Submitted): Submitted => ({
  ...given,
  document: { ...given.document, metadata: undefined, outputs: undefined, artifacts: [], warnings: [] }
})
