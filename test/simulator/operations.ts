/**
 * Generates calls to a Store and Reader that keep the ports' preconditions and otherwise do as they please. Each is
 * drawn from what the store holds, so most apply, and the rest are stale by a little.
 */
import { type Change, type Model, QueueSettings, type Reader, type Store } from "docflow"
import type { Dice } from "./dice.js"

export type Operation =
  | { readonly op: "wait"; readonly ms: number }
  | { readonly op: "commit"; readonly changes: ReadonlyArray<Change.Change> }
  | { readonly op: "exchange"; readonly request: Store.Exchange; readonly kind: "fresh" | "repeat" | "late" }
  | { readonly op: "openLease" | "closeLease"; readonly worker: string }
  | { readonly op: "renewLease"; readonly worker: string; readonly progress: Record<number, Model.Progress> }
  | { readonly op: "rescue"; readonly afterJob: number; readonly limit: number }
  | { readonly op: "nextNumber" | "now" | "queues" }
  | { readonly op: "prune"; readonly limit: number }
  | { readonly op: "items"; readonly run: string; readonly stage: string }
  | { readonly op: "runs"; readonly filter: Reader.RunFilter }
  | { readonly op: "records"; readonly filter: Reader.RecordFilter }
  | { readonly op: "ledger"; readonly runs: ReadonlyArray<string> }

export interface Contents {
  readonly runs: ReadonlyArray<Reader.RunView>
  readonly records: ReadonlyArray<Model.StoredRecord>
  readonly queues: ReadonlyArray<Model.StoredRecord>
  /** Every claim so far, since a run's view leaves out the jobs of items. */
  readonly claims: ReadonlyArray<Store.Claim>
  readonly now: number
}

export const RECORD_KIND = "thing"
// These sort one way by bytes, and another in most languages.
export const RUN_IDS = ["a", "B", "a-1", "a_1", "a1", "é", "Z", "10", "9"]
const RECORD_IDS = ["r", "R", "r-2", "r2"]
const KEYS = ["k", "K", "k 'ü\\"]
const TENANTS = [undefined, "t", "u"]
const WORKERS = ["w1", "w2", "w3"]
const STAGES = ["one", "two", "three"]
const QUEUES = ["q", "r"]
const TAGS = ["red", 'blue "sky"']
const KINDS = ["x", "y"]
const REASONS = [undefined, "late", "lost"]
const RUN_STATES = ["active", "active", "completed", "rejected", "failed", "cancelled"] as const
const STAGE_STATES = ["waiting", "pending", "succeeded", "failed"] as const
const VALUES = [null, 0.1, 2 ** 53 - 1, "nul \u0000 half \ud83d", { z: 1, a: [true, null] }, [], '"\\']

const some = <A>(dice: Dice, list: ReadonlyArray<A>, share = 0.5) => list.filter(() => dice.odds(share))
const maybe = <A>(dice: Dice, value: A, odds = 0.25) => (dice.odds(odds) ? value : undefined)
const mostly = (dice: Dice, right: number) => (dice.odds(0.92) ? right : Math.max(0, right + dice.pick([-1, 1])))
const anyRecord = (dice: Dice) => ({ kind: RECORD_KIND, id: dice.pick(RECORD_IDS) })

const settlement = (dice: Dice, { attempt, id }: Model.Job): Change.Settlement => {
  const spent = { failures: dice.below(3), losses: dice.below(3), snoozedMs: dice.pick([0, 2 ** 33]) }
  const again = { ...spent, delayMs: dice.pick([0, 0, 100, 1000]), alone: dice.odds(0.3), parked: dice.odds(0.1) }
  return { job: id, attempt: mostly(dice, attempt), ...(dice.odds(0.6) && { again }) }
}

const newJob = (dice: Dice, stage: string, now: number): Change.NewJob => ({
  stage,
  kind: dice.pick(KINDS),
  queue: dice.pick(QUEUES),
  attempt: dice.below(3),
  item: maybe(dice, { number: 1 + dice.below(9), value: dice.pick(VALUES) }, 0.15),
  due: maybe(dice, dice.pick([{ delayMs: 0 }, { delayMs: 100 }, { atMs: now - 500 }, { atMs: now + 900 }]))
})

const progressOf = (dice: Dice, claims: Contents["claims"]) =>
  Object.fromEntries(
    some(dice, claims.slice(-6)).map(({ job }) => [job.id, { done: dice.below(9), message: "so far" }])
  )

