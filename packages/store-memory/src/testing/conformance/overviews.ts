/** What operators read of a store as a whole: tallies, workers, activity and the outbox. */
import { type Change, type Model, Store } from "docflow"
import * as TestClock from "effect/TestClock"
import { type Case, check, first, insert, LEASE_MS, next, record, START, same } from "./kit.js"

const MINUTE = 60_000

const stage = (name: string, fields: Partial<Model.StageProgress>): Model.StageProgress => ({
  name,
  state: "failed",
  attempts: 1,
  ...fields
})

const failed = (id: string, reason: string, run?: Partial<Model.Run>): Change.RunChange => {
  const stages = [stage("a", { reason: "other", state: "pending" }), stage("b", { reason, outcome: "exhausted" })]
  return insert(id, { jobs: [], run: { state: "failed", reason, stages, ...run } })
}

const ended = (id: string, run: Partial<Model.Run> = {}): Change.RunChange =>
  insert(id, { jobs: [], run, ledger: [{ event: "started" }, { event: "completed" }], outbox: [1], pruneAfterMs: 0 })

const period = (at: number, queue: string, attempts: number): Store.Activity => ({
  at,
  queue,
  attempts,
  succeeded: attempts - 1,
  failed: 1,
  delayMs: attempts * 10
})

export const overviews: ReadonlyArray<Case> = [
  check("runs are found by their last change, their dismissal, their jobs and how a stage ended", function* (kit) {
    const { ids, write } = kit
    const late = failed("a", "x")
    yield* write(late, failed("b", "x"), insert("live"))
    yield* TestClock.adjust(5)
    yield* write(next(late.run, { run: { dismissed: true } }))
    same((yield* kit.view("a")).run.dismissed, true)
    same([yield* ids({ dismissed: true }), yield* ids({ dismissed: false })], [["a"], ["live", "b"]])
    same([yield* ids({ changedFrom: START + 5 }), yield* ids({ changedBefore: START + 5 })], [["a"], ["live", "b"]])
    same(yield* ids({ oldestFirst: true }), ["b", "live", "a"])
    same(
      [
        yield* ids({ jobless: true }),
        yield* ids({ job: first((yield* kit.view("live")).jobs).id }),
        yield* ids({ job: 7 })
      ],
      [["b", "a"], ["live"], []]
    )
    same(yield* ids({ stage: { states: ["failed"], outcome: "exhausted" } }), ["b", "a"])
    same(yield* ids({ stage: { states: ["pending"], outcome: "exhausted" } }), [])
    same(first(yield* kit.reader.queues).delayMs, 5)
  }),

  check("a tally counts runs by the stage that has their reason", function* ({ reader, write }) {
    yield* write(failed("1", "x"), failed("2", "y"), failed("3", "x", { state: "active", reason: undefined }))
    yield* TestClock.adjust(7)
    yield* write(failed("4", "x"), failed("5", "x", { tenant: "t", state: "cancelled", reason: "z" }))
    const cause = { workflow: "flow", state: "failed", stage: "b", outcome: "exhausted" }
    const once = { count: 1, oldest: START, newest: START }
    same(
      (yield* reader.tally({ states: ["active", "failed"] })).toSorted((a, b) =>
        `${a.reason}`.localeCompare(`${b.reason}`)
      ),
      [
        { workflow: "flow", state: "active", stage: "a", reason: "other", ...once },
        { ...cause, reason: "x", count: 2, oldest: START, newest: START + 7 },
        { ...cause, reason: "y", ...once }
      ]
    )
    same(yield* reader.tally({ tenant: "t" }), [
      { workflow: "flow", state: "cancelled", reason: "z", count: 1, oldest: START + 7, newest: START + 7 }
    ])
  }),

  check("runs are found by text in their subject, which is never a pattern", function* ({ ids, write }) {
    for (const [id, name] of [
      ["a", "Lease 100%.pdf"],
      ["b", "lease 1000.pdf"]
    ] as const) {
      yield* write(record(id, { label: name }), insert(id, { run: { subject: { kind: "note", id } } }))
    }
    const having = (text: string): ReturnType<typeof ids> => ids({ subject: { kind: "note", contains: text } })
    same([yield* having("ease"), yield* having("100%"), yield* having("_")], [["b", "a"], ["a"], []])
  }),

  check("records are found by ids and tenant, and page backwards", function* ({ reader, write }) {
    yield* write(record("a", { tenant: "t" }), record("b"), record("c", { tenant: "t" }))
    const filters = [{ ids: ["a", "b", "z"] }, { tenant: "t" }, { tenant: "" }, { before: "c", newestFirst: true }]
    const found: Array<string> = []
    for (const filter of filters) {
      found.push((yield* reader.records({ kind: "note", ...filter })).map(({ id }) => id).join(""))
    }
    same(found, ["ab", "ac", "", "ba"])
  }),

  check("a worker is listed with its offer until its lease runs out", function* (kit) {
    const { reader, store } = kit
    const offer = { queues: [{ queue: "q", kinds: ["k"], limit: 3 }], bars: [] }
    yield* store.openLease("w", LEASE_MS, offer)
    yield* kit.write(insert("r"))
    yield* (yield* kit.worker("w")).claim()
    yield* TestClock.adjust(4)
    yield* store.renewLease("w")
    same(yield* reader.workers, [{ id: "w", startedAt: START, seenAt: START + 4, running: 1, ...offer }])
    yield* TestClock.adjust(LEASE_MS + 1)
    same(yield* reader.workers, [])
  }),

  check("activity counts each worker's last word once, and is pruned in time", function* (kit) {
    const { reader, store } = kit
    const at = START - (START % (2 * MINUTE)) - 2 * MINUTE
    yield* kit.worker("v")
    yield* kit.worker("w")
    yield* store.renewLease("v", {}, [period(at, "q", 2), period(at - 60 * MINUTE, "q", 9)])
    yield* store.renewLease("v", {}, [period(at, "q", 3), period(at + MINUTE, "p", 1)])
    yield* store.renewLease("w", {}, [period(at + MINUTE, "q", 4)])
    same(yield* reader.activity({ sinceMs: 10 * MINUTE, stepMs: 2 * MINUTE }), [
      period(at, "p", 1),
      { ...period(at, "q", 7), succeeded: 5, failed: 2 }
    ])
    yield* TestClock.adjust(Store.ACTIVITY_KEPT_MS - 30 * MINUTE)
    yield* store.prune(10)
    same((yield* reader.activity({ sinceMs: 2 * Store.ACTIVITY_KEPT_MS, stepMs: MINUTE })).length, 3)
  }),

  check("the outbox gives each entry one position, which is never given again", function* ({ reader, store, write }) {
    const everything = { after: 0, upTo: 100 }
    for (const id of ["b", "a"]) yield* write(ended(id))
    yield* write(ended("c", { tenant: "t", workflow: "other", input: 5 }))
    same(yield* reader.outbox(everything), [])
    same(
      [yield* store.publish(2), yield* store.publish(2), yield* store.publish(2)],
      [
        { position: 2, more: true },
        { position: 3, more: false },
        { position: 3, more: false }
      ]
    )
    same(
      (yield* reader.outbox({ after: 0, upTo: 2 })).map(({ run }) => run),
      ["b", "a"]
    )
    const last = {
      position: 3,
      at: START,
      entry: { event: "completed" },
      run: "c",
      workflow: "other",
      tenant: "t",
      input: 5
    }
    for (const filter of [{ after: 2 }, { tenant: "t" }, { workflows: ["other"] }]) {
      same(yield* reader.outbox({ ...everything, ...filter }), [last])
    }
    same([yield* store.prune(10, "c"), yield* store.prune(10, "c")], [1, 0])
    yield* write(ended("d"))
    yield* store.publish(10)
    same(
      (yield* reader.outbox(everything)).map(({ position, run }) => `${run}${position}`),
      ["b1", "a2", "d4"]
    )
  })
]
