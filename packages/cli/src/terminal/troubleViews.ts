/** Dead letters and diagnoses as lines for a person. */
import type { DeadLetters, Diagnosis } from "docflow"
import { json, pairs } from "./text.js"

export const letterSummary = (entry: DeadLetters.Entry): string => {
  const { at, attempts, document, id, reason, removed, stage, tenant, workflow } = entry
  return pairs({ id, document, workflow, stage, class: entry.class, reason, attempts, tenant, removed, at })
}

export const letter = (entry: DeadLetters.Entry): Array<string> => [
  letterSummary(entry),
  pairs({ worker: entry.worker, retry_time_ms: entry.retryTimeMs, message: entry.message }),
  pairs(entry.stages),
  `input=${json(entry.input ?? null)}`,
  "",
  ...entry.errors.map(({ message, ...error }) => pairs({ ...error, message }))
]

export const letterStats = ({ byError, byStage, ...totals }: DeadLetters.Stats): Array<string> => [
  pairs(totals),
  ...[...byError, ...byStage].map(pairs)
]

/** A blocker as a remark among other output. */
export const remark = ({ message, remedy }: Diagnosis.Blocker): string =>
  remedy === undefined ? message : `${message} Remedy: ${remedy}`

const blocker = ({ message, remedy, run, stage }: Diagnosis.Blocker): Array<string> => {
  const place = [stage, run && `(run ${run})`].filter(Boolean).join(" ")
  return [place ? `${place}: ${message}` : message, ...(remedy === undefined ? [] : [`  Remedy: ${remedy}`])]
}

export const explanation = ({ blockers, document, run, state, workflow }: Diagnosis.Explanation): Array<string> => [
  pairs(document === undefined ? { job: run, name: workflow, state } : { document, state }),
  ...blockers.flatMap(blocker)
]

export const summary = (causes: Diagnosis.Summary): Array<string> => {
  const lines = Object.entries(causes).flatMap(([state, groups]) => groups.map((group) => pairs({ state, ...group })))
  return lines.length > 0 ? lines : ["No document has failed, been rejected or is retrying."]
}

export const worker = ({ id, queues, running, seenAt, startedAt }: Diagnosis.Worker): string =>
  pairs({
    worker: id,
    running,
    queues: queues.map(({ limit, queue }) => `${queue}:${limit}`).join(","),
    started_at: startedAt,
    seen_at: seenAt
  })
