/** A failed run and its ledger, as a dead letter. */
import * as Arr from "effect/Array"
import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import { iso } from "../../../documents/internal/time.js"
import { Model, type Reader, type Store } from "../../../engine/index.js"
import { documentOf } from "../scope.js"

/** `exhausted` has used up its attempts; `discarded` met something that another attempt would not cure. */
export const ErrorClass = Schema.Literal("exhausted", "discarded")
export type ErrorClass = typeof ErrorClass.Type

/** A failed run, with the errors that led to it. */
export const Entry = Schema.Struct({
  /** Its run's id, which is also the correlation id in logs and traces. */
  id: Schema.String,
  workflow: Schema.String,
  document: Schema.optional(Schema.String),
  tenant: Schema.optional(Schema.String),
  /** The work, encoded. A document's holds ids and a digest, and nothing that a user wrote. */
  input: Schema.Unknown,
  stage: Schema.String,
  class: ErrorClass,
  reason: Schema.String,
  message: Schema.optional(Schema.String),
  /** Its run's last change: the failure, unless a branch has ended or an operator has acted since. */
  at: Schema.String,
  /** The one that made the last attempt. */
  worker: Schema.optional(Schema.String),
  /** Of the stage that failed, those before a redrive included. In a fan-out, of the item that failed. */
  attempts: Schema.Number,
  /** From the start of the first of those to the end of the last. */
  retryTimeMs: Schema.Number,
  stages: Schema.Record({ key: Schema.String, value: Model.StageProgress.fields.state }),
  /** Every attempt of any stage that did not succeed, oldest first. */
  errors: Schema.Array(
    Schema.Struct({
      at: Schema.String,
      ...Model.AttemptEntry.pick("stage", "item", "attempt", "outcome", "reason", "message", "worker").fields
    })
  ),
  /** It has been taken out of the dead letters. */
  removed: Schema.optional(Schema.Boolean)
})
export type Entry = typeof Entry.Type

export const classOf = (outcome: Model.AttemptOutcome | undefined): ErrorClass =>
  outcome === "discarded" ? "discarded" : "exhausted"

/** The stage that gave the run its reason. */
const causeOf = ({ reason, stages }: Model.Run): Model.StageProgress | undefined => {
  const failed = stages.filter(({ state }) => state === "failed")
  return failed.find((stage) => stage.reason === reason) ?? failed[0]
}

const entryOf = ({ run, updatedAt }: Reader.RunView, ledger: ReadonlyArray<Reader.LedgerRow>): Entry => {
  const { message, name: stage = "", outcome } = causeOf(run) ?? {}
  const attempts = ledger.flatMap(({ at, entry }) => (entry.event === "attempt" ? [{ ...entry, at }] : []))
  const last = attempts.findLast((each) => each.stage === stage && each.outcome === outcome)
  const first = attempts.find((each) => each.stage === stage && each.item === last?.item)
  return {
    id: run.id,
    workflow: run.workflow,
    document: documentOf(run),
    tenant: run.tenant,
    input: run.input,
    stage,
    class: classOf(outcome),
    reason: run.reason ?? run.state,
    message,
    at: iso(updatedAt),
    worker: last?.worker,
    attempts: last?.attempt ?? 0,
    retryTimeMs: first && last ? Math.round(last.at - first.startedAt) : 0,
    stages: Object.fromEntries(run.stages.map(({ name, state }) => [name, state])),
    errors: attempts
      .filter((each) => each.outcome !== "succeeded")
      .map(({ at, attempt, item, message, outcome, reason, stage, worker }) => ({
        at: iso(at),
        stage,
        item,
        attempt,
        outcome,
        reason,
        message,
        worker
      })),
    removed: run.dismissed
  }
}

/** One for each, in order. */
export const entriesOf = <Views extends ReadonlyArray<Reader.RunView>>(
  reader: Reader.Service,
  views: Views
): Effect.Effect<Arr.ReadonlyArray.With<Views, Entry>, Store.StoreError> =>
  Effect.map(reader.ledger(views.map(({ run }) => run.id)), (rows) => {
    const ledgers = Arr.groupBy(rows, ({ run }) => run)
    return Arr.map<Views, Entry>(views, (view) => entryOf(view, ledgers[view.run.id] ?? []))
  })
