/** Which runs a prune deletes, and what goes with them. */
import type { Change } from "docflow"
import * as Effect from "effect/Effect"
import * as TestClock from "effect/TestClock"
import { type Case, check, first, insert, next, record, same, settle } from "./kit.js"

const ended = (id: string, pruneAfterMs: number | undefined, subject?: string): Change.RunChange =>
  insert(id, {
    run: { state: "completed", subject: subject === undefined ? undefined : { kind: "note", id: subject } },
    jobs: [],
    results: [undefined, 1].map((item) => ({ stage: "a", item, attempt: 1, output: id })),
    ledger: [{ event: "completed" }],
    pruneAfterMs
  })

export const pruning: ReadonlyArray<Case> = [
  check("a prune takes the runs whose time has come, oldest first, and none that has a job", function* (kit) {
    const { ids, store, write } = kit
    const [revived, put] = [ended("revived", 1), ended("put off", 1)]
    yield* write(insert("held", { pruneAfterMs: 0 }))
    const held = first(yield* (yield* kit.worker()).claim())
    yield* write(insert("waiting", { pruneAfterMs: 0 }), ended("kept", undefined), revived, put)
    yield* write(ended("z", 10), ended("a", 12), ended("m", 11))
    yield* write(next(revived.run), next(put.run, { pruneAfterMs: 13 }))
    yield* TestClock.adjust(9)
    same(yield* store.prune(10), 0)
    yield* TestClock.adjust(3)
    same([yield* store.prune(2), yield* ids({ ids: ["a", "m", "z"] })], [2, ["a"]])
    same([yield* store.prune(2), yield* store.prune(2)], [1, 0])
    yield* TestClock.adjust(3650 * 86_400_000)
    same([yield* store.prune(10), yield* ids()], [1, ["waiting", "revived", "kept", "held"]])
    yield* write(settle(held, undefined, { pruneAfterMs: 0 }))
    const counts = yield* Effect.all([store.prune(10), store.prune(10)], { concurrency: "unbounded" })
    same(
      [counts.sort(), yield* ids()],
      [
        [0, 1],
        ["waiting", "revived", "kept"]
      ]
    )
  }),

  check("a parked job does not keep its run from a prune, and goes with it", function* (kit) {
    yield* kit.write(insert("r"))
    const held = first(yield* (yield* kit.worker()).claim())
    yield* kit.write(settle(held, { parked: true }, { pruneAfterMs: 0 }))
    same(yield* kit.store.prune(10), 1)
    yield* kit.write(insert("r", { jobs: [] }))
    same((yield* kit.view("r")).jobs, [])
  }),

  check("a pruned run takes its results, its ledger and a subject that points to it, and no more", function* (kit) {
    const { reader, store, write } = kit
    yield* write(ended("gone", 0, "own"), ended("former", 0, "shared"), ended("current", undefined, "shared"))
    yield* write(record("own", { key: "k", run: "gone" }), record("shared", { run: "current" }))
    yield* write(record("unrelated", { run: "gone" }), insert("hold", { jobs: [], holds: [{ queue: "q", forMs: 1 }] }))
    same(yield* store.prune(10), 2)
    const records = yield* reader.records({ kind: "note" })
    const ledger = yield* reader.ledger(["gone", "former", "current"])
    same([records.map(({ id }) => id), ledger.map(({ run }) => run)], [["shared", "unrelated"], ["current"]])
    same([yield* reader.items("gone", "a"), yield* reader.items("current", "a")], [[], ["current"]])
    same([(yield* kit.view("current")).results, first(yield* reader.queues).holds.length], [{ a: "current" }, 1])
    // Nothing is left to clash with.
    yield* write(ended("gone", undefined), record("next", { key: "k" }))
  })
]
