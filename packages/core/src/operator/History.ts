/** A document's timeline: the ledger of all its runs, in terms of the document. Times are ISO 8601. */
import * as Schema from "effect/Schema"
import { Input } from "../documents/internal/stored.js"
import { iso } from "../documents/internal/time.js"
import { Model, type Reader } from "../engine/index.js"

const Common = {
  at: Schema.String,
  inputVersion: Schema.Number,
  /** The run, if the entry is of a rebuild. */
  rebuild: Schema.optional(Schema.String)
}

/** One attempt of one stage. */
export const Attempt = Schema.Struct({ ...Model.AttemptEntry.fields, ...Common, startedAt: Schema.String })
export type Attempt = typeof Attempt.Type

/** An attempt, a change of state or an operator's action. */
export const Entry = Schema.Union(Attempt, Schema.Struct({ ...Model.RunEntry.fields, ...Common }))
export type Entry = typeof Entry.Type

const isInput = Schema.is(Input)
const isStopped = Schema.is(Model.Stopped)

/** @internal An attempt that ends so has not failed. */
export const CUT_SHORT: ReadonlyArray<Model.AttemptOutcome> = ["cancelled", "interrupted", "worker_lost"]

/** A lost worker leaves no notes, so nothing says whether it had begun to send. */
const mayHaveArrived = ({ notes, outcome, stage }: Model.AttemptEntry): boolean =>
  CUT_SHORT.includes(outcome) &&
  (notes?.notification !== undefined || (outcome === "worker_lost" && stage === "notify"))

const messageOf = (entry: Model.AttemptEntry): string | undefined => {
  if (!mayHaveArrived(entry)) return entry.message
  return `The notification was in flight, and ${entry.notes?.receipt === undefined ? "may have arrived" : "arrived"}.`
}

/** Of a run that announces a stop, only what was sent or went wrong is of interest. */
const isNews = (entry: Model.LedgerEntry): boolean =>
  entry.event === "attempt"
    ? entry.outcome !== "succeeded" || entry.notes?.notification !== undefined
    : entry.event === "retried"

/** @internal */
export const fromLedger = (runs: ReadonlyArray<Model.Run>, rows: ReadonlyArray<Reader.LedgerRow>): Array<Entry> => {
  const inputs = new Map(runs.map(({ id, input }) => [id, input]))
  return rows.flatMap(({ at, entry, run }): Array<Entry> => {
    const own = inputs.get(run)
    const input = isStopped(own) ? inputs.get(own.run) : own
    if (!isInput(input) || (input !== own && !isNews(entry))) return []
    const common = { at: iso(at), inputVersion: input.version, ...(input.rebuild && { rebuild: run }) }
    return entry.event === "attempt"
      ? [{ ...common, ...entry, startedAt: iso(entry.startedAt), message: messageOf(entry) }]
      : [{ ...common, ...entry }]
  })
}