const runChange = (dice: Dice, id: string, { claims, now, runs }: Contents): Change.RunChange => {
  const stored = runs.find(({ run }) => run.id === id)
  const expected = mostly(dice, stored?.run.revision ?? 0)
  const fixed = stored?.run ?? {
    workflow: dice.pick(["f", "g"]),
    plan: "p",
    tenant: dice.pick(TENANTS),
    subject: maybe(dice, anyRecord(dice), 0.7),
    input: dice.pick(VALUES),
    options: maybe(dice, { priority: dice.pick([-1, 0, 5]), tags: some(dice, TAGS) }, 0.4)
  }
  const stages = STAGES.map((name) => ({
    name,
    state: dice.pick(STAGE_STATES),
    attempts: 0,
    reason: dice.pick(REASONS)
  }))
  const items = claims
    .filter(({ job, run }) => job.item && run.id === id)
    .slice(-1)
    .map(({ job }) => job)
  const jobs = expected === 0 ? [] : [...(stored?.jobs ?? []), ...items]
  const fresh = STAGES.filter((stage) => !(stage in (stored?.results ?? {})))
  return {
    expected,
    run: { ...fixed, id, revision: expected + 1, state: dice.pick(RUN_STATES), reason: dice.pick(REASONS), stages },
    settlements: jobs.filter(({ worker }) => dice.odds(worker ? 0.6 : 0.03)).map((job) => settlement(dice, job)),
    stop: dice.odds(jobs.some(({ worker }) => worker) ? 0.4 : 0.1),
    hurry: some(dice, STAGES, 0.2),
    jobs: some(dice, STAGES, 0.35).map((stage) => newJob(dice, stage, now)),
    results: [
      ...some(dice, fresh, 0.2).map((stage) => ({ stage, attempt: 1, output: dice.pick(VALUES) })),
      ...some(dice, STAGES, 0.1).map((stage) => ({
        stage,
        item: 1000 - expected,
        attempt: 1,
        output: dice.pick(VALUES)
      }))
    ],
    holds: maybe(dice, [{ queue: dice.pick(QUEUES), tenant: dice.pick(TENANTS), forMs: dice.pick([100, 1000]) }], 0.06),
    pruneAfterMs: maybe(dice, dice.pick([0, 100]), 0.4),
    ledger: some(dice, ["started", "retried"] as const).map((event) => ({ event, reason: dice.pick(REASONS) }))
  }
}

const recordChange = (dice: Dice, id: string, { records }: Contents): NonNullable<Change.Change["record"]> => {
  const stored = records.find((record) => record.id === id)
  const fixed = stored ?? { kind: RECORD_KIND, id, tenant: dice.pick(TENANTS), key: maybe(dice, dice.pick(KEYS), 0.7) }
  const revision = mostly(dice, stored?.revision ?? 0) + 1
  const run = maybe(dice, dice.pick(RUN_IDS), 0.8)
  return { ...fixed, revision, run, body: dice.pick(VALUES), ...(revision > 1 && dice.odds(0.3) && { remove: true }) }
}

/** No two of them touch the same run or record. */
const changes = (dice: Dice, contents: Contents): Array<Change.Change> => {
  const shuffled = (ids: ReadonlyArray<string>) =>
    ids
      .map((id) => ({ id, place: dice.next() }))
      .sort((a, b) => a.place - b.place)
      .map(({ id }) => id)
  const [runs, records] = [shuffled(RUN_IDS), shuffled(RECORD_IDS)]
  return Array.from({ length: dice.below(4) }, () => {
    const ref = anyRecord(dice)
    const guard = { ...ref, revision: mostly(dice, contents.records.find(({ id }) => id === ref.id)?.revision ?? 0) }
    return {
      ...(dice.odds(0.3) && { guard }),
      ...(dice.odds(0.4) && { record: recordChange(dice, records.pop() ?? "", contents) }),
      runs: runs.splice(0, dice.pick([0, 1, 1, 2])).map((id) => runChange(dice, id, contents))
    }
  })
}

const steerQueue = (dice: Dice, { queues }: Contents): Change.Change => {
  const id = dice.pick(QUEUES)
  const count = () => maybe(dice, 1 + dice.below(3))
  const rate = () => maybe(dice, { count: 1 + dice.below(3), perMs: 1000 })
  const body: QueueSettings.QueueSettings = {
    paused: maybe(dice, true, 0.1),
    scale: count(),
    concurrency: count(),
    rate: rate(),
    tenantConcurrency: count(),
    tenantRate: rate(),
    fair: maybe(dice, true)
  }
  const revision = (queues.find((record) => record.id === id)?.revision ?? 0) + 1
  return { record: { kind: QueueSettings.QUEUE, id, revision, body }, lift: maybe(dice, id), runs: [] }
}

