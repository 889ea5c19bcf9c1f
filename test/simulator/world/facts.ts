/** What can be seen from outside the product. The world announces these, and the checks know nothing else. */
import type { Change, Document, History, Model, Notifier, Reader, Store } from "docflow"
import type * as Exit from "effect/Exit"
import type { Request } from "../history.js"
import type { Host } from "./host.js"

/** Its `jobs` include the items of a fan-out while a worker holds them. */
export interface StoredRun extends Reader.RunView {
  readonly ledger: ReadonlyArray<Model.LedgerEntry>
}

/** One run on both sides of one call to the store. */
export interface RunDiff {
  readonly before: StoredRun | undefined
  readonly after: StoredRun
  readonly entries: ReadonlyArray<Model.LedgerEntry>
  readonly attempts: ReadonlyArray<Model.AttemptEntry>
  readonly claimed: ReadonlyArray<Model.Job>
}

export type StoreCall =
  | { readonly op: "commit"; readonly changes: ReadonlyArray<Change.Change> }
  | ({ readonly op: "exchange" } & Store.Exchange)
  | { readonly op: "openLease" | "renewLease" | "closeLease"; readonly worker: string }
  | { readonly op: "rescue" }
  | { readonly op: "prune" }

export interface Stored {
  readonly host: Host
  readonly call: StoreCall
  readonly exit: Exit.Exit<unknown, unknown>
  readonly diffs: ReadonlyArray<RunDiff>
}

/** A job as it was given to a process. */
export interface Claim {
  readonly host: Host
  readonly job: Model.Job
  readonly at: number
  readonly absentMs: number
  readonly works: Array<Work>
}

/** One call from a stage to the converter, the notifier or a user's own code. */
export interface Work {
  readonly host: Host
  readonly run: string | undefined
  readonly stage: string
  /** From 1, in a fan-out. */
  readonly item?: number | undefined
  readonly claim: Claim | undefined
  readonly startedAt: number
  readonly notification?: Notifier.Notification | undefined
  end?: {
    /** `ok`, `interrupted`, `defect`, or the reason with which it failed. */
    readonly how: string
    readonly converterExit: string | undefined
    /** Since the claim, leaving out long freezes. */
    readonly awakeMs: number
  }
}

/** What an operator is shown of a document once all is quiet. */
export interface Shown {
  readonly status: Document.Document
  readonly history: ReadonlyArray<History.Entry>
  readonly listedAsFailed: boolean
}

export interface Facts {
  /** The store has carried out a call that may write. */
  stored: Stored
  /** The same, once for each run that it may have touched. */
  changed: RunDiff & Pick<Stored, "host" | "call">
  /** The store has pruned, and these runs are gone. */
  pruned: ReadonlyArray<StoredRun>
  /** The product has written or removed this blob. */
  blobChanged: { readonly key: string }
  began: Work
  ended: Work
  /** The converter has called these very bytes bad. */
  judged: { readonly digest: string }
  /** The webhook's receiver, or the event log, has it. */
  arrived: Notifier.Notification
  asked: Request
  answered: { readonly request: Request; readonly exit: Exit.Exit<unknown, { readonly _tag: string }> }
  opened: { readonly host: Host; readonly mismatched: boolean }
  logged: { readonly text: string }
  /** Time has passed. */
  tick: undefined
  /** Faults have stopped, and no job or request is left. */
  quiet: undefined
  /** Then an operator has retried all that had failed, and it is quiet again. */
  redriven: undefined
  shown: Shown
}

export type Observer = { readonly [Name in keyof Facts]?: (fact: Facts[Name]) => void }
