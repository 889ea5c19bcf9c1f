/** Which jobs a worker is given, and in what order. */
import * as Effect from "effect/Effect"
import * as TestClock from "effect/TestClock"
import {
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
  SPENT,
  START,
  same,
  settle
} from "./kit.js"

export const claims: ReadonlyArray<Case> = [
  check("a job can be claimed in the tick of its insert, with its run and results", function* (kit) {
    const results = [{ stage: "earlier", attempt: 1, output: 42 }]
    const run = { tenant: "acme", subject: { kind: "note", id: "n" }, input: [1] }
    const change = insert("r", { run, jobs: [job("a", { attempt: 3 })], results })
    yield* kit.write(change)
    const worker = yield* kit.worker()
    const claimed = yield* worker.claim()
    const held = { id: first(claimed).job.id, stage: "a", attempt: 4, ...SPENT, at: START, dueAt: START, worker: "w" }
    same(claimed, [{ job: held, queue: "q", run: change.run, results: { earlier: 42 } }])
    same((yield* kit.view("r")).jobs, [held])
    same(yield* worker.claim(), [])
    same(yield* (yield* kit.worker("other")).claim(), [])
  }),

  check("jobs go in order of due time, then id, up to the limit", function* ({ worker, write }) {
    const { claim } = yield* worker()
    yield* write(insert("late"))
    yield* write(settle(first(yield* claim()), { delayMs: 10 }))
    for (const id of ["z", "a", "m"]) yield* write(insert(id))
    yield* TestClock.adjust(20)
    yield* write(insert("newest"))
    same(yield* claim({ demands: [demand({ limit: 0 })] }), [])
    same(runsOf(yield* claim({ demands: [demand({ limit: 2 })] })), ["z", "a"])
    same(runsOf(yield* claim()), ["m", "late", "newest"])
  }),

  check("each demand is served from its own queue and kinds, to its own limit", function* ({ worker, write }) {
    const jobs = [
      ["q", "other"],
      ["q", "k"],
      ["q", "k"],
      ["p", "k"],
      ["p", "j"],
      ["p", "k"],
      ["idle", "k"]
    ] as const
    for (const [n, [queue, kind]] of jobs.entries())
      yield* write(insert(`r${n}`, { jobs: [job("a", { queue, kind })] }))
    const demands = [
      demand({ limit: 1 }),
      demand({ queue: "p", kinds: ["k", "j"], limit: 2 }),
      demand({ queue: "idle", kinds: [] })
    ]
    const claimed = yield* (yield* worker()).claim({ demands })
    same(
      claimed.map(({ queue, run }) => `${run.id} ${queue}`),
      ["r1 q", "r3 p", "r4 p"]
    )
  }),

  check("workers that claim at once never share a job", function* ({ worker, write }) {
    const ids = Array.from({ length: 40 }, (_, n) => `r${n + 10}`)
    yield* write(...ids.map((id) => insert(id)))
    const workers = yield* Effect.forEach(["a", "b", "c", "d"], worker)
    const calls = workers.map(({ claim }) => claim({ demands: [demand({ limit: 10 })] }))
    same(runsOf((yield* Effect.all(calls, { concurrency: "unbounded" })).flat()).sort(), ids)
  }),

  check("a job that is put back keeps its id and what it has spent, and waits its delay", function* (kit) {
    const { claim } = yield* kit.worker()
    yield* kit.write(insert("r"))
    const held = first(yield* claim())
    const delayMs = 3650 * 86_400_000
    const spent = { failures: 2, losses: 1, snoozedMs: delayMs }
    yield* kit.write(settle(held, { ...spent, delayMs }))
    const waiting = { id: held.job.id, stage: "a", attempt: 1, ...spent, at: START + delayMs, dueAt: START + delayMs }
    same((yield* kit.view("r")).jobs, [waiting])
    yield* TestClock.adjust(delayMs - 1)
    same(yield* claim(), [])
    yield* TestClock.adjust(1)
    same(first(yield* claim()).job, { ...waiting, attempt: 2, worker: "w" })
  }),

  check("a kind is barred for as long as its record exists", function* ({ worker, write }) {
    const { claim } = yield* worker()
    const bars = [{ kind: "k", record: { kind: "note", id: "bar" } }]
    const request = { bars, demands: [demand({ kinds: ["k", "j"], limit: 1 })] }
    yield* write(insert("barred"), record("bar"))
    yield* write(insert("free", { jobs: [job("a", { kind: "j" })] }))
    same(runsOf(yield* claim(request)), ["free"])
    same(yield* claim(request), [])
    yield* write(record("bar", { revision: 2, remove: true }))
    same(runsOf(yield* claim(request)), ["barred"])
  }),

  check("jobs that must run alone are passed over, announced, and given out one at a time", function* (kit) {
    const { claim, exchange } = yield* kit.worker()
    for (const id of ["second", "first"]) yield* kit.write(insert(id))
    const held = yield* claim()
    yield* kit.write(...held.map((one, n) => settle(one, { alone: true, delayMs: 10 - n })), insert("plain"))
    same((yield* exchange({ demands: [demand({ limit: 0 })] })).aloneWaiting, false)
    same(yield* claim({ alone: true }), [])
    yield* TestClock.adjust(10)
    same((yield* exchange({ demands: [demand({ limit: 0 })] })).aloneWaiting, true)
    same(runsOf(yield* claim()), ["plain"])
    for (const [run, more] of [
      ["first", true],
      ["second", false]
    ]) {
      const { aloneWaiting, claims: given } = yield* exchange({ demands: [demand({ limit: 0 })], alone: true })
      same([runsOf(given), aloneWaiting], [[run], more])
    }
  }),

  check("a job that must run alone is nothing to a worker that could not run it", function* ({ worker, write }) {
    const { claim, exchange } = yield* worker()
    yield* write(insert("r"), record("bar"))
    yield* write(settle(first(yield* claim()), { alone: true }))
    const requests = [
      { demands: [] },
      { demands: [demand({ queue: "p" }), demand({ kinds: ["j"] })] },
      { demands: [demand()], bars: [{ kind: "k", record: { kind: "note", id: "bar" } }] }
    ]
    for (const request of requests) {
      same(yield* exchange({ ...request, alone: true }), { changes: 0, conflicts: [], claims: [], aloneWaiting: false })
    }
  }),

  check("a stop deletes its run's unclaimed jobs, and tells the holders of the others", function* (kit) {
    const [holder, other] = [yield* kit.worker("holder"), yield* kit.worker("other")]
    yield* kit.write(insert("r", { jobs: [job("a"), job("b")] }))
    yield* kit.write(insert("bystander", { jobs: [job("a", { queue: "p" }), job("b")] }))
    const held = first(yield* holder.claim({ demands: [demand({ limit: 1 }), demand({ queue: "p" })] }))
    const stop = next(held.run, { stop: true })
    yield* kit.write(stop)
    same((yield* kit.view("r")).jobs, [held.job])
    same(runsOf(yield* other.claim()), ["bystander"])
    same((yield* kit.store.renewLease("holder")).stopped, [held.job.id])
    same((yield* kit.store.renewLease("other")).stopped, [])
    yield* kit.write(settle({ ...held, run: stop.run }))
    same((yield* kit.store.renewLease("holder")).stopped, [])
  }),

  check("a change settles, then stops, then adds jobs", function* ({ view, worker, write }) {
    yield* write(insert("r"))
    const held = first(yield* (yield* worker()).claim())
    yield* write(settle(held, {}, { stop: true, jobs: [job("after")] }))
    same(
      (yield* view("r")).jobs.map(({ stage }) => stage),
      ["after"]
    )
  }),

  check("a hurry makes one stage of one run due now, and delays nothing", function* ({ view, worker, write }) {
    const { claim } = yield* worker()
    yield* write(insert("r", { jobs: ["hurried", "left", "overdue", "held"].map((stage) => job(stage)) }))
    yield* write(insert("other", { jobs: [job("hurried")] }))
    for (const held of yield* claim()) {
      const { run } = yield* view(held.run.id)
      const { stage } = held.job
      if (stage !== "held") yield* write(settle({ ...held, run }, { delayMs: stage === "overdue" ? 1 : 1000 }))
    }
    yield* TestClock.adjust(5)
    yield* write(next((yield* view("r")).run, { hurry: ["hurried", "overdue", "held"] }))
    same(
      (yield* view("r")).jobs.map(({ at }) => at - START),
      [5, 1000, 1, 0]
    )
    same(
      (yield* claim()).map((held) => `${held.run.id} ${held.job.stage}`),
      ["r overdue", "r hurried"]
    )
  }),

  check("successors are claimed by the exchange that adds them, in their turn", function* ({ worker, write }) {
    const { claim } = yield* worker()
    yield* write(insert("r"))
    const held = first(yield* claim())
    yield* write(insert("waiting"))
    const change = settle(held, undefined, { jobs: [job("b")], results: [{ stage: "a", attempt: 1, output: "done" }] })
    const claimed = yield* claim({ changes: each(change) })
    same(runsOf(claimed), ["waiting", "r"])
    same([claimed[1]?.run, claimed[1]?.results], [change.run, { a: "done" }])
  })
]
