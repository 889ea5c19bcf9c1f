/** Whether an input version's files are still kept, and how they are removed. */
import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import type { Change, Model, Reader } from "../../engine/index.js"
import type * as Blobs from "../Blobs.js"
import { DocumentBody, Input, REPLACED } from "./stored.js"

export const Retention = Schema.Literal("kept", "removing", "removed")
export type Retention = typeof Retention.Type

type View = Pick<Reader.RunView, "run" | "subject">

export const bodyOf = (record: Model.StoredRecord): DocumentBody => decodeBody(record.body)
const decodeBody = Schema.decodeUnknownSync(DocumentBody)
const isInput = Schema.is(Input)

/** Undefined for a hook's run. */
export const inputOf = ({ input }: Model.Run): Input | undefined => (isInput(input) ? input : undefined)

/** A cancelled run can never commit again, so the cancel is itself the tombstone of its version's artifacts. */
export const isDiscarded = (run: Model.Run): boolean =>
  run.state === "cancelled" && run.reason !== REPLACED && !run.options?.quiet && isInput(run.input)

/** True once a policy has given up this run's version, input and all. */
export const isPurged = ({ run, subject }: View): boolean =>
  subject !== undefined && (inputOf(run)?.version ?? Number.NaN) <= (bodyOf(subject).retiredUpTo ?? 0)

/** Of the artifacts of a run whose subject is a document. */
export const retentionOf = (view: View): Retention => {
  const { run, subject } = view
  if (subject === undefined) return "removing"
  const { discardedUpTo = 0, purgedUpTo = 0, retiredUpTo = 0 } = bodyOf(subject)
  const version = inputOf(run)?.version ?? Number.NaN
  if (isDiscarded(run)) return version <= discardedUpTo ? "removed" : "removing"
  if (version <= purgedUpTo) return "removed"
  return version <= retiredUpTo ? "removing" : "kept"
}

/** No run may be started that could reuse an artifact of the document, since clean-up is removing some. */
export const isBeingSwept = (record: Model.StoredRecord, now: number): boolean => now < (bodyOf(record).sweptUntil ?? 0)

export const amended = (
  record: Model.StoredRecord,
  changes: Partial<DocumentBody>
): NonNullable<Change.Change["record"]> => ({
  ...record,
  revision: record.revision + 1,
  body: { ...bodyOf(record), ...changes }
})

/** The folders that can hold a run's artifacts, whether or not a result names them. */
export const foldersOf = (run: Model.Run): Array<string> => {
  const input = inputOf(run)
  return input ? run.stages.map(({ name }) => `${name}/${input.document}/v${input.version}`) : []
}

export const removeFolders = (blobs: Blobs.Service, folders: Iterable<string>): Effect.Effect<void, Blobs.BlobError> =>
  Effect.forEach(new Set(folders), blobs.removeAll, { concurrency: 4, discard: true })
