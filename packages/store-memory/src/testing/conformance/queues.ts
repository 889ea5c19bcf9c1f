/** What holds and queue settings leave of the claim order. */
import { type Change, QueueSettings, type Store } from "docflow"
import * as Effect from "effect/Effect"
import * as TestClock from "effect/TestClock"
import { type Case, check, demand, each, first, insert, job, record, runsOf, START, same, settle } from "./kit.js"

const settings = (body: QueueSettings.QueueSettings, revision = 1): Change.Change =>
  record("q", { kind: QueueSettings.QUEUE, revision, body })

/** A run of the tenant that the first letter of its id names, or of none for a dash. */
const owned = (id: string, priority?: number): Change.RunChange =>
  insert(id, { run: { tenant: id.startsWith("-") ? undefined : id.slice(0, 1), options: { priority } } })

/** One change, so that the jobs' ids rise in this order. */
const backlog = (ids: string): Change.Change => ({ runs: ids.split(" ").map((id) => owned(id)) })

const hold = (id: string, ...holds: ReadonlyArray<Change.Hold>): Change.RunChange => insert(id, { jobs: [], holds })
const upTo = (limit: number, running?: number): Partial<Store.Exchange> => ({ demands: [demand({ limit, running })] })
const ALL = upTo(100)

/** The runs that were claimed, sorted, and when more will be let through. */
const gist = ({ claims, reopensInMs }: Store.Reply): [string, number | undefined] => [
  runsOf(claims).sort().join(" "),
  reopensInMs
]

