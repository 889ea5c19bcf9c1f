/** The demo's lines, as a pure function of what was recorded, and the lines that make a pass. */
import type { Document, History } from "docflow"
import { type Fields, pairs } from "../terminal/text.js"

export const KEY = "demo-doc"

export interface Evidence {
  readonly document: Pick<Document.Document, "key" | "stages" | "notification">
  readonly attempts: ReadonlyArray<History.Attempt>
  /** The worker that died of SIGKILL, and whether the blob store held a whole preview just after. */
  readonly killed: { readonly name: string; readonly leftArtifact: boolean } | undefined
  /** By stage: the files in its artifact's folder, or 0 unless the artifact is the one that its result names. */
  readonly artifacts: { readonly preview: number; readonly metadata: number }
  readonly deliveries: ReadonlyArray<string>
}

const line = (step: string, fields: Fields): string => `${step} ${pairs(fields)}`

const lost = ({ attempts, killed }: Evidence, entry: History.Attempt): Array<string> => {
  const { attempt, job, stage, worker } = entry
  const wasKilled = killed !== undefined && worker?.startsWith(`${killed.name}#`) === true
  const fault = wasKilled && killed.leftArtifact ? "injected_after_artifact" : "worker_lost"
  const recovered = attempts.some((next) => next.job === job && next.attempt > attempt && next.worker !== worker)
  return [
    line(stage, { attempt, fault, worker_killed: wasKilled }),
    line("processor restarted", { durable_job_recovered: recovered })
  ]
}

const linesOf = (evidence: Evidence, stage: string): Array<string> =>
  evidence.attempts.flatMap((entry) => {
    if (entry.stage !== stage) return []
    const { attempt, notes, outcome, reason } = entry
    if (outcome === "worker_lost") return lost(evidence, entry)
    return line(stage, {
      attempt: stage === "finalize" && attempt === 1 ? undefined : attempt,
      outcome: outcome === "temporary_failure" ? "retry" : outcome,
      reason,
      artifact_reused: notes?.artifactReused || undefined
    })
  })

const effects = ({ artifacts, attempts, deliveries, document }: Evidence): string => {
  const successes = attempts.filter(({ outcome }) => outcome === "succeeded").map(({ stage }) => stage)
  const repeats = [artifacts.preview, artifacts.metadata, deliveries.length].map((amount) => Math.max(amount - 1, 0))
  return line("artifacts", {
    ...artifacts,
    notifications: deliveries.filter((key) => key === document.notification?.key).length,
    duplicate_effects: repeats.reduce((sum, each) => sum + each, successes.length - new Set(successes).size)
  })
}

export const submitted = ({ key, stages }: Evidence["document"]): string =>
  line("submitted", { document: key, validate_job: stages.validate?.job })

/** Every line between the first and the verdict. */
export const transcript = (evidence: Evidence): Array<string> =>
  [
    ...["validate", "preview", "metadata"].flatMap((stage) => linesOf(evidence, stage)),
    [...linesOf(evidence, "finalize"), ...linesOf(evidence, "notify")].join(" "),
    effects(evidence)
  ].filter((text) => text !== "")

const EXPECTED: ReadonlyArray<string> = [
  "validate attempt=1 outcome=succeeded",
  "preview attempt=1 outcome=retry reason=converter_unavailable",
  "preview attempt=2 fault=injected_after_artifact worker_killed=true",
  "processor restarted durable_job_recovered=true",
  "preview attempt=3 outcome=succeeded artifact_reused=true",
  "metadata attempt=1 outcome=succeeded",
  "finalize outcome=succeeded notify attempt=1 outcome=succeeded",
  "artifacts preview=1 metadata=1 notifications=1 duplicate_effects=0"
]

/** The first line of a pass that `lines` does not have in its place. */
export const firstMiss = (lines: ReadonlyArray<string>): string | undefined =>
  EXPECTED.find((expected, index) => expected !== lines[index])
