/** The memory store, and a mirror of its contents that is brought up to date after every write. */
import { isDeepStrictEqual } from "node:util"
import type { Change, Model, Store } from "docflow"
import { MemoryStore } from "docflow/store-memory"
import * as Effect from "effect/Effect"
import * as Runtime from "effect/Runtime"
import * as RuntimeFlags from "effect/RuntimeFlags"
import * as Scope from "effect/Scope"
import type { RunDiff, StoredRun } from "./facts.js"
import { makeClock } from "./host.js"

export const runtime = Runtime.disableRuntimeFlag(Runtime.defaultRuntime, RuntimeFlags.RuntimeMetrics)
export const runSync = Runtime.runSync(runtime)
export const runSyncExit = Runtime.runSyncExit(runtime)

const diffOf = (before: StoredRun | undefined, after: StoredRun): RunDiff => {
  const entries = after.ledger.slice(before?.ledger.length ?? 0)
  const wasHeld = ({ attempt, id, worker }: Model.Job) =>
    before?.jobs.some((job) => job.id === id && job.attempt === attempt && job.worker === worker)
  return {
    before,
    after,
    entries,
    attempts: entries.filter((entry) => entry.event === "attempt"),
    claimed: after.jobs.filter((job) => job.worker !== undefined && !wasHeld(job))
  }
}

/** A reader lists no items, so those in a worker's hands are known from their claims, until the ledger ends them. */
const withHeldItems = (stored: StoredRun, known: ReadonlyArray<Model.Job>): StoredRun => {
  const hasEnded = ({ attempt, id }: Model.Job) =>
    stored.ledger.some((entry) => entry.event === "attempt" && entry.job === id && entry.attempt === attempt)
  const held = new Map(known.filter((job) => job.item && !hasEnded(job)).map((job) => [job.id, job]))
  return held.size === 0 ? stored : { ...stored, jobs: [...stored.jobs, ...held.values()] }
}

export class Database {
  readonly memory: MemoryStore.MemoryStore
  readonly runs = new Map<string, StoredRun>()
  documents: ReadonlyArray<Model.StoredRecord> = []
  events: ReadonlyArray<Model.StoredRecord> = []
  queues: ReadonlyArray<Model.StoredRecord> = []
  /** Those that the store has given and nobody has passed on yet, each with the worker that it came from. */
  readonly hints: Array<[Change.Hint, string | undefined]> = []
  private readonly written = new Set<string>()

  constructor(now: () => number) {
    const clock = makeClock(now, now, () => Effect.dieMessage("The memory store has no timers"))
    this.memory = runSync(
      Effect.withClock(MemoryStore.make({ beforeWrite: (table) => this.written.add(table) }), clock)
    )
    const listening = this.memory.store.subscribe((hint, worker) => this.hints.push([hint, worker]))
    runSync(Effect.flatMap(Scope.make(), (scope) => Scope.extend(listening, scope)))
  }

  /** Reads again each run that has a job or is named in `changes`. `isMirrored` shows that no other was touched. */
  refresh(changes: ReadonlyArray<Change.Change>, claims: ReadonlyArray<Store.Claim>): Array<RunDiff> {
    const { written } = this
    const { reader } = this.memory
    if (written.has("records")) {
      this.documents = runSync(reader.records({ kind: "document" }))
      this.events = runSync(reader.records({ kind: "event" }))
      this.queues = runSync(reader.records({ kind: "queue" }))
    }
    const touched = ["runs", "jobs", "results", "ledger"].some((table) => written.has(table))
    written.clear()
    if (!touched) return []
    const named = changes.flatMap(({ runs }) => runs.map(({ run }) => run.id))
    const busy = [...this.runs.values()].filter(({ jobs }) => jobs.length > 0).map(({ run }) => run.id)
    return this.read([...named, ...busy, ...claims.map(({ run }) => run.id)], named).map((stored) => {
      const before = this.runs.get(stored.run.id)
      const claimed = claims.filter(({ run }) => run.id === stored.run.id).map(({ job }) => job)
      const after = withHeldItems(stored, [...(before?.jobs ?? []), ...claimed])
      this.runs.set(after.run.id, after)
      return diffOf(before, after)
    })
  }

  /** Forgets the runs that the store no longer has, and returns them. */
  dropPruned(): Array<StoredRun> {
    const left = new Set(this.read(undefined, []).map(({ run }) => run.id))
    const gone = [...this.runs.values()].filter(({ run }) => !left.has(run.id))
    for (const { run } of gone) this.runs.delete(run.id)
    return gone
  }

  isMirrored() {
    const all = this.read(undefined, [...this.runs.keys()])
    const same = ({ subject: _subject, ...stored }: StoredRun) => {
      const { subject: _stale, ...mirrored } = this.runs.get(stored.run.id) ?? { subject: undefined }
      return isDeepStrictEqual(stored, mirrored)
    }
    return (
      all.length === this.runs.size &&
      all.every((stored) => same(withHeldItems(stored, this.runs.get(stored.run.id)?.jobs ?? [])))
    )
  }

  private read(ids: ReadonlyArray<string> | undefined, ledgers: ReadonlyArray<string>): Array<StoredRun> {
    const { reader } = this.memory
    const [views, rows] = runSync(Effect.zip(reader.runs({ ids }), reader.ledger(ledgers)))
    return views.map((view) => ({
      ...view,
      ledger: ledgers.includes(view.run.id)
        ? rows.filter(({ run }) => run === view.run.id).map(({ entry }) => entry)
        : (this.runs.get(view.run.id)?.ledger ?? [])
    }))
  }
}