export const queues: ReadonlyArray<Case> = [
  check("a hold keeps its queue back from the commit that sets it, is never shortened, and ends", function* (kit) {
    const { claim, exchange } = yield* kit.worker()
    yield* kit.write(insert("r"))
    const holds = [100, 40].map((forMs) => ({ queue: "q", forMs }))
    const jobs = [job("b"), job("c", { queue: "p" })]
    const changes = each(settle(first(yield* claim()), undefined, { holds, jobs }))
    const reply = yield* exchange({ changes, demands: [demand(), demand({ queue: "p" })] })
    same([reply.claims.map(({ queue }) => queue), reply.reopensInMs], [["p"], 100])
    yield* kit.write(hold("shorter", { queue: "q", forMs: 10 }), owned("a1"))
    yield* TestClock.adjust(99)
    same(gist(yield* exchange(ALL)), ["", 1])
    yield* kit.write(hold("longer", { queue: "q", forMs: 2 }))
    yield* TestClock.adjust(1)
    same(gist(yield* exchange(ALL)), ["", 1])
    yield* TestClock.adjust(1)
    same(gist(yield* exchange(ALL)), ["a1 r", null])
  }),

  check("a tenant's hold keeps back no one else, and a lift ends all the holds of one queue", function* (kit) {
    const { exchange } = yield* kit.worker()
    const tenants = (["a", "b"] as const).map((tenant, n) => ({ queue: "q", tenant, forMs: 50 - n }))
    yield* kit.write(backlog("a1 b1 -1 c1 c2"), hold("h", ...tenants, { queue: "p", forMs: 70 }))
    same(gist(yield* exchange(upTo(2))), ["-1 c1", 49])
    yield* kit.write(settings({ fair: true }))
    same(gist(yield* exchange(ALL)), ["c2", 49])
    yield* kit.write(
      hold("whole", { queue: "q", forMs: 5 }),
      insert("later", { jobs: [job("a", { due: { delayMs: 1 } })] })
    )
    const p = { queue: "p", due: 0, scheduled: 0, running: 0, delayMs: 0, holds: [{ until: START + 70 }] }
    const holds = [{ until: START + 5 }, { tenant: "a", until: START + 50 }, { tenant: "b", until: START + 49 }]
    same(yield* kit.reader.queues, [p, { queue: "q", due: 2, scheduled: 1, running: 3, delayMs: 0, holds }])

    same(yield* kit.store.commit([{ ...settings({}), lift: "q" }]), [false])
    same(gist(yield* exchange(ALL)), ["", 5])
    yield* kit.write({ lift: "q", runs: [] })
    same(gist(yield* exchange(ALL)), ["a1 b1", null])
    same(first(yield* kit.reader.queues), p)
    yield* TestClock.adjust(70)
    same(yield* kit.reader.queues, [{ queue: "q", due: 1, scheduled: 0, running: 5, delayMs: 69, holds: [] }])
  }),

  check("a paused queue gives nothing, and a scale takes the place of a worker's own limit", function* (kit) {
    const { claim, exchange } = yield* kit.worker()
    yield* kit.write(insert("r"))
    const changes = each(settle(first(yield* claim()), undefined, { jobs: [job("b"), job("c", { queue: "p" })] }))
    yield* kit.write(settings({ paused: true }))
    const reply = yield* exchange({ changes, demands: [demand(), demand({ queue: "p" })] })
    same([reply.claims.map(({ queue }) => queue), reply.reopensInMs], [["p"], null])

    yield* kit.write(settings({ paused: false, scale: 3 }, 2), backlog("-1 -2 -3 -4 -5 -6"))
    same(runsOf(yield* claim(upTo(100, 2))), ["r"])
    same([yield* claim(upTo(100, 3)), yield* claim(upTo(100, 4)), yield* claim(upTo(0))], [[], [], []])
    same(runsOf(yield* claim(upTo(0, 1))), ["-1", "-2"])
    same(runsOf(yield* claim(upTo(1))), ["-3"])
    yield* kit.write(settings({}, 3))
    same(runsOf(yield* claim(upTo(2, 50))), ["-4", "-5"])
  }),

  check("a shared concurrency counts every worker's jobs, a closed lease's included", function* (kit) {
    const workers = yield* Effect.forEach(["w", "x", "y", "z"], kit.worker)
    const { claim } = yield* kit.worker("last")
    yield* kit.write(insert("elsewhere", { jobs: [job("a", { queue: "p" })] }))
    yield* claim({ demands: [demand({ queue: "p" })] })
    yield* kit.write(settings({ concurrency: 3 }), backlog("a1 a2 b1 -1 -2 -3"))
    const rush = workers.map((worker) => worker.claim(upTo(2)))
    const held = (yield* Effect.all(rush, { concurrency: "unbounded" })).flat()
    same(runsOf(held).sort(), ["a1", "a2", "b1"])
    yield* Effect.forEach(["w", "x", "y", "z"], kit.store.closeLease)
    same(yield* claim(), [])

    const ends = held.map((one) => settle(one, undefined, { jobs: [job("successor")] }))
    same(runsOf(yield* claim({ changes: each(...ends.slice(0, 1)) })), ["-1"])
    yield* kit.write(settings({ concurrency: 1 }, 2))
    same(yield* claim({ changes: each(...ends.slice(1)) }), [])
  }),

  check("no window of a rate holds more than its count, and the reply says when it reopens", function* (kit) {
    const [one, other] = [yield* kit.worker("one"), yield* kit.worker("other")]
    yield* kit.write(settings({ rate: { count: 3, perMs: 100 } }), backlog("a1 a2 a3 a4 a5 a6 a7 a8 a9"))
    same(gist(yield* one.exchange(upTo(1))), ["a1", null])
    // A repeated call claims nothing new, so it uses none of the rate.
    same(runsOf(yield* one.claim({ ...ALL, sequence: 1 })), ["a1"])
    yield* TestClock.adjust(60)
    const second = yield* other.exchange(ALL)
    same(gist(second), ["a2 a3", 40])
    yield* kit.write(...second.claims.map((held) => settle(held)))
    const steps = [
      [39, "", 1],
      [1, "a4", 60],
      [59, "", 1],
      [1, "a5 a6", 40],
      [1000, "a7 a8 a9", 100]
    ] as const
    for (const [ms, ...expected] of steps) {
      yield* TestClock.adjust(ms)
      yield* kit.store.prune(10)
      same(gist(yield* one.exchange(ALL)), expected)
    }
  }),

  check("limits for each tenant hold beside the queue's own, and no tenant counts as one more", function* (kit) {
    const [one, other] = [yield* kit.worker("one"), yield* kit.worker("other")]
    yield* kit.write(settings({ tenantConcurrency: 2 }), backlog("a1 a2 a3 a4 a5 -1 -2 -3 -4 b1"))
    const held = yield* one.claim()
    same(runsOf(held), ["a1", "a2", "-1", "-2", "b1"])
    same(yield* other.claim(), [])
    same(runsOf(yield* other.claim({ changes: each(settle(first(held))) })), ["a3"])

    const tenantRate = { count: 1, perMs: 100 }
    yield* kit.write(settings({ tenantRate }, 2))
    same(gist(yield* one.exchange(ALL)), ["-3 a4", 100])
    yield* TestClock.adjust(30)
    yield* kit.write(backlog("b2 b3"))
    same(gist(yield* other.exchange(ALL)), ["b2", 70])
    yield* TestClock.adjust(70)
    yield* kit.write(settings({ tenantRate, concurrency: 9 }, 3))
    same(gist(yield* other.exchange(ALL))[0], "-4")
    yield* kit.write(settings({ tenantRate }, 4))
    same(gist(yield* other.exchange(ALL)), ["a5", 30])
  }),

  check("tenants take turns by name from where the last claim stopped, with priority within each", function* (kit) {
    const [one, other] = [yield* kit.worker("one"), yield* kit.worker("other")]
    const idle = (id: string, fields: Partial<Change.NewJob>): Change.RunChange =>
      insert(id, { run: { tenant: id }, jobs: [job("a", fields)] })
    yield* kit.write(settings({ fair: true }), backlog("c1 c2 c3 c4 c5 a1 a2 a3 a4 B1 -1 -2"))
    yield* kit.write(
      owned("a9", 1),
      owned("c9", 10),
      idle("b", { due: { delayMs: 1 } }),
      idle("d", { kind: "unknown" })
    )
    const order: Array<string> = []
    for (const { claim } of [one, other, one, one, other]) order.push(...runsOf(yield* claim(upTo(1))))
    same(order, ["B1", "a9", "c9", "-1", "a1"])
    same(gist(yield* one.exchange(upTo(6))), ["-2 a2 a3 c1 c2 c3", null])
    same(runsOf(yield* other.claim(upTo(1))), ["a4"])
    same(runsOf(yield* other.claim()), ["c4", "c5"])
  }),

  check("a job that must run alone waits for holds, a pause and every limit, and counts towards them", function* (kit) {
    const { claim, exchange } = yield* kit.worker()
    const alone = Effect.map(exchange({ ...upTo(0), alone: true }), (reply) => [
      runsOf(reply.claims),
      reply.aloneWaiting
    ])
    yield* kit.write(backlog("a1 a2 a3"))
    yield* kit.write(...(yield* claim()).slice(0, 2).map((held) => settle(held, { alone: true })))
    for (const tenant of [undefined, "a"]) {
      yield* kit.write(hold(`hold ${tenant}`, { queue: "q", tenant, forMs: 5 }))
      same(yield* alone, [[], false])
      yield* TestClock.adjust(5)
    }
    for (const [n, body] of [{ paused: true }, { concurrency: 1 }, { tenantConcurrency: 1 }].entries()) {
      yield* kit.write(settings(body, n + 1))
      same(yield* alone, [[], false])
    }
    const rate = { count: 1, perMs: 10 }
    yield* kit.write(settings({ rate, tenantRate: { ...rate, perMs: 20 } }, 4))
    same(yield* alone, [["a1"], false])
    yield* kit.write(owned("b1"))
    same(yield* claim(), [])
    yield* TestClock.adjust(10)
    same(yield* alone, [[], false])
    yield* TestClock.adjust(10)
    // It has the room first, or a limit that is always full would starve it.
    const { aloneWaiting, claims } = yield* exchange(ALL)
    same([claims, aloneWaiting], [[], true])
    same(yield* alone, [["a2"], false])
  })
]