const runFilter = (dice: Dice): Reader.RunFilter => ({
  ids: maybe(dice, some(dice, RUN_IDS), 0.15),
  workflows: maybe(dice, some(dice, ["f", "g"]), 0.15),
  tenant: maybe(dice, dice.pick(TENANTS)),
  subject: maybe(dice, { kind: RECORD_KIND, ids: maybe(dice, some(dice, RECORD_IDS)), current: dice.odds(0.3) }),
  states: maybe(dice, some(dice, RUN_STATES, 0.4), 0.15),
  started: maybe(dice, dice.odds(0.5), 0.15),
  stage: maybe(dice, { name: dice.pick(STAGES), states: some(dice, STAGE_STATES) }),
  reason: maybe(dice, dice.pick(REASONS)),
  tag: maybe(dice, dice.pick(TAGS), 0.15),
  jobAgeMs: maybe(dice, dice.pick([0, 100, 1000])),
  before: maybe(dice, dice.pick(RUN_IDS)),
  limit: maybe(dice, dice.below(4))
})

const recordFilter = (dice: Dice): Reader.RecordFilter => ({
  kind: RECORD_KIND,
  id: maybe(dice, dice.pick(RECORD_IDS)),
  key: maybe(dice, { key: dice.pick(KEYS), tenant: dice.pick(TENANTS) }),
  keys: maybe(
    dice,
    some(dice, KEYS).map((key) => ({ key, tenant: dice.pick(TENANTS) }))
  ),
  after: maybe(dice, dice.pick(RECORD_IDS)),
  limit: maybe(dice, dice.below(3))
})

export const makeOperations = (dice: Dice): ((contents: Contents) => Operation) => {
  const sequences = new Map<string, number>()
  const exchange = (contents: Contents): Operation => {
    const worker = dice.pick(WORKERS)
    const last = sequences.get(worker) ?? 0
    const kind = last < 2 ? "fresh" : dice.pick(["fresh", "fresh", "fresh", "fresh", "repeat", "late"] as const)
    const sequence = last + { fresh: 1, repeat: 0, late: -1 }[kind]
    sequences.set(worker, Math.max(last, sequence))
    const demands = some(dice, QUEUES, 0.8).map((queue) => ({
      queue,
      kinds: some(dice, KINDS, 0.8),
      limit: dice.below(4),
      running: maybe(dice, dice.below(3), 0.7)
    }))
    const bars = some(dice, KINDS, 0.2).map((barred) => ({ kind: barred, record: anyRecord(dice) }))
    const request = {
      worker,
      lane: sequence % 3 === 2 ? (1 as const) : (0 as const),
      sequence,
      changes: changes(dice, contents),
      demands,
      bars,
      alone: dice.odds(0.15)
    }
    return { op: "exchange", kind, request }
  }
  const lease = (op: "openLease" | "closeLease") => (): Operation => ({ op, worker: dice.pick(WORKERS) })
  const weighted: ReadonlyArray<[number, (contents: Contents) => Operation]> = [
    [10, exchange],
    [4, (contents) => ({ op: "commit", changes: changes(dice, contents) })],
    [3, () => ({ op: "wait", ms: dice.pick([1, 99, 100, 900, 1000]) })],
    [5, lease("openLease")],
    [5, ({ claims }) => ({ op: "renewLease", worker: dice.pick(WORKERS), progress: progressOf(dice, claims) })],
    [1, lease("closeLease")],
    [2, () => ({ op: "rescue", afterJob: dice.pick([0, 0, 1010]), limit: dice.pick([1, 50]) })],
    [2, () => ({ op: dice.pick(["nextNumber", "now", "queues", "queues"] as const) })],
    [1, () => ({ op: "prune", limit: dice.pick([1, 50]) })],
    [1, () => ({ op: "items", run: dice.pick(RUN_IDS), stage: dice.pick(STAGES) })],
    [1, (contents) => ({ op: "commit", changes: [steerQueue(dice, contents)] })],
    [5, () => ({ op: "runs", filter: runFilter(dice) })],
    [2, () => ({ op: "records", filter: recordFilter(dice) })],
    [1, () => ({ op: "ledger", runs: some(dice, RUN_IDS) })]
  ]
  const choices = weighted.flatMap(([weight, make]) => Array.from({ length: weight }, () => make))
  return (contents) => dice.pick(choices)(contents)
}
