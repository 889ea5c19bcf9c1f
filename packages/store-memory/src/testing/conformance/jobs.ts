/** Priorities, due times, the items of a fan-out, progress, and the reads that go with them. */
import type { Change, Store } from "docflow"
import * as Effect from "effect/Effect"
import * as TestClock from "effect/TestClock"
import {
  AWKWARD,
  type Case,
  check,
  demand,
  each,
  first,
  insert,
  job,
  next,
  record,
  runsOf,
  START,
  same,
  settle
} from "./kit.js"

const ranked = (id: string, priority: number, fields?: Partial<Change.NewJob>, tenant?: string): Change.RunChange =>
  insert(id, { run: { options: { priority }, tenant }, jobs: [job("a", fields)] })

const item = (number: number, value: unknown = null): Change.NewJob => job("a", { item: { number, value } })
const itemsOf = (claims: ReadonlyArray<Store.Claim>): Array<unknown> => claims.map((held) => held.job.item)
const upTo = (limit: number): Partial<Store.Exchange> => ({ demands: [demand({ limit })] })

export const jobs: ReadonlyArray<Case> = [
  check("priority comes before due time and id, whoever's the jobs are, and outlasts a retry", function* (kit) {
    const { claim } = yield* kit.worker()
    yield* kit.write(ranked("low", -10), ranked("not yet", 10, { due: { delayMs: 1000 } }))
    yield* kit.write(ranked("tenant's", 0, {}, "acme"))
    yield* kit.write(insert("plain"))
    yield* TestClock.adjust(1)
    yield* kit.write(ranked("high", 3))
    yield* kit.write(ranked("tenant's later", 0, {}, "acme"), ranked("higher", 4, {}, "acme"))
    const top = first(yield* claim(upTo(1)))
    same(top.run.id, "higher")
    yield* TestClock.adjust(1)
    yield* kit.write(settle(top, {}))
    same(runsOf(yield* claim(upTo(3))), ["higher", "high", "tenant's"])
    same(runsOf(yield* claim()), ["plain", "tenant's later", "low"])
  }),

  check("successors take their run's priority, against waiting jobs and against each other", function* (kit) {
    const { claim } = yield* kit.worker()
    yield* kit.write(ranked("high", 1), ranked("low", -1))
    const succeed = (held: ReadonlyArray<Store.Claim>): Array<Change.Change> =>
      each(...held.map((one) => settle(one, undefined, { jobs: [job("b")] })).reverse())
    const high = yield* claim({ changes: succeed(yield* claim()), ...upTo(1) })
    same(runsOf(high), ["high"])
    yield* kit.write(insert("waiting"))
    const again = yield* claim({ changes: succeed(high), ...upTo(1) })
    same(runsOf(again), ["high"])
    const rest = yield* claim()
    same(runsOf(rest), ["waiting", "low"])
    yield* kit.write(ranked("urgent", 2))
    same(runsOf(yield* claim({ changes: succeed([...again, ...rest]), ...upTo(3) })), ["urgent", "high", "waiting"])
  }),

  check("a job is due at its time or after its delay, and a time that has passed means now", function* (kit) {
    const { claim } = yield* kit.worker()
    const timed = (id: string, due: Change.Due): Change.RunChange => insert(id, { jobs: [job("a", { due })] })
    const far = Date.UTC(9999, 11, 31)
    yield* kit.write(insert("now"))
    yield* kit.write(timed("past", { atMs: 0 }), timed("at", { atMs: START + 7 }), timed("far", { atMs: far }))
    // A worker's own commit starts these, and must not hand it the one that is not due.
    const changes = each(timed("after", { delayMs: 5 }))
    same(runsOf(yield* claim({ changes })), ["now", "past"])
    const own = (queue: string, due: Change.Due): Change.NewJob => job("a", { queue, due })
    const dues = [{ delayMs: 1 }, { atMs: START + 1 }, { atMs: START }]
    const elsewhere = each(...dues.map((due, n) => insert(`p${n}`, { jobs: [own("p", due)] })))
    same(runsOf(yield* claim({ changes: elsewhere, demands: [demand({ queue: "p" })] })), ["p2"])
    same([first((yield* kit.view("at")).jobs).at, first((yield* kit.view("far")).jobs).at], [START + 7, far])
    for (const expected of [[], [], [], [], ["after"], [], ["at"]]) {
      yield* TestClock.adjust(1)
      same(runsOf(yield* claim()), expected)
    }
  }),

  check("items keep their values, stay out of a run's view, and have results of their own", function* (kit) {
    const { claim } = yield* kit.worker()
    yield* kit.write(
      insert("r"),
      insert("other", { jobs: [], results: [{ stage: "a", item: 1, attempt: 1, output: 0 }] })
    )
    const listed = [item(1, AWKWARD), item(2), item(3, "x"), item(10, 0)]
    const fanOut = settle(first(yield* claim()), undefined, { jobs: listed })
    const claimed = [...(yield* claim({ changes: each(fanOut), ...upTo(2) })), ...(yield* claim())]
    same(
      itemsOf(claimed),
      listed.map((one) => one.item)
    )
    same((yield* kit.view("r")).jobs, [])

    const result = (stage: string, number: number | undefined, output: unknown): Change.NewResult => ({
      stage,
      item: number,
      attempt: 1,
      output
    })
    const results = [result("a", 10, "ten"), result("a", 2, null), result("b", 1, "b"), result("a", 1, AWKWARD)]
    const written = next(fanOut.run, { results: [...results, result("a", undefined, 3)], jobs: [job("join")] })
    same(first(yield* claim({ changes: each(written) })).results, { a: 3 })
    same((yield* kit.view("r")).results, { a: 3 })
    same(yield* kit.reader.items("r", "a"), [AWKWARD, null, "ten"])
    same(yield* kit.reader.items("r", "absent"), [])
    const repeat = kit.store.commit(each(next(written.run, { results: [result("a", 2, "again")] })))
    same(yield* Effect.match(repeat, { onFailure: ({ reason }) => reason, onSuccess: String }), "refused")
  }),

  check("a parked job is not claimed or counted until its stage is hurried, and a stop deletes it", function* (kit) {
    const { claim } = yield* kit.worker()
    const change = (parts: Parameters<typeof next>[1]): Effect.Effect<void, Store.StoreError | Store.LeaseClosed> =>
      Effect.flatMap(kit.view("r"), ({ run }) => kit.write(next(run, parts)))
    const park = (held: Store.Claim): Effect.Effect<void, Store.StoreError | Store.LeaseClosed> =>
      change({ settlements: settle(held, { parked: true }).settlements })
    yield* kit.write(insert("r", { run: { tenant: "acme" }, jobs: [item(1, "one")] }))
    yield* park(first(yield* claim()))
    yield* TestClock.adjust(5000)
    yield* change({ hurry: ["another"] })
    same([yield* claim(), yield* claim({ alone: true }), yield* kit.reader.queues], [[], [], []])
    yield* change({ hurry: ["a"] })
    const held = first(yield* claim())
    same([held.job.item, held.job.attempt], [{ number: 1, value: "one" }, 2])
    yield* park(held)
    yield* change({ stop: true })
    yield* change({ hurry: ["a"] })
    same(yield* claim(), [])
  }),

  check("a job shows the progress of its own worker's last renewal, while that worker holds it", function* (kit) {
    const { claim } = yield* kit.worker()
    yield* kit.worker("other")
    yield* kit.write(insert("r", { jobs: [job("a"), job("b")] }))
    const held = first(yield* claim())
    const shown = Effect.map(kit.view("r"), (view) => view.jobs.map(({ progress }) => progress))
    const report = { done: 1.5, total: 3, message: "page ' \" \u{1f4c4}" }
    yield* kit.store.renewLease("w", { [held.job.id]: report })
    yield* kit.store.renewLease("other", { [held.job.id]: { done: 99 } })
    same(yield* shown, [report, null])
    yield* kit.store.renewLease("w")
    same(yield* shown, [null, null])
    yield* kit.store.renewLease("w", { [held.job.id]: { done: 2 } })
    same(yield* shown, [{ done: 2 }, null])
    yield* kit.write(settle(held, {}))
    same(yield* shown, [null, null])
  }),

  check("runs are found by a whole tag, and records by many keys at once", function* ({ ids, reader, write }) {
    const tagged = (id: string, ...tags: ReadonlyArray<string>): Change.RunChange =>
      insert(id, { run: { options: { tags } } })
    const odd = "a \"quoted\", {odd} \\ 'tag' %"
    yield* write(tagged("a", "red", odd), tagged("b", "reddish", "Red"), tagged("c", "blue", "red"), insert("d"))
    const byTag = yield* Effect.forEach(["red", odd, "re", "%", "tags"], (tag) => ids({ tag }))
    same(byTag, [["c", "a"], ["a"], [], [], []])

    yield* write(
      record("1", { key: "k", tenant: "acme" }),
      record("2", { key: "k" }),
      record("3", { key: odd, tenant: odd }),
      record("4", { key: "NULL" }),
      record("5", { key: "k", kind: "other" })
    )
    const expectations = [
      [[], []],
      [[{ key: "k" }, { key: "k" }], ["2"]],
      [[{ key: odd }, { key: "NULL", tenant: "acme" }], []],
      [
        [{ key: "NULL" }, { key: odd, tenant: odd }, { key: "k", tenant: "acme" }],
        ["1", "3", "4"]
      ]
    ] as const
    for (const [keys, expected] of expectations) {
      const found = yield* reader.records({ kind: "note", keys })
      same({ keys, ids: found.map(({ id }) => id) }, { keys, ids: expected })
    }
  })
]
