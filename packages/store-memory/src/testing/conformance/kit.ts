/** Builds changes by hand, so that the cases depend on the ports and on none of the engine's rules. */
import * as assert from "node:assert/strict"
import { type Change, type Model, Reader, Store } from "docflow"
import * as Effect from "effect/Effect"
import type * as Scope from "effect/Scope"
import * as TestClock from "effect/TestClock"
import type { YieldWrap } from "effect/Utils"

type Failure = Store.StoreError | Store.LeaseClosed
type Call<A> = Effect.Effect<A, Failure>

/** One thing that a store must do. */
export interface Case {
  readonly name: string
  readonly run: Effect.Effect<void, Failure, Store.Store | Reader.Reader>
}

/** Each case begins at this time, which does not fit in 32 bits and is not a whole second. */
export const START = 1_900_000_000_123
export const LEASE_MS = 10_000
export const SPENT: Model.Spent = { failures: 0, losses: 0, snoozedMs: 0 }

/** Values that a database is likely to refuse, round or reorder. */
export const AWKWARD = {
  z: "NUL \0, lone \ud83d and \udc00, whole \u{1f4c4}, \\u0000 ' \" $1 \n",
  "key \0 \ud800": [null, false, 0, "", {}, []],
  a: [Number.MAX_SAFE_INTEGER, 0.1 + 0.2, 1e300, -1e-300]
}

/** Compares as JSON, to which an undefined field is an absent one. */
export const same = (actual: unknown, expected: unknown): void => {
  const [left, right] = JSON.parse(JSON.stringify([actual, expected]))
  assert.deepEqual(left, right)
}

export const first = <A>([item]: ReadonlyArray<A>): A => item ?? assert.fail("Expected at least one item")

export const job = (stage: string, fields?: Partial<Change.NewJob>): Change.NewJob => ({
  stage,
  kind: "k",
  queue: "q",
  attempt: 0,
  ...fields
})

export const demand = (fields?: Partial<Store.Demand>): Store.Demand => ({
  queue: "q",
  kinds: ["k"],
  limit: 100,
  ...fields
})

type Parts = Partial<Omit<Change.RunChange, "run" | "expected">> & { readonly run?: Partial<Model.Run> }

/** The change to a run's next revision. */
export const next = (run: Model.Run, parts: Parts = {}): Change.RunChange => ({
  ...{ settlements: [], stop: false, hurry: [], jobs: [], results: [], ledger: [] },
  ...parts,
  expected: run.revision,
  run: { ...run, ...parts.run, revision: run.revision + 1 }
})

/** Inserts a run, by default with one job. */
export const insert = (id: string, parts?: Parts): Change.RunChange =>
  next(
    { id, revision: 0, workflow: "flow", plan: "plan", input: null, state: "active", stages: [] },
    { jobs: [job("a")], ...parts }
  )

/** Ends a claim: for good, or with `again` by putting its job back. */
export const settle = (
  { job: held, run }: Store.Claim,
  again?: Partial<NonNullable<Change.Settlement["again"]>>,
  parts?: Parts
): Change.RunChange => {
  const token = { job: held.id, attempt: held.attempt }
  const settlement = again ? { ...token, again: { ...SPENT, delayMs: 0, alone: false, ...again } } : token
  return next(run, { settlements: [settlement], ...parts })
}

export const each = (...runs: ReadonlyArray<Change.RunChange>): Array<Change.Change> =>
  runs.map((run) => ({ runs: [run] }))

export const record = (id: string, fields?: Partial<NonNullable<Change.Change["record"]>>): Change.Change => ({
  record: { kind: "note", id, revision: 1, body: null, ...fields },
  runs: []
})

export const runsOf = (claims: ReadonlyArray<Store.Claim>): Array<string> => claims.map(({ run }) => run.id)

export interface Worker {
  /** With the next sequence number and no demands, unless `request` says otherwise. */
  readonly exchange: (request?: Partial<Store.Exchange>) => Call<Store.Reply>
  /** Claims with the default demand, unless `request` says otherwise. */
  readonly claim: (request?: Partial<Store.Exchange>) => Call<ReadonlyArray<Store.Claim>>
}

export interface Kit {
  readonly store: Store.Service
  readonly reader: Reader.Service
  /** Commits changes that must all apply. */
  readonly write: (...changes: ReadonlyArray<Change.RunChange | Change.Change>) => Call<void>
  readonly view: (run: string) => Call<Reader.RunView>
  readonly ids: (filter?: Reader.RunFilter) => Call<Array<string>>
  /** All that the Reader shows of runs and notes, to compare before and after. */
  readonly everything: Call<unknown>
  readonly worker: (name?: string) => Call<Worker>
}

const workerOf = (store: Store.Service, worker: string): Worker => {
  let sequence = 0
  const exchange: Worker["exchange"] = (request) =>
    Effect.suspend(() => {
      sequence = request?.sequence ?? sequence + 1
      return store.exchange({ worker, sequence, changes: [], demands: [], bars: [], alone: false, ...request })
    })
  return { exchange, claim: (request) => Effect.map(exchange({ demands: [demand()], ...request }), (r) => r.claims) }
}

const kitOf = (store: Store.Service, reader: Reader.Service): Kit => ({
  store,
  reader,
  write: (...changes) =>
    Effect.map(store.commit(changes.map((change) => ("runs" in change ? change : { runs: [change] }))), (applied) =>
      same(applied, Array(changes.length).fill(true))
    ),
  view: (run) => Effect.map(reader.runs({ ids: [run] }), first),
  ids: (filter = {}) => Effect.map(reader.runs(filter), (views) => views.map(({ run }) => run.id)),
  everything: Effect.flatMap(reader.runs({}), (views) =>
    Effect.all([Effect.succeed(views), reader.ledger(views.map(({ run }) => run.id)), reader.records({ kind: "note" })])
  ),
  worker: (name = "w") => Effect.as(store.openLease(name, LEASE_MS), workerOf(store, name))
})

/** Asserts that a call is turned away because its lease is closed. */
export const isClosed = (call: Call<unknown>): Effect.Effect<void> =>
  Effect.match(call, {
    onFailure: ({ _tag }) => same(_tag, "LeaseClosed"),
    onSuccess: () => assert.fail("The lease is still open")
  })

export const check = (
  name: string,
  body: (kit: Kit) => Generator<YieldWrap<Effect.Effect<unknown, Failure, Scope.Scope>>, void, never>
): Case => ({
  name,
  run: Effect.gen(function* () {
    yield* TestClock.setTime(START)
    const kit = kitOf(yield* Store.Store, yield* Reader.Reader)
    yield* Effect.gen(() => body(kit))
  }).pipe(Effect.scoped)
})
