/** A worker's group commit: conflicts, fencing, repeats and hints. */
import type { Change } from "docflow"
import * as Effect from "effect/Effect"
import {
  type Case,
  check,
  demand,
  each,
  first,
  insert,
  isClosed,
  job,
  next,
  record,
  runsOf,
  same,
  settle
} from "./kit.js"

const NOTED = { ledger: [{ event: "retried" as const }] }

export const exchanges: ReadonlyArray<Case> = [
  check("a conflict gives the run as it stands, and holds up nothing else", function* ({ view, worker, write }) {
    const { claim, exchange } = yield* worker()
    for (const id of ["fine", "moved"]) yield* write(insert(id))
    const held = yield* claim()
    const moved = next((yield* view("moved")).run, { run: { reason: "newer" } })
    yield* write(moved, insert("waiting"))
    const reply = yield* exchange({ changes: each(...held.map((one) => settle(one))), demands: [demand()] })
    same([reply.changes, reply.conflicts], [2, [{ index: 1, runs: [moved.run], fenced: [] }]])
    same(runsOf(reply.claims), ["waiting"])
    same([(yield* view("fine")).jobs.length, (yield* view("moved")).jobs.length], [0, 1])
  }),

  check("a token is fenced once its job is put back, claimed again or deleted", function* ({ everything, ...kit }) {
    const [late, other] = [yield* kit.worker("late"), yield* kit.worker("other")]
    yield* kit.write(insert("r"))
    const stale = first(yield* late.claim())
    const expectFenced = Effect.gen(function* () {
      const before = yield* everything
      const { run } = yield* kit.view("r")
      const change = settle({ ...stale, run }, undefined, { results: [{ stage: "a", attempt: 1, output: null }] })
      const { conflicts } = yield* late.exchange({ changes: each(change) })
      same(conflicts, [{ index: 0, runs: [run], fenced: [stale.job.id] }])
      same(yield* everything, before)
    })
    yield* kit.write(settle(stale, {}))
    yield* expectFenced
    const fresh = first(yield* other.claim())
    yield* expectFenced
    yield* kit.write(settle(fresh))
    yield* expectFenced
  }),

  check("a conflict names only the tokens that no longer hold", function* ({ worker, write }) {
    const { claim, exchange } = yield* worker()
    yield* write(insert("r", { jobs: [job("a"), job("b")] }))
    const held = yield* claim()
    const gone = settle(first(held))
    yield* write(gone)
    const settlements = held.map(({ job: { attempt, id } }) => ({ job: id, attempt }))
    const { conflicts } = yield* exchange({ changes: each(next(gone.run, { settlements })) })
    same(first(conflicts).fenced, [first(held).job.id])
  }),

  check("a repeated number changes nothing, and gets the first reply", function* ({ everything, worker, write }) {
    const { claim, exchange } = yield* worker()
    yield* write(insert("done"))
    const held = first(yield* claim())
    yield* write(insert("taken"), insert("waiting"), insert("left"))
    const changes = each(insert("taken"), settle(held, undefined, NOTED))
    const request = { sequence: 7, changes, demands: [demand({ limit: 2 })] }
    const reply = yield* exchange(request)
    same([reply.changes, reply.conflicts.map(({ index }) => index), reply.claims.length], [2, [0], 2])
    const before = yield* everything
    for (const repeat of [request, { sequence: 7 }, { ...request, changes: each(insert("other")) }]) {
      const again = yield* exchange(repeat)
      same([again.changes, again.conflicts.map(({ index }) => index), again.claims], [2, [0], reply.claims])
    }
    same(yield* everything, before)
  }),

  check("a call that arrives after its number was used, or passed, is not applied", function* ({ everything, ...kit }) {
    const { exchange } = yield* kit.worker()
    yield* kit.write(insert("waiting"))
    const before = yield* everything
    const delayed = { sequence: 1, changes: each(insert("late")), demands: [demand()] }
    yield* exchange({ sequence: 1 })
    same(yield* exchange(delayed), { changes: 0, conflicts: [], claims: [], aloneWaiting: false })
    yield* exchange({ sequence: 2 })
    yield* exchange(delayed)
    same(yield* everything, before)
  }),

  check("a refused exchange claims nothing, and does not use its number", function* ({ everything, worker, write }) {
    const { claim } = yield* worker()
    const results = [{ stage: "a", attempt: 1, output: null }]
    const change = insert("r", { results })
    yield* write(change)
    const before = yield* everything
    const refused = claim({ sequence: 1, changes: each(next(change.run, { results })) })
    same(yield* Effect.match(refused, { onFailure: ({ _tag }) => _tag, onSuccess: () => "applied" }), "StoreError")
    same(yield* everything, before)
    same(runsOf(yield* claim({ sequence: 1 })), ["r"])
  }),

  check("subscribers hear of new jobs, stops and ends, until their scope closes", function* ({ store, ...kit }) {
    const { exchange } = yield* kit.worker()
    const heard: Array<[Change.Hint, string | undefined]> = []
    const heardByClosed: Array<Change.Hint> = []
    yield* Effect.scoped(store.subscribe((hint) => heardByClosed.push(hint)))
    yield* store.subscribe((hint, worker) => heard.push([hint, worker]))
    heardByClosed.length = 0
    // A store may give hints that nothing caused, so only those that must come are looked for.
    const hears = (hint: Change.Hint, worker?: string): boolean =>
      heard.some((one) => one[0] === hint && one[1] === worker)

    const change = insert("r")
    yield* kit.write(change)
    same([hears("queued"), hears("stop", "w"), hears("ended", "w")], [true, false, false])
    yield* exchange({ changes: each(next(change.run, { stop: true, run: { state: "cancelled" } })) })
    same([hears("queued", "w"), hears("stop", "w"), hears("ended", "w")], [false, true, true])
    same(heardByClosed, [])
  }),

  check("others hear of a successor that its worker had room for but was not given", function* ({ store, ...kit }) {
    const { claim } = yield* kit.worker()
    yield* kit.write(insert("r"))
    const held = first(yield* claim())
    yield* kit.write(insert("waiting"))
    const heard: Array<[Change.Hint, string | undefined]> = []
    yield* store.subscribe((hint, worker) => heard.push([hint, worker]))
    const changes = each(settle(held, undefined, { jobs: [job("b")] }))
    same(runsOf(yield* claim({ changes, demands: [demand({ limit: 1 })] })), ["waiting"])
    same(
      heard.filter(([, worker]) => worker === "w"),
      [["queued", "w"]]
    )
  }),

  check("each lane repeats its own last reply, and the second leaves a steered queue alone", function* (kit) {
    const worker = yield* kit.worker()
    const one = [demand({ limit: 1 })]
    for (const id of ["a", "b", "c"]) yield* kit.write(insert(id))
    const calls = [
      { lane: 1, sequence: 2 },
      { lane: 0, sequence: 1 }
    ] as const
    for (const call of [...calls, ...calls]) {
      same(runsOf(yield* worker.claim({ ...call, demands: one })), [call.lane === 1 ? "a" : "b"])
    }
    yield* kit.write(record("q", { kind: "queue", body: { concurrency: 9 } }))
    same(yield* worker.claim({ lane: 1, sequence: 3 }), [])
    same(runsOf(yield* worker.claim({ sequence: 4 })), ["c"])
    yield* kit.store.closeLease("w")
    yield* isClosed(worker.claim({ lane: 1 }))
    same(runsOf(yield* kit.store.rescue({ afterJob: 0, limit: 9 })), ["a", "b", "c"])
  })
]
