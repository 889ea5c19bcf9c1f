/** What the checks share. They import only types from the product, and state its rules again in their own words. */
import type { Model } from "docflow"
import type { Order } from "../history.js"
import type { Observer, StoredRun } from "../world/facts.js"
import type { World } from "../world/world.js"

export type Demand = (holds: unknown, otherwise: () => string) => void

export interface Check {
  readonly guarantee: string
  /** What it counts, to show that histories put it to the test. */
  readonly situations?: ReadonlyArray<string>
  /** Called once for each history. */
  readonly watch: (world: World, demand: Demand) => Observer
}

/** Each workflow's stages, and those that each waits for. */
const GRAPHS: Readonly<Record<string, Readonly<Record<string, ReadonlyArray<string>>>>> = {
  document: {
    validate: [],
    preview: ["validate"],
    metadata: ["validate"],
    finalize: ["preview", "metadata"],
    notify: ["finalize"]
  },
  "document-stopped": { describe: [], announce: ["describe"], discard: [] },
  tasks: { left: [], right: [], further: ["right"], join: ["left", "further"] }
}

export const graphOf = ({ stages, workflow }: Model.Run) => {
  const graph = GRAPHS[workflow]
  if (graph === undefined) throw new Error(`The checks do not know the workflow ${workflow}`)
  const scanned = stages.some(({ name }) => name === "scan")
  return Object.entries<ReadonlyArray<string>>(scanned ? { ...graph, scan: [], validate: ["scan"] } : graph)
}

export interface DocumentInput {
  readonly document: string
  readonly version: number
  readonly blob: string
  readonly digest: string
}

export const inputOf = ({ input, workflow }: Model.Run) =>
  workflow === "document" ? (input as DocumentInput) : undefined

export const documentRuns = ({ database }: World): Array<StoredRun & { readonly input: DocumentInput }> =>
  [...database.runs.values()].flatMap((stored) => {
    const input = inputOf(stored.run)
    return input ? [{ ...stored, input }] : []
  })

export const isStopped = (stored: StoredRun | undefined) =>
  stored?.run.state === "rejected" || stored?.run.state === "cancelled"

export const attemptsOf = ({ ledger }: StoredRun, stage: string) =>
  ledger.filter((entry) => entry.event === "attempt").filter((entry) => entry.stage === stage)

export const label = ({ attempt, stage }: { readonly stage: string; readonly attempt: number }) =>
  `${stage} #${attempt}`

export const orderOf = ({ input, workflow }: Model.Run) =>
  workflow === "chore" || workflow === "batch" ? (input as Order) : undefined

export const isHook = ({ workflow }: Model.Run) => workflow.endsWith("-failure")

/** The last attempt of each stage and item, and whether an operator has retried its stage since. */
export const lastAttempts = ({ ledger }: StoredRun) => {
  const last = new Map<string, { entry: Model.AttemptEntry; retried: boolean }>()
  for (const entry of ledger) {
    if (entry.event === "attempt") last.set(`${entry.stage} ${entry.item}`, { entry, retried: false })
    if (entry.event === "retried") for (const one of last.values()) one.retried ||= one.entry.stage === entry.stage
  }
  return [...last.values()]
}

/** A retry resends only the news that a document's current version is rejected or cancelled. */
export const isStaleNews = ({ database }: World, { input, workflow }: Model.Run) => {
  if (workflow !== "document-stopped") return false
  const { run, state } = input as Model.Stopped
  return state === "failed" || !database.documents.some((record) => record.run === run)
}
