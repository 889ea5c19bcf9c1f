/** Documents, attempts and events as lines for a person. */
import type { Document, History, Jobs } from "docflow"
import * as Arr from "effect/Array"
import * as Str from "effect/String"
import { type Fields, pairs } from "./text.js"

const STAGES_PER_LINE = 3

/** The attempt that is named is the one now running, or else the next. */
const stageState = ({ attempts, progress, reason, state }: Document.Stage): string => {
  if (progress && state !== "retrying") return `${state}(${progress.done}/${progress.total})`
  if (state === "retrying") return `retrying(attempt=${attempts + 1})`
  return state === "running" && reason !== undefined ? `retrying(attempt=${attempts})` : state
}

const identity = ({ document, inputVersion, state }: Document.Document): Fields => ({
  document,
  input_version: inputVersion,
  state
})

const isUnderway = ({ state }: Document.Stage): boolean => ["queued", "running", "retrying"].includes(state)

export const accepted = (document: Document.Document, file?: string): string =>
  pairs({ ...identity(document), validation_job: document.stages.validate?.job, reason: document.reason, file })

const warningsOf = ({ warnings }: Document.Document): string | undefined => warnings.join("; ") || undefined

export const ended = (document: Document.Document, file: string, copy?: string): string => {
  const { artifacts, message, metadata, reason, state } = document
  const preview = copy ?? artifacts.find(({ stage }) => stage === "preview")?.path
  const warnings = warningsOf(document)
  const found = { type: metadata?.mediaType, pages: metadata?.pages, title: metadata?.title, preview, warnings }
  return pairs({ document: document.document, state, file, ...(state === "completed" ? found : { reason, message }) })
}

const shellWord = (text: string): string => (/^[\w./@+-]+$/.test(text) ? text : `'${text.replaceAll("'", "'\\''")}'`)

/** The command that starts a document afresh. */
export const replacing = (document: string, file: string): string => `docflow replace ${document} ${shellWord(file)}`

export const summary = (document: Document.Document): string => {
  const underway = Object.entries(document.stages).filter(([, stage]) => isUnderway(stage))
  return pairs({
    ...identity(document),
    stage: underway.map(([name]) => name).join(",") || undefined,
    reason: document.reason ?? underway.find(([, { reason }]) => reason)?.[1].reason,
    filename: document.filename,
    tenant: document.tenant,
    updated_at: document.updatedAt
  })
}

/** One line for each stage whose last attempt did not succeed. */
export const troubles = ({ stages }: Pick<Document.Document, "stages">): Array<string> =>
  Object.entries(stages).flatMap(([stage, { attempts, message, nextAttemptAt, reason }]) =>
    reason === undefined ? [] : [pairs({ stage, attempts, reason, next_attempt_at: nextAttemptAt, message })]
  )

const stageStates = ({ stages }: Pick<Document.Document, "stages">): Array<string> =>
  Object.entries(stages).map(([name, stage]) => `${name}=${stageState(stage)}`)

const rebuildLines = (rebuild: Document.Rebuild): Array<string> => [
  [pairs({ rebuild: rebuild.run, state: rebuild.state, reason: rebuild.reason }), ...stageStates(rebuild)].join(" "),
  ...troubles(rebuild)
]

export const status = (document: Document.Document): Array<string> => {
  const { artifacts, filename, key, metadata, notification, reason, ref, tenant } = document
  return [
    ...Arr.chunksOf(stageStates(document), STAGES_PER_LINE).map((line) => line.join(" ")),
    pairs({ ...identity(document), reason, filename, key, tenant, ref }),
    ...troubles(document),
    pairs({ warnings: warningsOf(document) }),
    ...(document.rebuild ? rebuildLines(document.rebuild) : []),
    pairs(snakeCased({ ...metadata })),
    ...artifacts.map(({ bytes, key, path }) => pairs({ artifact: key, bytes, path })),
    pairs({ notification: notification?.state, receipt: notification?.receipt, idempotency_key: notification?.key })
  ].filter((line) => line !== "")
}

export const snakeCased = (fields: Fields): Fields =>
  Object.fromEntries(Object.entries(fields).map(([key, value]) => [Str.camelToSnake(key), value]))

export const attempt = (entry: History.Attempt, withStage: boolean): string =>
  pairs({
    stage: withStage ? entry.stage : undefined,
    attempt: entry.attempt,
    outcome: entry.outcome,
    reason: entry.reason,
    artifact: entry.notes?.artifact,
    rebuild: entry.rebuild
  })

export const historyEntry = (entry: Jobs.Entry & Partial<Pick<History.Entry, "inputVersion" | "rebuild">>): string => {
  const { at, inputVersion, message, reason, rebuild, stage } = entry
  if (entry.event !== "attempt") {
    return pairs({
      at,
      input_version: inputVersion,
      rebuild,
      event: entry.event,
      stage,
      reason,
      actor: entry.actor,
      message
    })
  }
  const { attempt, durationMs, item, notes, outcome, retryInMs, worker } = entry
  const facts = {
    inputVersion,
    rebuild,
    stage,
    item,
    attempt,
    outcome,
    reason,
    durationMs,
    retryInMs,
    worker,
    ...notes
  }
  return pairs({ at, ...snakeCased(facts), message })
}
